"""The doubt about settings that lie outside all that has been tried.

A GP takes the spread of the results for the scale of the whole function. But a parameter that has
hardly been varied has had no chance to add to that spread, however much it matters.
"""

from typing import NamedTuple

import numpy as np

from upswing.numerics import Array, Mask
from upswing.surrogate.metric_model import MetricModel

_PER_SPAN = 1.0
"""A step beyond the tried values, as long as their span, adds this standard deviation."""
_PER_CHOICE = 1.0
"""An untried choice adds this standard deviation, over the root of one less than the tried ones."""
_FAR = 0.25
"""This share of a range away from a value that was never varied, nothing is known."""
_LEAST_UNKNOWN = 5.0


class Doubt(NamedTuple):
    """How much less is known at some points than the GP believes. Both are (m,)."""

    variance: Array | float = 0.0
    """What the levels have beyond the GP's own variance, which is about 1 far from the data."""
    ignorance: Array | float = 0.0
    """That as a share of the most that it can be. At 1, the data say nothing of the point."""


def doubt(model: MetricModel, x: Array, categorical: Mask) -> Doubt:
    """The doubt at the points x (m, d)."""
    is_exact = model.observed.bounds == 0
    tried = model.observed.x[is_exact] if is_exact.any() else model.observed.x
    # Where nothing is known, a result may be off by its own size.
    unknown = max(model.own_size, _LEAST_UNKNOWN)
    beyond = np.maximum(tried.min(axis=0) - x, x - tried.max(axis=0)).clip(min=0)
    sds = beyond / np.maximum(np.ptp(tried, axis=0) / _PER_SPAN, _FAR / unknown)
    for k in np.flatnonzero(categorical):
        choices = np.unique(tried[:, k])
        untried = _PER_CHOICE / np.sqrt(len(choices) - 1) if len(choices) > 1 else unknown
        sds[:, k] = np.where(np.isin(x[:, k], choices), 0.0, untried)
    variance = np.minimum(np.square(sds).sum(axis=1), unknown**2)
    return Doubt(variance, variance / unknown**2)
