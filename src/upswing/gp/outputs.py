"""The output transform: from values of any size and spread to targets that suit a GP."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array, Mask
from upswing.numerics.jit import compiled

_CLIFF = 100.0
"""A step this many times the spread of the values before it sets the ones beyond it apart."""
_HUGE = 1e307
"""Within this, no difference overflows."""
_EARLY = 10
"""The first values show the usual spread. Later ones crowd around the best."""


def finite(y: Array) -> Array:
    """The values with infinity brought down to just above the best, and minus infinity as NaN."""
    infinite, y = np.isinf(y), np.minimum(np.maximum(y, -_HUGE), _HUGE)
    if not infinite.any():
        return y
    levels = np.unique(y[~infinite & ~np.isnan(y)])
    top, middle = levels[[-1, len(levels) // 2]] if len(levels) else (0.0, 0.0)
    return np.where(infinite, np.where(y > 0, top + (top - middle or abs(top) or 1.0), np.nan), y)


def hopeless(y: Array) -> Mask:
    """Which finite values lie beyond a cliff below the rest, as a penalty of -1e12 does.

    They say that their points are bad, and nothing about the shape of the function.
    """
    gaps = y.max(initial=-np.inf) - y
    steps = np.sort(positive := gaps[gaps > 0])
    if not np.any(steps[1:] / _CLIFF > steps[:-1]):
        return np.zeros(len(y), bool)
    steps, firsts = np.unique(positive, return_index=True)
    early = np.sort(np.argsort(firsts)[:_EARLY])
    steps = steps[early[len(early) // 4] :]
    return gaps >= steps[1:][steps[1:] / _CLIFF > steps[:-1]].min(initial=np.inf)


def without_towers(y: Array) -> Array:
    """The finite values in the same order, with any cliff just below the top few shortened."""
    levels = np.unique(y)[::-1]
    for above in range(min(3, len(levels) // 4), 0, -1):
        below = levels[above]
        spread = below - levels[len(levels) // 2]
        if (levels[above - 1] - below) / _CLIFF > spread:
            ranks = np.searchsorted(levels[:above][::-1], y, side="right")
            return np.where(y > below, below + spread * (ranks / above), y)
    return y


def clipped(y: Array) -> Array:
    """The values with each infinity brought in to twice the largest finite size."""
    size = min(np.abs(y[np.isfinite(y)]).max(initial=0.0), _HUGE / 2) or 1.0
    return np.clip(y, -2 * size, 2 * size)


@dataclass(frozen=True)
class Warp:
    """``sign(u) log(1 + |u| / offset)``, standardised, where ``u = (y - origin) / unit``.

    For an objective the origin is the best value. For a constraint it is the threshold, which
    makes this the bilog transform, freed of its units. A large offset gives a straight line; a
    small one stretches what is near the origin. The fit chooses it by likelihood.
    """

    origin: float
    unit: float
    offset: float = 1.0
    shift: float = 0.0
    spread: float = 1.0

    @classmethod
    def around(cls, origin: float, y: Array) -> Self:
        """The warp whose unit is the median of the distinct distances from the origin."""
        gaps = np.unique(np.abs(y - origin))
        gaps = gaps[gaps > 0]
        if not len(gaps):
            return cls(float(origin), abs(float(origin)) or 1.0)
        return cls(float(origin), float(max(gaps[(len(gaps) - 1) // 2], 1e-200 * gaps[-1])))

    def standardising(self, y: Array, offset: float) -> tuple["Warp", Array]:
        """The warp of this offset that gives y a mean of 0 and a variance of 1, and y warped."""
        targets, slopes = np.empty(len(y)), np.empty(len(y))
        shift, spread, _, _ = _standardise(y, self.origin, self.unit, offset, targets, slopes)
        return Warp(self.origin, self.unit, offset, shift, spread), targets

    def __call__(self, y: Array) -> Array:
        u = (y - self.origin) / self.unit
        return (np.copysign(np.log1p(np.abs(u) / self.offset), u) - self.shift) / self.spread

    def inverse(self, targets: Array) -> Array:
        raw = targets * self.spread + self.shift
        return self.origin + np.copysign(np.expm1(np.abs(raw)), raw) * self.offset * self.unit

    def with_slopes(self, y: Array, offset: float) -> tuple[Array, Array, float, float]:
        """The standardised y and the log Jacobian, each followed by its slope in the log offset."""
        targets, slopes = np.empty(len(y)), np.empty(len(y))
        return (
            targets,
            slopes,
            *_standardise(y, self.origin, self.unit, offset, targets, slopes)[2:],
        )


@compiled
def _standardise(
    y: Array, origin: float, unit: float, offset: float, targets: Array, slopes: Array
) -> tuple[float, float, float, float]:
    """Fills the two arrays. Returns the shift, the spread, the log Jacobian and its slope."""
    count = len(y)
    shift = drift = jacobian = jacobian_slope = 0.0
    for i in range(count):
        u = (y[i] - origin) / unit
        size = math.log1p(abs(u) / offset)
        targets[i], slopes[i] = math.copysign(size, u), -u / (offset + abs(u))
        shift += targets[i] / count
        drift += slopes[i] / count
        jacobian -= size
        jacobian_slope -= offset / (offset + abs(u))
    variance = covariance = 0.0
    for i in range(count):
        variance += (targets[i] - shift) * (targets[i] - shift) / count
        covariance += (targets[i] - shift) * slopes[i] / count
    spread = math.sqrt(variance) if variance > 1e-24 else 1.0
    growth = covariance / (spread * spread)
    for i in range(count):
        targets[i] = (targets[i] - shift) / spread
        slopes[i] = (slopes[i] - drift) / spread - targets[i] * growth
    jacobian -= count * math.log(offset * spread)
    return shift, spread, jacobian, jacobian_slope - count * growth
