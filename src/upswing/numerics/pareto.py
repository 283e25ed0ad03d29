"""Pareto dominance. Larger is better."""

import numpy as np

from upswing.numerics import Array, Mask


def undominated(values: Array, counted: Mask) -> Mask:
    """Which counted points no other matches or beats in every objective; of equals, the first.

    ``values`` is (S, b, M), for S samples of b points, and the masks are (S, b).
    """
    result = np.zeros_like(counted)
    if values.shape[2] == 1:
        if values.shape[1]:
            best = np.where(counted, values[..., 0], -np.inf).argmax(axis=1)
            result[np.arange(len(best)), best] = True
        return result & counted
    import moocore

    for sample, rows in enumerate(counted):
        if rows.any():
            result[sample, rows] = moocore.is_nondominated(values[sample, rows], maximise=True)
    return result
