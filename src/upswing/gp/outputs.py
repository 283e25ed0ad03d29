"""The output transform: from values of any size and spread to targets that suit a GP."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array, Mask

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
    steps, firsts = np.unique(gaps[gaps > 0], return_index=True)
    if len(steps) < 2:
        return np.zeros(len(y), bool)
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
