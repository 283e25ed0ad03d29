"""Fantasy models: a GP conditioned on sampled values at some anchor points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from upswing.gp.model import GaussianProcess, Pullback
from upswing.numerics import Array, linalg

_JITTER = 1e-10
"""Of the signal variance. It keeps points that nearly coincide from making a factor singular."""


@dataclass(frozen=True)
class FantasyModel:
    """S copies of a GP, each conditioned on another joint sample (a fantasy) at the anchors.

    The anchors extend the model's factor once, which is qLogNEI's cached Cholesky factor. All
    fantasies then share one variance, and their means differ by ``v_anchors' base_samples``.
    """

    process: GaussianProcess
    base_samples: Array
    """The standard normals behind the values. (S, b)"""
    values: Array
    """The function at the anchors. (S, b)"""

    @classmethod
    def draw(cls, model: GaussianProcess, anchors: Array, normals: Array) -> Self:
        """One fantasy at the anchors (b, d) for each row of standard normals (S, b)."""
        if not len(anchors):
            return cls(model, normals, normals)
        known = len(model.targets)
        process = model.observing(anchors, noise=_JITTER * model.kernel.variance)
        factor = linalg.inverse(process.inverse_factor[known:, known:])
        return cls(process, normals, process.targets[known:] + normals @ factor.T)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The means (m, S) and the standard deviation (m, 1) at the points x (m, d)."""
        mean, sd = self.process.moments(x, v := self.process.whitened(x))
        return self._means(mean, v), sd[:, None]

    def predict_with_pullback(self, x: Array) -> tuple[Array, Array, Pullback]:
        """Like `predict`. The pullback takes both slopes for each fantasy, as (m, S)."""
        v, through_v = self.process.whitened_with_pullback(x)
        mean, sd, through_trend = self.process.moments_with_pullback(x, v)

        def pullback(by_means: Array, by_sd: Array) -> Array:
            by_variance = by_sd.sum(axis=1, keepdims=True) / sd[:, None]
            gradient = through_v(self._through_means(by_means) - by_variance * v)
            return through_trend(by_means.sum(axis=1), gradient)

        return self._means(mean, v), sd[:, None], pullback

    def sample(self, batch: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Joint samples (q, S) at a batch (q, d), given normals (S, q), and the way back to it."""
        kernel, columns = self.process.kernel, self.process.kernel.columns(batch)
        v, through_v = self.process.whitened_with_pullback(batch)
        mean, _, through_trend = self.process.moments_with_pullback(batch, v)
        prior, slope = kernel.with_slope(batch, columns)
        covariance = prior - v @ v.T
        covariance.flat[:: len(batch) + 1] += _JITTER * kernel.variance
        factor = linalg.cholesky(covariance, kernel.variance)

        def pullback(by_samples: Array) -> Array:
            by_covariance = linalg.through_cholesky(factor, by_samples @ normals)
            by_v = self._through_means(by_samples) - 2 * by_covariance @ v
            within = kernel.input_gradient(batch, columns, 2 * by_covariance * slope)
            return through_trend(by_samples.sum(axis=1), through_v(by_v) + within)

        return self._means(mean, v) + factor @ normals.T, pullback

    def _means(self, mean: Array, v: Array) -> Array:
        first = v.shape[1] - self.base_samples.shape[1]
        return mean[:, None] + v[:, first:] @ self.base_samples.T

    def _through_means(self, by_means: Array) -> Array:
        by_v = by_means.sum(axis=1, keepdims=True) * self.process.whitened_residuals
        if anchors := self.base_samples.shape[1]:
            by_v[:, -anchors:] += by_means @ self.base_samples
        return by_v
