"""Outliers: infinities, penalties and lone peaks, which would flatten every other value."""

import numpy as np

from upswing.numerics import Array, Mask

_CLIFF = 100.0
"""A step this many times the spread of the values before it sets the ones beyond it apart."""
_HUGE = 1e307
"""Within this, no difference overflows."""
_EARLY = 4
"""The first values show the usual spread. Later ones crowd around the best."""


def finite(y: Array) -> Array:
    """The values with infinity brought down to just above the best, and minus infinity as NaN."""
    infinite = np.isinf(y)
    y = np.minimum(np.maximum(y, -_HUGE), _HUGE)
    if not infinite.any():
        return y
    levels = np.unique(y[~infinite & ~np.isnan(y)])
    top, middle = levels[[-1, len(levels) // 2]] if len(levels) else (0.0, 0.0)
    above_the_best = top + (top - middle or abs(top) or 1.0)
    return np.where(infinite, np.where(y > 0, above_the_best, np.nan), y)


def tamed(y: Array) -> tuple[Array, Mask]:
    """Values that are finite or NaN, `without_towers`; and which of them are `hopeless`."""
    known = ~np.isnan(y)
    lowered = y.copy()
    lowered[known] = without_towers(y[known])
    is_hopeless = np.zeros(len(y), bool)
    is_hopeless[known] = hopeless(lowered[known])
    return lowered, is_hopeless


def hopeless(y: Array) -> Mask:
    """Which finite values lie beyond a cliff below the rest, as a penalty of -1e12 does.

    They say that their points are bad, and nothing about the shape of the function.
    """
    gaps = y.max(initial=-np.inf) - y
    positive = gaps[gaps > 0]
    steps = np.sort(positive)
    if not np.any(steps[1:] / _CLIFF > steps[:-1]):
        return np.zeros(len(y), bool)
    steps, firsts = np.unique(positive, return_index=True)
    early = np.sort(np.argsort(firsts)[:_EARLY])
    steps = steps[early[len(early) // 4] :]
    return gaps >= steps[1:][steps[1:] / _CLIFF > steps[:-1]].min(initial=np.inf)


def without_towers(y: Array) -> Array:
    """The finite values with up to three lone peaks (towers) lowered, and their order kept.

    A tower leads the others by 100 times their spread, and so would flatten them.
    """
    levels = np.unique(y)[::-1]
    for above in range(min(3, len(levels) // 4), 0, -1):
        below = levels[above]
        spread = below - min(levels[len(levels) // 2], np.sort(y[:_EARLY])[1])
        if (levels[above - 1] - below) / _CLIFF > spread:
            ranks = np.searchsorted(levels[:above][::-1], y, side="right")
            return np.where(y > below, below + spread * (ranks / above), y)
    return y


def clipped(y: Array) -> Array:
    """The values with each infinity brought in to twice the largest finite size."""
    size = min(np.abs(y[np.isfinite(y)]).max(initial=0.0), _HUGE / 2) or 1.0
    return np.clip(y, -2 * size, 2 * size)
