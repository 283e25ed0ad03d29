"""Telling new points from old ones."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from upswing.numerics import Array, Mask


class Tried:
    """A set of points, for telling quickly which of many others are new."""

    def __init__(self, points: Array | None = None) -> None:
        self._keys = np.empty(0, np.int64) if points is None else np.sort(self._key(points))

    def __len__(self) -> int:
        return len(self._keys)

    def plus(self, points: Array) -> "Tried":
        """The set with these points too."""
        larger = Tried(points)
        larger._keys = np.union1d(larger._keys, self._keys)
        return larger

    def holds(self, points: Array) -> Mask:
        """Whether each point is in the set, to 30 binary places."""
        if not len(self._keys):
            return np.zeros(len(points), bool)
        keys = self._key(points)
        return self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys

    def is_repeated_by(self, batch: Array) -> bool:
        """Whether a batch holds a point of the set, or any point twice."""
        if self.holds(batch).any():
            return True
        return len(batch) > 1 and len(set(self._key(batch).tolist())) < len(batch)

    @staticmethod
    def _key(points: Array) -> NDArray[np.int64]:
        """A polynomial hash modulo 2^64 of the rounded coordinates.

        Rounding in binary keeps simple fractions, such as the levels of a grid, off the edges.
        """
        digits = np.rint(np.minimum(np.maximum(points, -1e9), 1e9) * 2**30).astype(np.int64)
        return digits @ _powers(points.shape[1])


@cache
def _powers(count: int) -> NDArray[np.int64]:
    return np.full(count, 0x2545F4914F6CDD1D).cumprod()
