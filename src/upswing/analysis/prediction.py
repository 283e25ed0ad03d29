"""Predictions at given settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from upswing.analysis.estimates import Estimate, Prediction
from upswing.distributions.categorical import detached
from upswing.history import FrozenTrial, History
from upswing.surrogate import FEWEST_TRIALS, StudyModel

_UNMEASURED = 0.5
"""The chance of meeting the limits of a metric that no trial has measured."""


def predict(
    history: History, model: StudyModel | None, params: Iterable[Mapping[str, Any]], level: float
) -> list[Prediction]:
    """A prediction for each setting.

    Where all results are equal there is no model, and only tried settings have a prediction.
    """
    check_level(level)
    rows = list(params)
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("predict takes a list of dicts, one for each setting.")
    if fidelity := history.problem.fidelity:
        at_the_top = [{fidelity.name: fidelity.top, **row} for row in rows]
        pairs = zip(at_the_top, rows, strict=True)
        rows = [full if frozenset(full) in history.branches else row for full, row in pairs]
    for branch in {frozenset(row) for row in rows}:
        _check_branch(history, branch)
    if model is not None:
        return modelled(history, model, rows, level)
    complete = [history.trials[n] for n in np.flatnonzero(history.outcomes.has_results())]
    tried = [next((trial for trial in complete if trial.params == row), None) for row in rows]
    if len(complete) < FEWEST_TRIALS or None in tried:
        raise ValueError(f"Predictions need {FEWEST_TRIALS} complete trials whose values differ.")
    return [as_measured(history, trial) for trial in tried if trial]


def modelled(
    history: History, model: StudyModel, rows: Sequence[Mapping[str, Any]], level: float
) -> list[Prediction]:
    """The model's prediction for each setting."""
    if not rows:
        return []
    x = model.encoder.encode(rows)
    estimates: list[dict[str, Estimate]] = [{} for _ in rows]
    for name in (metric.name for metric in model.metrics):
        intervals = np.transpose(model.predict(name, x, level)).tolist()
        for j in np.flatnonzero(~model.exemption(name).holds(x)):
            estimates[j][name] = Estimate(*intervals[j])
    for row, by_name in zip(rows, estimates, strict=True):
        by_name |= _exact(history, row)
    chances = model.chance_feasible(x)
    for metric in history.problem.limited:
        if not metric.optional and metric not in model.metrics:
            chances = chances * _UNMEASURED
    return [
        _prediction(
            history,
            {name: row[name] for name in model.encoder.space if name in row},
            by_name,
            chance if is_allowed(history, row) else 0.0,
        )
        for row, by_name, chance in zip(rows, estimates, chances, strict=True)
    ]


def as_measured(history: History, trial: FrozenTrial) -> Prediction:
    """With no model, a trial's own results, with intervals that rule nothing out."""
    estimates = {}
    for metric in history.problem.metrics:
        if measurement := trial.measurements.get(metric.name):
            low, high = metric.range
            estimates[metric.name] = Estimate(min(max(measurement.value, low), high), low, high)
    estimates |= _exact(history, trial.params)
    return _prediction(history, trial.params, estimates, history.outcomes.is_feasible(trial))


def _exact(history: History, params: Mapping[str, Any]) -> dict[str, Estimate]:
    found = history.problem.calculated(params).items()
    return {name: Estimate(each.value, each.value, each.value) for name, each in found}


def _prediction(
    history: History, params: dict[str, Any], estimates: dict[str, Estimate], chance: float
) -> Prediction:
    constraints = {}
    for name, estimate in estimates.items():
        for key, sign, at in history.problem.metric(name).limits:
            middle, *ends = (sign * (each - at) for each in estimate)
            constraints[key] = Estimate(middle, *sorted(ends))
    values = [estimates[name] for name in history.problem.objective_names]
    return Prediction(detached(params), values, constraints, float(chance), estimates)


def is_allowed(history: History, params: Mapping[str, Any]) -> bool:
    """Whether a setting meets the known constraints."""
    return all(constraint.allows(params) for constraint in history.known_constraints)


def check_level(level: float) -> None:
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
