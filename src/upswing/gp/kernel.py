"""A Matérn kernel whose smoothness lies between 3/2 and 5/2, and its derivatives."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upswing.numerics import Array, Mask
from upswing.numerics.jit import helper, vectorised

_FAR = 80.0
"""The kernel is below 1e-31 here. Stopping at it keeps slow subnormal numbers out of products."""
_LOG_2 = math.log(2.0)


@dataclass(frozen=True)
class Matern:
    """``k = variance (1 + t + (1 - roughness) t^2/3) exp(-t)``; ``t^2 = 5 sum (a - b)^2 / l^2``.

    That is Matérn-5/2 at a roughness of 0, Matérn-3/2 at 1, and a mixture of the two between.
    A categorical coordinate holds whole-number codes, and any two that differ are 1 apart.
    Points come as rows (m, d), to be compared with points given as columns (d, n).
    """

    lengthscales: Array
    variance: float
    categorical: Mask
    roughness: float = 0.0

    def __call__(self, rows: Array, columns: Array, upper: bool = False) -> Array:
        """The covariances (m, n). With ``upper``, those below the diagonal may be left at zero."""
        return self.layers(1, rows, columns, upper)[0]

    def with_slope(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The covariances and ``-2 dk/d(t^2)``, which the two gradients need. Both (m, n)."""
        layers = self.layers(2, rows, columns)
        return layers[0], layers[1]

    def layers(self, count: int, rows: Array, columns: Array, upper: bool = False) -> Array:
        """The first few of k, ``-2 dk/d(t^2)`` and ``-dk/d(roughness)``. (count, m, n)"""
        out = np.zeros((count, len(rows), columns.shape[1]))
        # Each layout of an array would be compiled for separately.
        rows = np.ascontiguousarray(rows, float)
        _matern(
            rows,
            columns,
            self._weights,
            self.categorical,
            self.variance,
            self.roughness,
            upper,
            out,
        )
        return out

    def input_gradient(self, rows: Array, columns: Array, weighted_slope: Array) -> Array:
        """The gradient of ``sum(A * k)`` in the rows (m, d), given ``A * slope``.

        It is zero along categorical coordinates.
        """
        out, rows = np.empty(rows.shape), np.ascontiguousarray(rows, float)
        _sum_gaps(rows, columns, self._numeric_weights, np.ascontiguousarray(weighted_slope), out)
        return out

    def lengthscale_gradient(self, rows: Array, columns: Array, weighted_slope: Array) -> Array:
        """The gradient of ``sum(A * k)`` in the log lengthscales (d,), given ``A * slope``.

        The rows and the columns are the same points, and only the upper triangle counts.
        """
        sums = np.zeros(len(self.lengthscales))
        _sum_squared_gaps(rows, columns, self.categorical, weighted_slope, sums)
        return sums * self._weights

    @cached_property
    def _weights(self) -> Array:
        return 5.0 / self.lengthscales**2

    @cached_property
    def _numeric_weights(self) -> Array:
        return np.where(self.categorical, 0.0, self._weights)


@helper
def _exp_minus(t: float) -> float:
    """``exp(-t)`` to a few ulps. Numba cannot vectorise a call of the C library."""
    halvings = np.int32(t * (1 / _LOG_2) + 0.5)
    r = halvings * _LOG_2 - t
    p = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    p = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * p)))
    p = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * p)))
    return p * np.int64((1023 - halvings) << 52).view(np.float64)


@vectorised
def _matern(
    rows: Array,
    columns: Array,
    weights: Array,
    categorical: Mask,
    variance: float,
    roughness: float,
    upper: bool,
    out: Array,
) -> None:
    # Unsigned indices spare Numba the test for negative ones, which would stop vectorisation.
    stop, smooth = np.uint64(columns.shape[1]), (1 - roughness) / 3
    for i in range(len(rows)):
        start = np.uint64(i - i % 16 if upper else 0)
        for k in range(len(weights)):
            own, weight, cap = rows[i, k], weights[k], 1.0 if categorical[k] else 1e100
            for j in range(start, stop):
                square = (own - columns[k, j]) * (own - columns[k, j])
                out[0, i, j] += weight * (square if square < cap else cap)
        for j in range(start, stop):
            t = math.sqrt(out[0, i, j] if out[0, i, j] < _FAR * _FAR else _FAR * _FAR)
            decay = variance * _exp_minus(t)
            out[0, i, j] = decay * (1 + t + t * t * smooth)
            if len(out) > 1:
                out[1, i, j] = decay * ((1 + t) * smooth + roughness)
            if len(out) > 2:
                out[2, i, j] = decay * t * t * (1 / 3)


@vectorised
def _sum_gaps(rows: Array, columns: Array, factors: Array, weights: Array, sums: Array) -> None:
    for i in range(len(rows)):
        for k in range(len(factors)):
            own, total = rows[i, k], 0.0
            for j in range(columns.shape[1]):
                total += weights[i, j] * (columns[k, j] - own)
            sums[i, k] = total * factors[k]


@vectorised
def _sum_squared_gaps(
    rows: Array, columns: Array, categorical: Mask, weights: Array, sums: Array
) -> None:
    for i in range(len(rows)):
        for k in range(len(sums)):
            own, total, cap = rows[i, k], 0.0, 1.0 if categorical[k] else 1e100
            for j in range(np.uint64(i), np.uint64(len(rows))):
                square = (own - columns[k, j]) * (own - columns[k, j])
                total += weights[i, j] * (square if square < cap else cap)
            sums[k] += total
