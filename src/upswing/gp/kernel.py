"""What a Gaussian process needs of its kernel.

A kernel may hold several *draws* of its hyperparameters. Its results then have a leading axis with
one entry for each draw, which the shapes here write as ``...``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from upswing.numerics import Array

KernelPullback = Callable[[Array], Array]
"""Maps a function's slopes in the covariances (..., m, n) to its gradient in the rows (m, d)."""


class Kernel(Protocol):
    """A stationary covariance function. It compares *rows* (m, d) with prepared *columns*."""

    @property
    def variance(self) -> float | Array:
        """The covariance of a point with itself. With draws, it is (draws, 1)."""

    @property
    def lengthscales(self) -> Array:
        """The typical distance over which the function changes, along each coordinate. (d,)"""

    def columns(self, x: Array) -> Array:
        """Points (n, d) in the form that others are compared with. (d, n)"""

    def __call__(self, rows: Array, columns: Array, upper: bool = False) -> Array:
        """The covariances (..., m, n). With ``upper``, those below the diagonal may be zero."""

    def with_pullback(self, rows: Array, columns: Array) -> tuple[Array, KernelPullback]:
        """The covariances, and the way back to gradients. The pullback may overwrite its input."""

    def scaled(self, factor: float) -> Self:
        """The kernel with all its covariances multiplied by a factor."""

    def draw(self, k: int) -> "Kernel":
        """The kernel of one draw, which may keep a leading axis of length 1."""


@dataclass(frozen=True)
class KernelDraws:
    """Several kernels as the draws of one. They must all prepare their columns alike."""

    draws: Sequence[Kernel]

    @cached_property
    def variance(self) -> Array:
        return np.array([[kernel.variance] for kernel in self.draws])

    @property
    def lengthscales(self) -> Array:
        return np.median([kernel.lengthscales for kernel in self.draws], axis=0)

    def columns(self, x: Array) -> Array:
        return self.draws[0].columns(x)

    def __call__(self, rows: Array, columns: Array, upper: bool = False) -> Array:
        return np.array([kernel(rows, columns, upper) for kernel in self.draws])

    def with_pullback(self, rows: Array, columns: Array) -> tuple[Array, KernelPullback]:
        parts = [kernel.with_pullback(rows, columns) for kernel in self.draws]

        def pullback(slopes: Array) -> Array:
            return np.sum([back(by) for (_, back), by in zip(parts, slopes, strict=True)], axis=0)

        return np.array([covariances for covariances, _ in parts]), pullback

    def scaled(self, factor: float) -> Self:
        return type(self)([kernel.scaled(factor) for kernel in self.draws])

    def draw(self, k: int) -> Kernel:
        return self.draws[k]


def correlations(kernel: Kernel, a: Array, b: Array) -> Array:
    """The prior correlations (m, n) of points a (m, d) and b (n, d), averaged over any draws."""
    each = kernel(a, kernel.columns(b)) / np.expand_dims(kernel.variance, -1)
    return each.mean(axis=0) if each.ndim == 3 else each
