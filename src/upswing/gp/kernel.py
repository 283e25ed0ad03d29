"""The Matérn-5/2 kernel and its derivatives."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upswing.numerics import Array, Mask
from upswing.numerics.jit import helper, vectorised

_FAR = 80.0
"""The kernel is below 1e-31 here. Stopping at it keeps slow subnormal numbers out of products."""
_LOG_2 = math.log(2.0)
_NO_SLOPE = np.empty((0, 0))


@dataclass(frozen=True)
class Matern52:
    """``k = variance (1 + t + t^2/3) exp(-t)``, where ``t^2 = 5 sum_i (a_i - b_i)^2 / l_i^2``.

    A categorical coordinate holds whole-number codes, and any two that differ are 1 apart.
    Points come as rows (m, d), to be compared with points given as columns (d, n).
    """

    lengthscales: Array
    variance: float
    categorical: Mask

    @cached_property
    def _weights(self) -> Array:
        return 5.0 / self.lengthscales**2

    def __call__(self, rows: Array, columns: Array, upper: bool = False) -> Array:
        """The covariances (m, n). With ``upper``, those below the diagonal may be left at zero."""
        value = np.zeros((len(rows), columns.shape[1]))
        self._fill(rows, columns, upper, value, _NO_SLOPE)
        return value

    def with_slope(self, rows: Array, columns: Array, upper: bool = False) -> tuple[Array, Array]:
        """The covariances and ``-2 dk/d(t^2)``, which the two gradients need. Both (m, n)."""
        value, slope = np.zeros((2, len(rows), columns.shape[1]))
        self._fill(rows, columns, upper, value, slope)
        return value, slope

    def input_gradient(self, rows: Array, columns: Array, weighted_slope: Array) -> Array:
        """The gradient of ``sum(A * k)`` in the rows (m, d), given ``A * slope``.

        It is zero along categorical coordinates.
        """
        pull = weighted_slope @ columns.T - weighted_slope.sum(axis=1)[:, None] * rows
        return pull * self._numeric_weights

    def lengthscale_gradient(self, rows: Array, columns: Array, weighted_slope: Array) -> Array:
        """The gradient of ``sum(A * k)`` in the log lengthscales (d,), given ``A * slope``.

        The rows and the columns are the same points, and only the upper triangle counts.
        """
        sums = np.zeros(len(self.lengthscales))
        _sum_squared_gaps(rows, columns, self.categorical, weighted_slope, sums)
        return sums * self._weights

    def _fill(self, rows: Array, columns: Array, upper: bool, value: Array, slope: Array) -> None:
        # Each layout of an array would be compiled for separately.
        rows = np.ascontiguousarray(rows, float)
        _matern(rows, columns, self._weights, self.categorical, self.variance, upper, value, slope)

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
    upper: bool,
    value: Array,
    slope: Array,
) -> None:
    # Unsigned indices spare Numba the test for negative ones, which would stop vectorisation.
    stop = np.uint64(columns.shape[1])
    for i in range(len(rows)):
        start = np.uint64(i - i % 16 if upper else 0)
        for k in range(len(weights)):
            own, weight, cap = rows[i, k], weights[k], 1.0 if categorical[k] else 1e100
            for j in range(start, stop):
                square = (own - columns[k, j]) * (own - columns[k, j])
                value[i, j] += weight * (square if square < cap else cap)
        for j in range(start, stop):
            t = math.sqrt(value[i, j] if value[i, j] < _FAR * _FAR else _FAR * _FAR)
            decay = variance * _exp_minus(t)
            value[i, j] = decay * (1 + t + t * t * (1 / 3))
            if len(slope):
                slope[i, j] = decay * (1 + t) * (1 / 3)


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
