"""The posterior of a Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upswing.gp.kernel import Matern52
from upswing.numerics import Array, linalg

Pullback = Callable[[Array, Array], Array]
"""Maps a function's slopes in the mean and the standard deviation to its gradient in the points."""

MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class GaussianProcess:
    """The belief about a noise-free function after some observations of it.

    With ``K + noise I = L L'`` and ``v = L^-1 k(X, x)``, the mean at x is
    ``prior_mean + v' L^-1 (y - prior_mean)``, and the variance is ``k(x, x) - v' v``.
    """

    kernel: Matern52
    noise: float
    prior_mean: float
    columns: Array
    """The observed points X. (d, n)"""
    targets: Array
    """The observed values y. (n,)"""
    whitener: Array
    """``L^-1``. (n, n)"""
    innovations: Array
    """``L^-1 (y - prior_mean)``. (n,)"""

    @classmethod
    def given(
        cls, x: Array, y: Array, kernel: Matern52, noise: float, prior_mean: float = 0.0
    ) -> Self:
        """The posterior after seeing y (n,) at x (n, d), with this variance of noise."""
        x, columns = np.ascontiguousarray(x, float), np.ascontiguousarray(x.T, float)
        covariance = kernel(x, columns, upper=True)
        covariance.flat[:: len(x) + 1] += noise
        whitener = linalg.inverse(linalg.cholesky(covariance, kernel.variance))
        return cls(kernel, noise, prior_mean, columns, y, whitener, whitener @ (y - prior_mean))

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation, both (m,), at the points x (m, d)."""
        return self._moments(self._whiten(self.kernel(x, self.columns)))

    def predict_with_pullback(self, x: Array) -> tuple[Array, Array, Pullback]:
        """Like `predict`, with the way back to gradients in x."""
        covariance, slope = self.kernel.with_slope(x, self.columns)
        v = self._whiten(covariance)
        mean, sd = self._moments(v)

        def pullback(by_mean: Array, by_sd: Array) -> Array:
            by_v = by_mean[:, None] * self.innovations - (by_sd / sd)[:, None] * v
            by_covariance = linalg.times(by_v, self.whitener)
            return self.kernel.input_gradient(x, self.columns, by_covariance * slope)

        return mean, sd, pullback

    def fitted(self) -> Array:
        """The mean at the observed points. (n,)"""
        return self.targets - self.noise * (self.innovations @ self.whitener)

    def believing(self, x: Array) -> Self:
        """As if the mean had been observed at x (m, d): only the uncertainty changes."""
        known, new = len(self.innovations), len(x)
        v = self._whiten(self.kernel(x, self.columns))
        remainder = self.kernel(x, np.ascontiguousarray(x.T)) - v @ v.T + self.noise * np.eye(new)
        corner = linalg.inverse(linalg.cholesky(remainder, self.kernel.variance))
        whitener = np.zeros((known + new, known + new), order="F")
        whitener[:known, :known], whitener[known:, known:] = self.whitener, corner
        means = self._moments(v)[0]
        whitener[known:, :known] = -corner @ linalg.times(v, self.whitener)
        return replace(
            self,
            columns=np.ascontiguousarray(np.hstack([self.columns, x.T])),
            targets=np.concatenate([self.targets, means]),
            whitener=whitener,
            innovations=np.concatenate([self.innovations, np.zeros(new)]),
        )

    def _whiten(self, covariance: Array) -> Array:
        return linalg.times(covariance, self.whitener, transposed=True)

    def _moments(self, v: Array) -> tuple[Array, Array]:
        variance = np.maximum(self.kernel.variance - np.vecdot(v, v), MIN_VARIANCE)
        return self.prior_mean + v @ self.innovations, np.sqrt(variance)
