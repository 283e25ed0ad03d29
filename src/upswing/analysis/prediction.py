"""Predictions at given settings, and the recommendation among the tried ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from upswing.analysis.estimates import Estimate, Prediction
from upswing.distributions.categorical import detached
from upswing.history import FrozenTrial, History, ranking, scores_of
from upswing.search_space.encoder import reachable_trials
from upswing.surrogate import FEWEST_TRIALS, StudyModel
from upswing.surrogate.baseline import baseline_of

_AS_GOOD = 0.05
"""Estimates that differ by less than this share of an interval's width cannot be told apart."""
_UNMEASURED = 0.5
"""The chance of meeting the limits of a metric that no trial has measured."""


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
    if fidelity := history.problem.fidelity:
        at_the_top = [{fidelity.name: fidelity.top, **row} for row in rows]
        pairs = zip(at_the_top, rows, strict=True)
        rows = [full if frozenset(full) in history.branches else row for full, row in pairs]
    for branch in {frozenset(row) for row in rows}:
        _check_branch(history, branch)
    if model is not None:
        return _modelled(history, model, rows, level)
    complete = [history.trials[n] for n in np.flatnonzero(history.outcomes.has_results())]
    tried = [next((trial for trial in complete if trial.params == row), None) for row in rows]
    if len(complete) < FEWEST_TRIALS or None in tried:
        raise ValueError(f"Predictions need {FEWEST_TRIALS} complete trials whose values differ.")
    return [_as_measured(history, trial) for trial in tried if trial]


def recommend(
    history: History, model: StudyModel | None, level: float, given: Mapping[str, Any]
) -> list[Prediction]:
    """The Pareto set, by estimate, of the feasible settings that are likely to be so again.

    Only settings that could be suggested now are considered. Under ``given`` conditions, any tried
    setting may be the best, and the model alone says whether it would be feasible. Of settings that
    are as good, the one that changes fewer parameters of a baseline wins.
    """
    _check_level(level)
    outcomes = history.outcomes
    objectives = history.problem.objectives
    is_by_model = given and model is not None
    allowed = outcomes.allowed() & outcomes.at_the_top()
    feasible = allowed if is_by_model else outcomes.violations() == 0
    numbers = np.flatnonzero(feasible & reachable_trials(history))
    # A bound that leaves the value open to be worse proves nothing. Nor has the model learnt from
    # an outlier, so it would credit that setting with its neighbours' results.
    is_sound = (outcomes.scores()[numbers] > -np.inf).all(axis=1)
    if model is not None:
        is_sound &= ~np.isin(numbers, model.data.failed.numbers)
    trials = [history.trials[n] for n in (numbers[is_sound] if is_sound.any() else numbers)]
    if model is None:
        options = [_as_measured(history, t) for t in trials if t.params.items() >= given.items()]
    else:
        rows = [{n: given.get(n, value) for n, value in t.params.items()} for t in trials]
        rows = [row for row in rows if not given or _is_allowed(history, row)]
        options = _modelled(history, model, rows, level)
    if not options:
        where = " within the present ranges and choices" if feasible.any() else ""
        if not (feasible.any() or outcomes.at_the_top().all()):
            where = " at full fidelity"
        under = f", under {dict(given)}" if trials else ""
        raise ValueError(f"No feasible trials are completed yet{where}{under}.")
    # Of settings with equal estimates, as where there are only limits to meet, the safest wins.
    options.sort(key=lambda option: -option.chance_feasible)
    if not objectives:
        return options[:1]
    scores = scores_of(objectives, [[v.estimate for v in each.values] for each in options])
    chances = np.array([option.chance_feasible for option in options])
    is_likely = chances >= min(0.5, chances.max())
    front = ranking.pareto_set(scores, is_likely)
    if len(objectives) > 1 or model is None:
        return [options[k] for k in front[np.argsort(-scores[front, 0])]]
    [best] = front
    margin = _AS_GOOD * (options[best].value.high - options[best].value.low)
    as_good = (scores[:, 0] >= scores[best, 0] - margin) & is_likely
    baseline = baseline_of(history)

    def changes_and_loss(k: int) -> tuple[int, float]:
        params = options[k].params
        return sum(params.get(name) != value for name, value in baseline.items()), -scores[k, 0]

    return [options[min(np.flatnonzero(as_good).tolist(), key=changes_and_loss)]]


def _modelled(
    history: History, model: StudyModel, rows: Sequence[Mapping[str, Any]], level: float
) -> list[Prediction]:
    if not rows:
        return []
    x = model.encoder.encode(rows)
    estimates: list[dict[str, Estimate]] = [{} for _ in rows]
    for name in (metric.name for metric in model.metrics):
        intervals = np.transpose(model.predict(name, x, level)).tolist()
        for j in np.flatnonzero(~model.exemption(name).holds(x)):
            estimates[j][name] = Estimate(*intervals[j])
    chances = model.chance_feasible(x)
    for metric in history.problem.limited:
        if not metric.optional and metric not in model.metrics:
            chances = chances * _UNMEASURED
    return [
        _prediction(
            history,
            {name: row[name] for name in model.encoder.space if name in row},
            by_name,
            chance if _is_allowed(history, row) else 0.0,
        )
        for row, by_name, chance in zip(rows, estimates, chances, strict=True)
    ]


def _as_measured(history: History, trial: FrozenTrial) -> Prediction:
    """With no model, a trial's own results, with intervals that rule nothing out."""
    estimates = {}
    for metric in history.problem.metrics:
        if measurement := trial.measurements.get(metric.name):
            low, high = metric.range
            estimates[metric.name] = Estimate(min(max(measurement.value, low), high), low, high)
    return _prediction(history, trial.params, estimates, history.outcomes.is_feasible(trial))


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


def _is_allowed(history: History, params: Mapping[str, Any]) -> bool:
    return all(constraint.allows(params) for constraint in history.known_constraints)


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
