"""Pareto dominance. Larger is better."""

import numpy as np

from upswing.numerics import Array, Indices, Mask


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


def largest_hypervolume(front: Array, reference: Array, count: int) -> Indices:
    """So many rows of a front (n, M), each adding the most volume to those before it."""
    import moocore

    gains = np.prod(front - reference, axis=1)
    is_current = np.ones(len(front), bool)
    chosen: list[int] = []
    covered = 0.0
    # A gain can only fall, so a row is measured again only when its old gain leads.
    while len(chosen) < count:
        row = int(np.argmax(gains))
        if is_current[row]:
            chosen.append(row)
            covered += gains[row]
            gains[row] = -np.inf
            is_current[:] = False
        else:
            volume = moocore.hypervolume(front[[*chosen, row]], ref=reference, maximise=True)
            gains[row] = volume - covered
            is_current[row] = True
    return np.array(chosen, np.intp)
