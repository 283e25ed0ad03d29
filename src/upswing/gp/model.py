"""The posterior of a Gaussian process."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from upswing.gp.kernel import Matern
from upswing.numerics import Array, linalg
from upswing.numerics.jit import vectorised

Pullback = Callable[[Array, Array], Array]
"""Maps a function's slopes in the mean and the standard deviation to its gradient in the points."""

MIN_VARIANCE = 1e-12


class Trend(Protocol):
    """A known function, which is added to a GP's constant prior mean."""

    def value(self, x: Array) -> Array:
        """(m, d) to (m,)"""

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        """(m, d) to (m,) and (m, d)"""


@dataclass(frozen=True)
class GaussianProcess:
    """The exact posterior of a noise-free function, after noisy observations of it.

    With ``K + diag(noises) = L L'`` and ``v = L^-1 k(X, x)``, the mean at x is
    ``prior_mean + v' L^-1 (y - prior_mean)``, and the variance is ``k(x, x) - v' v``.
    """

    kernel: Matern
    noise: float
    """The variance of the noise in a new observation."""
    prior_mean: float
    columns: Array
    """The observed points X, as the kernel's `Matern.columns`. (d, n)"""
    targets: Array
    """The observed values y. (n,)"""
    noises: Array
    """The variance of the noise in each. (n,)"""
    inverse_factor: Array
    """The inverse Cholesky factor ``L^-1``. (n, n)"""
    whitened_residuals: Array
    """``L^-1 (y - prior_mean)``. (n,)"""
    trend: Trend | None = None
    """If there is one, it is part of the prior mean in every formula here."""

    @classmethod
    def given(
        cls, x: Array, y: Array, kernel: Matern, noise: float | Array, prior_mean: float = 0.0
    ) -> Self:
        """The posterior after seeing y (n,) at x (n, d), with a noise variance for all or each."""
        covariance = kernel(x, columns := kernel.columns(x), upper=True)
        covariance.flat[:: len(x) + 1] += noise
        inverse_factor = linalg.inverse(linalg.cholesky(covariance, kernel.variance))
        typical = float(np.median(noise)) if isinstance(noise, np.ndarray) else noise
        noises, residuals = np.full(len(y), noise, float), inverse_factor @ (y - prior_mean)
        return cls(kernel, typical, prior_mean, columns, y, noises, inverse_factor, residuals)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation, both (m,), at the points x (m, d)."""
        return self.moments(x, self.whitened(x))

    def predict_with_pullback(self, x: Array) -> tuple[Array, Array, Pullback]:
        """Like `predict`, with the way back to gradients in x."""
        v, through_v = self.whitened_with_pullback(x)
        mean, sd, through_trend = self.moments_with_pullback(x, v)

        def pullback(by_mean: Array, by_sd: Array) -> Array:
            by_v = np.empty_like(v)
            _through_moments(v, self.whitened_residuals, sd, by_mean, by_sd, by_v)
            return through_trend(by_mean, through_v(by_v))

        return mean, sd, pullback

    def predict_jointly(self, x: Array) -> tuple[Array, Array]:
        """The mean (m,) and the covariance (m, m)."""
        v = self.whitened(x)
        return self.moments(x, v)[0], self.kernel(x, self.kernel.columns(x)) - v @ v.T

    def fitted(self) -> Array:
        """The mean at the observed points. (n,)"""
        return self.targets - self.noises * self.alpha

    @property
    def alpha(self) -> Array:
        """The weight of each observation in the mean: ``K^-1 (y - prior_mean)``. (n,)"""
        return self.whitened_residuals @ self.inverse_factor

    def observing(self, x: Array, y: Array | None = None, noise: float | None = None) -> Self:
        """The posterior after more observations, at x (m, d), without factoring K again.

        With no y, the mean is taken as observed, so only the uncertainty changes. That is the
        Kriging believer (Ginsbourger et al. 2010).
        """
        known, new = len(self.whitened_residuals), len(x)
        if not new:
            return self
        v = self.whitened(x)
        mean = self.moments(x, v)[0]
        y = mean if y is None else y
        remainder = self.kernel(x, self.kernel.columns(x)) - v @ v.T
        remainder.flat[:: new + 1] += (noise := self.noise if noise is None else noise)
        corner = linalg.inverse(linalg.cholesky(remainder, self.kernel.variance))
        inverse_factor = np.zeros((known + new, known + new), order="F")
        inverse_factor[:known, :known], inverse_factor[known:, known:] = self.inverse_factor, corner
        inverse_factor[known:, :known] = -corner @ linalg.times(v, self.inverse_factor)
        return replace(
            self,
            columns=np.ascontiguousarray(np.hstack([self.columns, self.kernel.columns(x)])),
            targets=np.concatenate([self.targets, y]),
            noises=np.concatenate([self.noises, np.full(new, noise)]),
            inverse_factor=inverse_factor,
            whitened_residuals=np.concatenate([self.whitened_residuals, corner @ (y - mean)]),
        )

    def whitened(self, x: Array) -> Array:
        """v for each point. (m, n)"""
        return linalg.times(self.kernel(x, self.columns), self.inverse_factor, transposed=True)

    def whitened_with_pullback(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        """v, and the way back from slopes in it (m, n), which it overwrites, to those in x."""
        covariance, slope = self.kernel.with_slope(x, self.columns)

        def pullback(by_v: Array) -> Array:
            by_covariance = linalg.times(by_v, self.inverse_factor)
            by_covariance *= slope
            return self.kernel.input_gradient(x, self.columns, by_covariance)

        return linalg.times(covariance, self.inverse_factor, transposed=True), pullback

    def moments(self, x: Array, v: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation at the points x, which have these v."""
        mean, sd = self._without_trend(v)
        return mean if self.trend is None else mean + self.trend.value(x), sd

    def moments_with_pullback(self, x: Array, v: Array) -> tuple[Array, Array, Pullback]:
        """`moments`, and a function that adds the trend's part to a gradient in x, given the slopes
        in the mean and that gradient."""
        mean, sd = self._without_trend(v)
        if self.trend is None:
            return mean, sd, lambda _, gradient: gradient
        values, slopes = self.trend.value_and_grad(x)
        return mean + values, sd, lambda by_mean, gradient: gradient + by_mean[:, None] * slopes

    def _without_trend(self, v: Array) -> tuple[Array, Array]:
        mean, sd = np.empty(len(v)), np.empty(len(v))
        _moments(v, self.whitened_residuals, float(self.prior_mean), self.kernel.variance, mean, sd)
        return mean, sd


@vectorised
def _moments(
    v: Array, whitened_residuals: Array, prior_mean: float, variance: float, mean: Array, sd: Array
) -> None:
    for i in range(len(v)):
        shift = explained = 0.0
        for j in range(len(whitened_residuals)):
            shift += v[i, j] * whitened_residuals[j]
            explained += v[i, j] * v[i, j]
        left = variance - explained
        mean[i], sd[i] = (
            prior_mean + shift,
            math.sqrt(left if left > MIN_VARIANCE else MIN_VARIANCE),
        )


@vectorised
def _through_moments(
    v: Array, whitened_residuals: Array, sd: Array, by_mean: Array, by_sd: Array, by_v: Array
) -> None:
    for i in range(len(v)):
        along, back = by_mean[i], by_sd[i] / sd[i]
        for j in range(len(whitened_residuals)):
            by_v[i, j] = along * whitened_residuals[j] - back * v[i, j]
