"""Predictions and recommendations as plain records, in the units of the user's results."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from upswing.analysis.estimates import Estimate
from upswing.distributions.categorical import choice_key
from upswing.exceptions import CampaignError
from upswing.history import FrozenTrial, Measurement, Metric, Problem, TrialState
from upswing.study import Prediction, Snapshot

Record = dict[str, Any]

_PARTS = ("predicted", "low", "high")
_BOUND_SIGNS = {"at least": ">", "at most": "<"}


class Recommended(NamedTuple):
    """A recommended setting."""

    record: Record
    trials: list[FrozenTrial]
    """Those that have it, under any conditions. The record shows the first."""


def predicted(problem: Problem, prediction: Prediction | None) -> Record:
    """Each metric's estimate and interval, and the chance feasible. What is not known is None."""
    estimates = {} if prediction is None else prediction.metrics
    record: Record = {}
    for metric in _shown_metrics(problem):
        estimate = estimates.get(metric.name)
        numbers = [None] * 3 if estimate is None else _rounded(estimate, metric)
        record |= {f"{metric.name} {part}": x for part, x in zip(_PARTS, numbers, strict=True)}
    record["chance feasible"] = None
    if prediction and all(each.optional or each.name in estimates for each in problem.limited):
        record["chance feasible"] = round(prediction.chance_feasible, 3)
    return record


def recommended(
    study: Snapshot, given: Mapping[str, Any], unit: str, problem: Problem | None = None
) -> list[Recommended]:
    """The recommendations, each with what is predicted and what was measured.

    Args:
        study: The results so far.
        given: The conditions to judge them under.
        unit: "row" or "trial": what the last column numbers.
        problem: The one whose metrics are shown, if that is not the study's own.
    """
    problem = problem or study.history.problem

    def key(params: Mapping[str, Any]) -> frozenset[Any]:
        return frozenset((name, choice_key(v)) for name, v in params.items() if name not in given)

    def has_conditions(trial: FrozenTrial) -> bool:
        return trial.params.items() >= given.items()

    def merit(trial: FrozenTrial) -> tuple[bool, bool, int]:
        return has_conditions(trial), study.is_feasible(trial), trial.number

    complete = study.get_trials(False, [TrialState.COMPLETE])
    if complete and not any(map(has_conditions, complete)) and study.model() is None:
        raise CampaignError(f"No {unit} has {dict(given)}, and too few have results to predict it.")
    replicates: dict[frozenset[Any], list[FrozenTrial]] = {}
    for trial in complete:
        replicates.setdefault(key(trial.params), []).append(trial)
    found = []
    for prediction in study.recommendations(given=given):
        trials = sorted(replicates[key(prediction.params)], key=merit, reverse=True)
        first = trials[0]
        added = predicted(problem, prediction)
        for metric in _shown_metrics(problem):
            added[f"{metric.name} measured"] = as_written(first.measurements.get(metric.name))
        added |= {f"{name} measured": first.params.get(name) for name in given}
        if unit == "row" and "sheet" in first.user_attrs:
            added["sheet"] = first.user_attrs["sheet"]
        added[unit] = first.user_attrs["row"] if unit == "row" else first.number
        record = dict(prediction.params)
        for name, value in added.items():
            # A parameter keeps its column, whatever it is called.
            other_name = f"{name} number" if name == unit else f"{name} value"
            record[other_name if name in record else name] = value
        found.append(Recommended(record, trials))
    return found


def as_written(result: Measurement | None) -> float | str | None:
    """A result's value or, if it is a bound, text such as ``>600``."""
    if result is None:
        return None
    if result.bound is None:
        return result.value
    return f"{_BOUND_SIGNS[result.bound]}{result.value:.15g}"


def _shown_metrics(problem: Problem) -> list[Metric]:
    """All but the constraints that trials have set in Optuna's way, which have no units."""
    return [each for each in problem.metrics if not each.optional]


def _rounded(estimate: Estimate, metric: Metric) -> list[float | None]:
    """To six digits, or three of a narrow interval's width. An infinite end becomes None."""
    low, high = metric.range
    thousand_widths = 1000 * (estimate.high - estimate.low) or math.inf
    numbers: list[float | None] = []
    for value in estimate:
        size = min(abs(value), thousand_widths)
        if math.isfinite(value) and size > 0:
            value = round(value, 5 - math.floor(math.log10(size)))
        value = min(max(value, low), high)
        numbers.append(value if math.isfinite(value) else None)
    return numbers
