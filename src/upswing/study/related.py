"""Taking what a study needs from its related studies, which may be Upswing's or Optuna's."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from upswing.history import History, Observation, TrialState, events, ranking, scores_of
from upswing.history.source import Source
from upswing.trial.from_optuna import our_directions, our_events

MOST_SOURCES = 50
MOST_TRIALS = 200
"""A larger source is thinned to its best quarter of this, and an even spread of the rest."""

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
        sources.append(source := _source(label, history))
        if space:
            source.check_overlap(space)
    return tuple(sources)


def _history_of(study: Any) -> History:
    if hasattr(study, "snapshot"):
        history: History = study.snapshot().history
        return history
    if not hasattr(study, "get_trials"):
        raise TypeError(f"A related study is an Upswing or an Optuna study, not {study!r:.80}.")
    return History.of_events(events.StudyCreated(our_directions(study), 0, {}), our_events(study))


def _source(name: str, history: History) -> Source:
    if not any(history.branches):
        raise ValueError(f"The related study {name!r} has no result to learn from.")
    ends, rows = _predicted_ends(history), []
    for trial in history.trials:
        # One that ended before it had asked for everything has no place in the space.
        if not trial.params or frozenset(trial.params) not in history.branches or trial.discarded:
            continue
        if trial.state is TrialState.COMPLETE or trial.observation.partial:
            rows.append((trial.params, replace(trial.observation, cost=None)))
        elif trial.number in ends:
            rows.append((trial.params, ends[trial.number]))
        elif trial.state.is_finished():
            rows.append((trial.params, Observation()))
    kept = _thinned(history, [seen for _, seen in rows])
    settings = tuple(dict(rows[k][0]) for k in kept)
    names = frozenset().union(*settings)
    space = {n: column.distribution for n, column in history.columns.items() if n in names}
    observations = tuple(rows[k][1] for k in kept)
    return Source(name, history.directions, history.metric_names, space, settings, observations)


def _predicted_ends(history: History) -> dict[int, Observation]:
    """Where each pruned trial would have ended, by the source's own model of learning curves."""
    if not history.roster.counts[TrialState.PRUNED]:
        return {}
    from upswing.numerics.threads import one_blas_thread
    from upswing.search_space.encoder import Encoder
    from upswing.surrogate.curves import CurveModel
    from upswing.surrogate.fitting import ModelFitter

    with one_blas_thread:
        fitter = ModelFitter(Encoder.whole(history), {})
        if (curves := CurveModel.if_needed(history, fitter)) is None:
            return {}
        scores, errors = curves.predicted_scores()
    return {
        number: Observation(
            tuple(
                float(o.value(s)) for o, s in zip(history.objectives, scores[number], strict=True)
            ),
            standard_errors=tuple(errors[number].tolist()),
        )
        for number in curves.unfinished
    }


def _thinned(history: History, observations: list[Observation]) -> list[int]:
    if len(observations) <= MOST_TRIALS:
        return list(range(len(observations)))
    unknown = (math.nan,) * len(history.objectives)
    scores = scores_of(history.objectives, [seen.values or unknown for seen in observations])
    is_met = [all(value <= 0 for value in seen.constraints.values()) for seen in observations]
    order = ranking.ranked(
        scores, np.where(np.isnan(scores).any(axis=1), 2.0, 1.0 - np.array(is_met))
    )
    best = MOST_TRIALS // 4
    spread = np.linspace(best, len(order) - 1, MOST_TRIALS - best).astype(int)
    return sorted(np.append(order[:best], order[spread]).tolist())
