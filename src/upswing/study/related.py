"""Taking what a study needs from its related studies, which may be Upswing's or Optuna's."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from upswing.history import History, Measurement, Observation, Problem, TrialState, events, ranking
from upswing.history.source import Source
from upswing.numerics.thinning import thinned
from upswing.trial.from_optuna import our_events, our_problem

MOST_SOURCES = 50
MOST_TRIALS = 200
"""A larger source is thinned to so many."""

Related = Iterable[Any] | Mapping[str, Any]
"""Studies or snapshots, or a dict that gives each a name."""


def sources_of(related: Related, space: Collection[str]) -> tuple[Source, ...]:
    """Copies of the results of these studies, each of which must have some of the space."""
    if isinstance(related, str) or not isinstance(related, Iterable):
        raise TypeError(f"related must be a list of studies, not a {type(related).__name__}.")
    studies: list[Any] = list(related.values() if isinstance(related, Mapping) else related)
    if len(studies) > MOST_SOURCES:
        raise ValueError(f"There are {len(studies)} related studies. The limit is {MOST_SOURCES}.")
    histories = list(map(_history_of, studies))
    names = [
        *map(str, related if isinstance(related, Mapping) else (s.study_name for s in studies))
    ]
    sources = []
    for k, (name, history) in enumerate(zip(names, histories, strict=True)):
        label = f"{name} ({k + 1})" if names.count(name) > 1 else name
        sources.append(_source(label, history))
        if space:
            sources[-1].check_overlap(space)
    return tuple(sources)


def _history_of(study: Any) -> History:
    if hasattr(study, "snapshot"):
        history: History = study.snapshot().history
        return history
    if not hasattr(study, "get_trials"):
        raise TypeError(f"A related study is an Upswing or an Optuna study, not {study!r:.80}.")
    return History.of_events(events.StudyCreated(our_problem(study), 0), our_events(study))


def _source(name: str, history: History) -> Source:
    if not any(history.branches):
        raise ValueError(f"The related study {name!r} has no result to learn from.")
    ends = _predicted_ends(history)
    observations = {}
    for trial in history.trials:
        # One that ended before it had asked for everything has no place in the space.
        if not trial.params or frozenset(trial.params) not in history.branches or trial.discarded:
            continue
        if trial.state is TrialState.COMPLETE or trial.observation.partial:
            observations[trial.number] = replace(trial.observation, cost=None)
        elif trial.number in ends or trial.state.is_finished():
            observations[trial.number] = ends.get(trial.number, Observation())
    numbers = np.array(list(observations))
    outcomes = history.outcomes
    ranked = ranking.ranked(outcomes.scores()[numbers], outcomes.violations()[numbers])
    kept = numbers[thinned(len(numbers), MOST_TRIALS, ranked)].tolist()
    settings = tuple(dict(history.trials[number].params) for number in kept)
    names = frozenset().union(*settings)
    space = {n: column.distribution for n, column in history.columns.items() if n in names}
    problem = Problem(space, history.problem.metrics)
    return Source(name, problem, settings, tuple(observations[number] for number in kept))


def _predicted_ends(history: History) -> dict[int, Observation]:
    """Where each pruned trial would have ended, by the source's own model of learning curves."""
    if not history.roster.counts[TrialState.PRUNED]:
        return {}
    from upswing.surrogate.inputs import ModelInputs

    inputs = ModelInputs.whole(history, {})
    if inputs is None or inputs.curves is None:
        return {}
    columns = inputs.columns()
    return {
        number: Observation(
            measurements={
                each.name: Measurement(columns[each].values[number], columns[each].errors[number])
                for each in history.problem.objectives
            }
        )
        for number in inputs.curves.unfinished
    }
