"""The range that values usually lie in, for a reader who does not care for the wild ones."""

from collections.abc import Sequence

import numpy as np

from upswing.numerics import Array

_WILD = 10
"""A gap this many times the spread of the values before it sets the ones beyond it apart."""
_EARLY = 10
"""The first values show the usual spread. Later ones crowd around the best."""


def usual_range(values: Sequence[float] | Array) -> tuple[float, float] | None:
    """The range of the finite values, less any few that lie so far out as to flatten the rest.

    Examples:
        >>> usual_range([61, 75, -9999, 58, 80])
        (58.0, 80.0)
    """
    finite = np.array(values, float)
    finite = finite[np.isfinite(finite)]
    levels = np.unique(finite)
    if not len(levels):
        return None
    if len(levels) < 4:
        return float(levels[0]), float(levels[-1])
    quartiles = []
    for each in (levels, np.unique(finite[:_EARLY])):
        quarter = (len(each) + 1) // 4
        quartiles += [each[quarter], each[-1 - quarter]]
    low, high = min(quartiles), max(quartiles)
    factor = max(_WILD, 200 / len(levels))

    def reach(start: float, onward: Array) -> float:
        """The last of the onward values before a wild gap."""
        with np.errstate(over="ignore"):
            is_wild = np.abs(np.diff(onward)) / factor > np.abs(onward[:-1] - start)
        return float(onward[np.argmax(np.append(is_wild, True))])

    for _ in range(2):
        upwards = levels[levels >= high]
        downwards = levels[levels <= low][::-1]
        high, low = reach(low, upwards), reach(high, downwards)
    return low, high
