"""Slips: results that were probably written down wrongly, such as 690 for 69.

A slip is a lone result that is far from what the others predict for its setting, by more than their
whole range. It is not lone if a replicate agrees with it, or else the row with the nearest setting.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from upswing.campaign.tolerance import Setting
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.history import Measurement, Metric, Problem
from upswing.logging import quiet
from upswing.numerics import Array
from upswing.study import create_study
from upswing.trial import measured_trial

_FEWEST_ROWS = 5
"""Among fewer rows, none can stand out."""
_MOST_SLIPS = 10
_NEIGHBOURS = 3
_MOST_MODELLED = 300
"""The model takes the latest rows only, so that it costs little beside the suggestion itself."""
_FAR = 4.0
"""How far out a slip lies, in half-widths of its 95% interval."""
_FAR_IN_RANGES = 4.0
"""A miss of so many times the range of the other results is enough, however wide the interval."""
_REMOTE = 1.5
"""A setting is remote if it widens the span of a parameter's values by this factor."""
_POWERS_OF_TEN = 10.0 ** np.arange(-3, 4)


def find_slips(
    metric: Metric,
    space: Mapping[str, BaseDistribution],
    settings: Sequence[Setting],
    results: Sequence[Measurement],
) -> dict[int, float]:
    """The places of the slips among one metric's results, each with the value that was expected.

    One slip makes a model take everything for noise, and so hides itself. Hence suspects are found
    without a model, and are then judged by one that has not seen them.
    """
    if len(results) < _FEWEST_ROWS:
        return {}
    if metric.log:  # There, a result is far by its ratio to the others.
        logs = [Measurement(math.log(r.value), (r.error or 0) / r.value, r.bound) for r in results]
        found = find_slips(Metric(metric.name), space, settings, logs)
        return {k: math.exp(expected) for k, expected in found.items()}
    values = np.array([each.value for each in results])
    suspects = [k for k in _suspects(space, settings, values) if results[k].bound is None]
    if not suspects:
        return {}
    problem = Problem(space, [Metric("result", "maximize")])
    with quiet():
        study = create_study(problem=problem, seed=0)
    others = [k for k in range(len(results)) if k not in suspects]
    study.add_trials(
        measured_trial(settings[k], space, {"result": results[k]}, problem=problem)
        for k in others[-_MOST_MODELLED:]
    )
    try:
        predictions = study.predict([settings[k] for k in suspects])
    except ValueError:  # The others are all equal, so nothing says how far is far.
        return {}
    spread = np.ptp(values[others])
    slips = {}
    for k, prediction in zip(suspects, predictions, strict=True):
        expected, low, high = prediction.value
        reach = max(high - expected, expected - low, 2 * (results[k].error or 0))
        if _is_remote(space, settings[k], [settings[j] for j in others]):
            least_miss = _FAR_IN_RANGES * spread
        else:
            least_miss = np.clip(_FAR * reach, spread, _FAR_IN_RANGES * spread)
        is_far = abs(values[k] - expected) > least_miss
        # Rows that were chosen to hit a target agree however steep the function is between them.
        is_misplaced_point = np.abs(values[k] * _POWERS_OF_TEN - expected).min() < 2 * reach
        if is_far and (metric.target is None or is_misplaced_point):
            slips[k] = expected
    return slips


def _is_remote(
    space: Mapping[str, BaseDistribution], setting: Setting, others: Sequence[Setting]
) -> bool:
    """Whether a setting lies so far beyond the others that no interval from them can be trusted."""
    for name, distribution in space.items():
        if isinstance(distribution, NumericDistribution):
            column = np.array([each[name] for each in [setting, *others]], float)
            numbers = np.log(column) if distribution.log else column
            if np.ptp(numbers) > _REMOTE * np.ptp(numbers[1:]):
                return True
    return False


def _suspects(
    space: Mapping[str, BaseDistribution], settings: Sequence[Setting], values: Array
) -> list[int]:
    """The most extreme results, if each differs from its neighbours by the range of the rest."""
    by_extremity = np.argsort(-abs(values - np.median(values)))
    # Many wild results are the way of the experiment, and no slips. A longer table may have more.
    most = min(len(values) // 4, 3 + len(values) // 30, _MOST_SLIPS)
    distances = {k: _distances(space, settings, k) for k in by_extremity[:most].tolist()}
    for count in range(most, 0, -1):
        rest = by_extremity[count:]
        lone = []
        for k in by_extremity[:count].tolist():
            neighbours = rest[np.argsort(distances[k][rest])[:_NEIGHBOURS]]
            miss = abs(values[k] - np.median(values[neighbours]))
            if miss <= np.ptp(values[rest]):
                break
            nearest = values[np.isclose(distances[k], distances[k].min())]
            if abs(nearest - values[k]).min() > miss / 2:
                lone.append(k)
        else:
            return lone
    return []


def _distances(space: Mapping[str, BaseDistribution], settings: Sequence[Setting], k: int) -> Array:
    """From setting k to each other. A whole range counts 1, and so does another choice."""
    distances = np.zeros(len(settings))
    for name, distribution in space.items():
        column = [setting[name] for setting in settings]
        if isinstance(distribution, NumericDistribution):
            numbers = np.log(column) if distribution.log else np.array(column)
            distances += abs(numbers - numbers[k]) / (np.ptp(numbers) or 1)
        else:
            distances += [value != column[k] for value in column]
    distances[k] = np.inf
    return distances
