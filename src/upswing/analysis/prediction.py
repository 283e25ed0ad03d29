"""Predictions at given settings, and the recommendation among the tried ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from upswing.analysis.estimates import Estimate, Prediction
from upswing.distributions.categorical import detached
from upswing.history import FrozenTrial, History, TrialState, ranking, scores_of
from upswing.search_space.encoder import reachable_trials
from upswing.surrogate import FEWEST_TRIALS, StudyModel


def predict(
    history: History, model: StudyModel | None, params: Iterable[Mapping[str, Any]], level: float
) -> list[Prediction]:
    """A prediction for each setting.

    Where all results are equal there is no model, and only tried settings have a prediction.
    """
    _check_level(level)
    rows = list(params)
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("predict takes a list of dicts, one for each setting.")
    for branch in {frozenset(row) for row in rows}:
        _check_branch(history, branch)
    if model is not None:
        return _modelled(history, model, rows, level)
    complete = [trial for trial in history.trials if trial.state is TrialState.COMPLETE]
    tried = [next((trial for trial in complete if trial.params == row), None) for row in rows]
    if len(complete) < FEWEST_TRIALS or None in tried:
        raise ValueError(f"Predictions need {FEWEST_TRIALS} complete trials whose values differ.")
    return [_as_measured(history, trial) for trial in tried if trial]


def recommend(
    history: History, model: StudyModel | None, level: float, given: Mapping[str, Any]
) -> list[Prediction]:
    """The Pareto set, by estimate, of the feasible settings that are likely to be so again.

    Only settings that could be suggested now are considered. Under ``given`` conditions, any tried
    setting may be the best, and the model alone says whether it would be feasible.
    """
    _check_level(level)
    outcomes, known = history.outcomes, history.known_constraints
    if given and model is not None:
        feasible = outcomes.allowed(len(history.trials))
    else:
        feasible = outcomes.violations() == 0
    numbers = np.flatnonzero(feasible & reachable_trials(history))
    # The model has not learnt from an outlier, so it would credit that setting with its neighbours.
    if model is not None and len(sound := np.setdiff1d(numbers, model.data.failed.numbers)):
        numbers = sound
    trials = [history.trials[number] for number in numbers]
    if model is None:
        options = [_as_measured(history, t) for t in trials if t.params.items() >= given.items()]
    else:
        rows = [{n: given.get(n, value) for n, value in t.params.items()} for t in trials]
        rows = [row for row in rows if not given or all(c.allows(row) for c in known)]
        options = _modelled(history, model, rows, level)
    if not options:
        where = " within the present ranges and choices" if feasible.any() else ""
        under = f", under {dict(given)}" if trials else ""
        raise ValueError(f"No feasible trials are completed yet{where}{under}.")
    # Of settings with equal estimates, as where there are only limits to meet, the safest wins.
    options.sort(key=lambda option: -option.chance_feasible)
    scores = scores_of(history.objectives, [[v.estimate for v in o.values] for o in options])
    chances = np.array([option.chance_feasible for option in options])
    front = ranking.pareto_set(scores, chances >= min(0.5, chances.max()))
    return [options[k] for k in front[np.argsort(-scores[front, 0])]]


def _modelled(
    history: History, model: StudyModel, rows: Sequence[Mapping[str, Any]], level: float
) -> list[Prediction]:
    if not rows:
        return []
    x, known, count = model.encoder.encode(rows), history.known_constraints, len(model.objectives)
    columns = {
        output: [Estimate(*row) for row in np.transpose(model.predict(output, x, level)).tolist()]
        for output in model.data.outputs
    }
    keys, chances = model.data.constraints, model.chance_feasible(x).tolist()
    return [
        Prediction(
            {name: detached(row[name]) for name in model.encoder.space if name in row},
            [columns[k][j] for k in range(count)],
            {key: columns[key][j] for key in keys},
            chances[j] * all(constraint.allows(row) for constraint in known),
        )
        for j, row in enumerate(rows)
    ]


def _as_measured(history: History, trial: FrozenTrial) -> Prediction:
    """With no model, a trial's own results, with intervals that rule nothing out."""
    return Prediction(
        detached(trial.params),
        [
            Estimate(min(max(value, o.range[0]), o.range[1]), *o.range)
            for value, o in zip(trial.values or (), history.objectives, strict=True)
        ],
        {key: Estimate(value, -np.inf, np.inf) for key, value in trial.constraints.items()},
        float(history.outcomes.is_feasible(trial)),
    )


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}.")


def _check_branch(history: History, names: frozenset[str]) -> None:
    if not history.branches:
        raise ValueError("No trials are completed yet.")
    if names not in history.branches or not names:
        nearest = min(history.branches, key=lambda branch: (len(branch ^ names), sorted(branch)))
        raise ValueError(
            f"No complete trial has just these parameters. Missing: {sorted(nearest - names)}; "
            f"unknown: {sorted(names - nearest, key=str)}."
        )
