"""Embeddings of categories: positions that say which of a coordinate's codes are alike."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from upswing.numerics import Array


class Positions(NamedTuple):
    """Where the codes of one categorical coordinate lie."""

    rows: Array
    """One for each code from 0 up. Squared distances should be about 1 on average. (codes, r)"""
    share: float = 0.5
    """How much of the distance they are expected to explain, above 0 and below 1."""


class Embedding:
    """The `Positions` of some categorical coordinates, by axis, among d coordinates.

    Two different codes are at the squared distance ``1 - s + s |p_a - p_b|^2``. The share s is
    fitted, so positions that explain nothing fade, and leave all codes 1 apart. That is a plain
    kernel over the d coordinates and the r columns of all positions, whose lengthscales are
    ``l / sqrt(1 - s)`` for the code and ``l / sqrt(s)`` for its position. A code with no row, such
    as -1, lies at the origin.
    """

    def __init__(self, positions: Mapping[int, Positions], dimensions: int) -> None:
        tables = [np.asarray(each.rows, float) for each in positions.values()]
        if not tables or not all(t.ndim == 2 and t.size and np.isfinite(t).all() for t in tables):
            raise ValueError("An embedding needs positions, each a finite array (codes, r).")
        if not all(0 < each.share < 1 for each in positions.values()):
            raise ValueError("A share must be above 0 and below 1.")
        self.shares = np.zeros(dimensions)
        """The expected share of each coordinate, which is 0 if it has no positions. (d,)"""
        self.shares[list(positions)] = [each.share for each in positions.values()]
        self.embedded = self.shares > 0
        """Which coordinates have positions. (d,)"""
        self.axes = np.repeat(list(positions), [table.shape[1] for table in tables])
        """The coordinate that each column of positions belongs to. (r,)"""
        codes = max(map(len, tables))
        self._table = np.zeros((codes + 2, len(self.axes)))
        """Row i is for the code i - 1. The first and the last are for all codes with no row."""
        for axis, table in zip(positions, tables, strict=True):
            self._table[1 : len(table) + 1, self.axes == axis] = table

    def __call__(self, x: Array) -> Array:
        """Points (m, d), each followed by its codes' positions. (m, d + r)"""
        width = len(self.axes)
        rows = np.minimum(np.maximum(x[:, self.axes] + 1, 0), len(self._table) - 1).astype(np.intp)
        out = np.empty((len(x), x.shape[1] + width))
        out[:, :-width] = x
        out[:, -width:] = self._table.take(rows * width + np.arange(width))
        return out

    def distances(self, a: Array, b: Array) -> Array:
        """Between the positions of points (m, d) and (n, d), for each embedded coordinate.

        The shape is (embedded coordinates, m, n).
        """
        from scipy.spatial.distance import cdist  # It is slow to import, and seldom needed.

        own, other = (self(x)[:, x.shape[1] :] for x in (a, b))
        groups = (self.axes == axis for axis in np.flatnonzero(self.embedded))
        return np.array([cdist(own[:, group], other[:, group]) for group in groups])

    def shifted_shares(self, shifts: Array) -> Array:
        """The shares (d,) whose log odds are so much above the expected ones."""
        odds = self.shares / (1 - self.shares) * np.exp(shifts)
        return odds / (1 + odds)

    def lengthscales(self, lengthscales: Array, shares: Array) -> Array:
        """Those of the plain kernel (d + r,), given each coordinate's own and its share (d,)."""
        of_positions = lengthscales[self.axes] / np.sqrt(shares[self.axes])
        return np.concatenate([lengthscales / np.sqrt(1 - shares), of_positions])

    def pullback(self, shares: Array, gradient: Array) -> tuple[Array, Array]:
        """From slopes in the logs of those, to slopes in the own logs and the shares' log odds."""
        d = len(shares)
        of_codes = gradient[:d]
        of_positions = np.bincount(self.axes, gradient[d:], d)
        return of_codes + of_positions, (shares * of_codes - (1 - shares) * of_positions) / 2
