"""Thinning: which trials a model keeps, when it cannot afford them all."""

import numpy as np

from upswing.numerics import Indices


def thinned(count: int, most: int, ranked: Indices | None = None) -> Indices:
    """Up to ``most`` of ``count`` rows, in order, and evenly spread.

    Given the rows ``ranked`` from the best down, a quarter of the places goes to the best and
    another to the latest, and the others are spread evenly over the ranks.
    """
    if count <= most:
        return np.arange(count)
    kept = np.zeros(count, bool)
    others = np.arange(count)
    if ranked is not None:
        kept[ranked[: most // 4]] = True
        kept[count - most // 4 :] = True
        others = ranked[~kept[ranked]]
    places = most - np.count_nonzero(kept)
    kept[others[np.arange(1, places + 1) * len(others) // places - 1]] = True
    return np.flatnonzero(kept)
