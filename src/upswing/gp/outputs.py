"""The output transform: from values of any size and spread to targets that suit a GP."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array

_CLIFF = 100.0
"""A step this many times the spread of the values before it sets the ones beyond it apart."""
_HUGE = 1e307
"""Within this, no difference overflows."""
_EARLY = 10
"""The first values show the usual spread. Later ones crowd around the best."""


def tame(y: Array) -> Array:
    """The values made finite, with the outliers that would flatten the rest dealt with.

    A hopeless value, such as minus infinity or a penalty of -1e12, becomes NaN: it says that its
    point is bad, and nothing about the shape of the function. A value that towers over the rest is
    lowered, but stays the best. NaN stays NaN.
    """
    finite = np.isfinite(y)
    if not finite.any():
        return np.where(y > 0, 0.0, np.nan)
    y = np.where(finite, np.clip(y, -_HUGE, _HUGE), y)
    y = _lower_towers(y, np.unique(y[finite])[::-1])
    gaps = np.nanmax(y) - y
    steps, firsts = np.unique(gaps[np.isfinite(gaps) & (gaps > 0)], return_index=True)
    limit = np.inf
    if len(steps) > 1:
        early = np.sort(np.argsort(firsts)[:_EARLY])
        steps = steps[early[len(early) // 4] :]
        cliffs = steps[1:][steps[1:] / _CLIFF > steps[:-1]]
        limit = cliffs.min(initial=np.inf)
    return np.where(gaps < limit, y, np.nan)


def _lower_towers(y: Array, levels: Array) -> Array:
    """Shorten any cliff just below the top few of the distinct values, given best first."""
    middle = levels[len(levels) // 2]
    top = levels[0]
    for above in range(min(3, len(levels) // 4) - 1, -1, -1):
        below = levels[above + 1]
        if (levels[above] - below) / _CLIFF > below - middle:
            ranks = np.searchsorted(levels[: above + 1][::-1], y, side="right")
            y = np.where(y > below, below + (below - middle) * ranks / (above + 1), y)
            top = below + (below - middle)
            break
    return np.where(y == np.inf, top + (top - middle or abs(top) or 1.0), y)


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
            return cls(origin, abs(origin) or 1.0)
        return cls(origin, max(gaps[(len(gaps) - 1) // 2], 1e-200 * gaps[-1]))

    def standardising(self, y: Array, offset: float) -> "Warp":
        """This warp with another offset, giving y a mean of 0 and a variance of 1."""
        raw = Warp(self.origin, self.unit, offset)(y)
        shift = raw.sum() / len(y)
        spread = np.sqrt((raw - shift) @ (raw - shift) / len(y))
        return Warp(self.origin, self.unit, offset, shift, spread if spread > 1e-12 else 1.0)

    def __call__(self, y: Array) -> Array:
        u = (y - self.origin) / self.unit
        return (np.copysign(np.log1p(np.abs(u) / self.offset), u) - self.shift) / self.spread

    def inverse(self, targets: Array) -> Array:
        raw = targets * self.spread + self.shift
        return self.origin + np.copysign(np.expm1(np.abs(raw)), raw) * self.offset * self.unit

    def with_slopes(self, y: Array) -> tuple[Array, Array, float, float]:
        """The targets and the log Jacobian, each followed by its slope in the log of the offset.

        The warp must be standardising these very values.
        """
        targets, u, count = self(y), (y - self.origin) / self.unit, len(y)
        widths = self.offset + np.abs(u)
        by_offset = -u / widths
        by_spread = targets @ by_offset / (count * self.spread)
        slopes = (by_offset - by_offset.sum() / count) / self.spread - targets * by_spread
        log_jacobian = -np.log(widths).sum() - count * np.log(self.spread)
        return targets, slopes, log_jacobian, -(self.offset / widths).sum() - count * by_spread
