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


def recommend(history: History, model: StudyModel | None, level: float) -> list[Prediction]:
    """The Pareto set, by estimate, of the feasible settings that are likely to be so again.

    Only settings that could be suggested now are considered.
    """
    _check_level(level)
    feasible = history.outcomes.violations() == 0
    if not len(numbers := np.flatnonzero(feasible & reachable_trials(history))):
        where = " within the present ranges and choices" if feasible.any() else ""
        raise ValueError(f"No feasible trials are completed yet{where}.")
    trials = [history.trials[number] for number in numbers]
    if model is None:
        options = [_as_measured(history, trial) for trial in trials]
    else:
        options = _modelled(history, model, [trial.params for trial in trials], level)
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
    return Prediction(
        detached(trial.params),
        [Estimate(value, -np.inf, np.inf) for value in trial.values or ()],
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
