"""The output transform: from values of any size and spread to targets that suit a GP."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array

_CLIFF = 100.0
"""A step this many times the spread of the values before it sets the ones beyond it apart."""
_EARLY = 10
"""The first values show the usual spread. Later ones crowd around the best."""


def tame(y: Array) -> Array:
    """The values made finite, with the outliers that would flatten the rest dealt with.

    A hopeless value, such as minus infinity or a penalty of -1e12, becomes NaN: it says that its
    point is bad, and nothing about the shape of the function. A value that towers over the rest is
    lowered, but stays the best. NaN stays NaN, and the result is a positive multiple of the rest.
    """
    finite = np.isfinite(y)
    if not finite.any():
        return np.where(y > 0, 0.0, np.nan)
    # A power of two changes no digit, and after it no difference can overflow.
    y = np.ldexp(y, -np.frexp(np.abs(y[finite]).max())[1])
    y = _lower_towers(y, np.unique(y[finite])[::-1])
    gaps = np.nanmax(y) - y
    steps, firsts = np.unique(gaps[np.isfinite(gaps) & (gaps > 0)], return_index=True)
    limit = np.inf
    if len(steps) > 1:
        early = np.sort(np.argsort(firsts)[:_EARLY])
        steps = steps[early[len(early) // 4] :]
        cliffs = steps[1:][steps[1:] > _CLIFF * steps[:-1]]
        limit = cliffs.min(initial=np.inf)
    return np.where(gaps < limit, y, np.nan)


def _lower_towers(y: Array, levels: Array) -> Array:
    """Shorten any cliff just below the top few of the distinct values, given best first."""
    middle = levels[len(levels) // 2]
    top = levels[0]
    for above in range(min(3, len(levels) // 4) - 1, -1, -1):
        below = levels[above + 1]
        if levels[above] - below > _CLIFF * (below - middle):
            ranks = np.searchsorted(levels[: above + 1][::-1], y, side="right")
            y = np.where(y > below, below + (below - middle) * ranks / (above + 1), y)
            top = below + (below - middle)
            break
    return np.where(y == np.inf, top + (top - middle or 1.0), y)


@dataclass(frozen=True)
class Warp:
    """``-log(offset + gap)``, standardised, where ``gap`` is the distance below the best value.

    Gaps are in units of their median. A large offset makes the warp a straight line; a small one
    stretches the best values and squeezes the worst. The fit chooses it by likelihood, as in
    Snelson, Rasmussen and Ghahramani's warped GP.
    """

    gaps: Array

    @classmethod
    def of(cls, y: Array) -> Self:
        """The warp for finite values that are not all equal."""
        gaps = y.max() - y
        steps = np.unique(gaps)[1:]
        return cls(gaps / max(steps[(len(steps) - 1) // 2], 1e-12 * steps[-1]))

    def targets(self, offset: float) -> Array:
        """The warped values, with mean 0 and variance 1."""
        return self._standardised(offset)[0]

    def with_slopes(self, offset: float) -> tuple[Array, Array, float, float]:
        """The targets, the log Jacobian of the warp, and after each its slope in log offset."""
        targets, spread = self._standardised(offset)
        count = len(targets)
        by_offset = -offset / (offset + self.gaps)
        by_spread = targets @ by_offset / (count * spread)
        slopes = (by_offset - by_offset.mean()) / spread - targets * by_spread
        log_jacobian = -np.log(offset + self.gaps).sum() - count * np.log(spread)
        return targets, slopes, log_jacobian, by_offset.sum() - count * by_spread

    def _standardised(self, offset: float) -> tuple[Array, float]:
        warped = -np.log1p(self.gaps / offset)
        warped -= warped.mean()
        spread = float(np.sqrt(warped @ warped / len(warped)))
        return warped / spread, spread
