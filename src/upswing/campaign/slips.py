"""Slips: results that were probably written down wrongly, such as 690 for 69.

A slip is a lone result that lies beyond all others, and far from what they predict for its setting.
A replicate that agrees confirms it, and so does the row with the nearest setting.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from upswing.campaign.tolerance import Setting
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.history import Measurement, Metric, Problem
from upswing.logging import quiet
from upswing.numerics import Array
from upswing.study import create_study
from upswing.trial import measured_trial

_ROWS_EACH = 5
"""The fewest rows among which one can stand out."""
_MOST_SLIPS = 3
_NEIGHBOURS = 3
_MOST_MODELLED = 300
"""The model takes the latest rows only, so that it costs little beside the suggestion itself."""
_FAR = 4.0
"""How far out a slip lies, in half-widths of its 95% interval."""


def find_slips(
    space: Mapping[str, BaseDistribution],
    settings: Sequence[Setting],
    results: Sequence[Measurement],
) -> dict[int, float]:
    """The places of the slips among one metric's results, each with the value that was expected.

    One slip makes a model take everything for noise, and so hides itself. Hence suspects are found
    without a model, and are then judged by one that has not seen them.
    """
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
    slips = {}
    for k, prediction in zip(suspects, predictions, strict=True):
        expected, low, high = prediction.value
        reach = max(high - expected, expected - low, 2 * (results[k].error or 0))
        if abs(values[k] - expected) > max(_FAR * reach, np.ptp(values[others]) / 2):
            slips[k] = expected
    return slips


def _suspects(
    space: Mapping[str, BaseDistribution], settings: Sequence[Setting], values: Array
) -> list[int]:
    """The most extreme results that are unlike their neighbours', by half the range of the rest."""
    count = min(len(values) // _ROWS_EACH, _MOST_SLIPS)
    if not count:
        return []
    extremes = np.argsort(-abs(values - np.median(values)))[:count]
    rest = np.delete(np.arange(len(values)), extremes)
    suspects = []
    for k in extremes.tolist():
        distances = _distances(space, settings, k)
        usual = np.median(values[rest[np.argsort(distances[rest])[:_NEIGHBOURS]]])
        miss = abs(values[k] - usual)
        nearest = np.isclose(distances, distances.min())
        is_confirmed = np.any(abs(values[nearest] - values[k]) < miss / 2)
        is_beyond = not values[rest].min() <= values[k] <= values[rest].max()
        if is_beyond and miss > np.ptp(values[rest]) / 2 and not is_confirmed:
            suspects.append(k)
    return suspects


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
