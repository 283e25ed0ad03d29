"""Fantasy models: a GP conditioned on sampled values at some anchor points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upswing.gp.model import GaussianProcess, Pullback
from upswing.numerics import Array, linalg

_JITTER = 1e-10
"""Of the signal variance. It keeps points that nearly coincide from making a factor singular."""


@dataclass(frozen=True)
class FantasyModel:
    """S copies of a GP, each conditioned on another joint sample (a fantasy) at the anchors.

    The anchors extend the model's factor once, which is qLogNEI's cached Cholesky factor. All
    fantasies then share one variance, and their means differ by ``v_anchors' base_samples``.
    If the GP holds several draws, the fantasies take them in turn, and S is a multiple of them.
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
        known = model.targets.shape[-1]
        process = model.observing(anchors, noise=_JITTER * model.kernel.variance)
        factor = linalg.inverse(process.inverse_factor[..., known:, known:])
        values = process.targets[..., known:, None] + factor @ _by_draw(normals.T, model)
        return cls(process, normals, _in_turn(values).T)

    def extended(self, anchor: Array, normals: Array) -> Self:
        """The same fantasies, continued to one more anchor (1, d) by standard normals (S, 1)."""
        means, sds = self.predict(anchor)
        process = self.process.observing(anchor, noise=_JITTER * self.process.kernel.variance)
        values = np.hstack([self.values, means.T + sds.T * normals])
        return type(self)(process, np.hstack([self.base_samples, normals]), values)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The means and the standard deviations, both (m, S), at the points x (m, d)."""
        v = self.process.whitened(x)
        return self._fantasised(v, *self.process.moments(x, v))

    def predict_with_pullback(self, x: Array) -> tuple[Array, Array, Pullback]:
        """Like `predict`, with the way back to gradients in x."""
        v, through_v = self.process.whitened_with_pullback(x)
        mean, sd, through_trend = self.process.moments_with_pullback(x, v)

        def pullback(by_means: Array, by_sds: Array) -> Array:
            by_means = _by_draw(by_means, self.process)
            by_sd = _by_draw(by_sds, self.process).sum(axis=-1)
            by_v = self._through_means(by_means) - (by_sd / sd)[..., None] * v
            return through_trend(by_means.sum(axis=-1), through_v(by_v))

        return *self._fantasised(v, mean, sd), pullback

    def sample(self, batch: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Joint samples (q, S) at a batch (q, d), given normals (S, q), and the way back to it."""
        process = self.process
        kernel = process.kernel
        v, through_v = process.whitened_with_pullback(batch)
        mean, _, through_trend = process.moments_with_pullback(batch, v)
        prior, through_prior = kernel.with_pullback(batch, kernel.columns(batch))
        covariance = prior - v @ v.mT
        linalg.diagonal(covariance)[:] += _JITTER * kernel.variance
        factor = linalg.cholesky(covariance, kernel.variance)
        own = _by_draw(normals.T, process)

        def pullback(by_samples: Array) -> Array:
            by_samples = _by_draw(by_samples, process)
            by_covariance = 2 * linalg.through_cholesky(factor, by_samples @ own.mT)
            by_v = self._through_means(by_samples) - by_covariance @ v
            gradient = through_v(by_v) + through_prior(by_covariance)
            return through_trend(by_samples.sum(axis=-1), gradient)

        return _in_turn(self._means(mean, v) + factor @ own), pullback

    @cached_property
    def _normals(self) -> Array:
        """The base samples of each draw. (..., b, S / draws)"""
        return np.ascontiguousarray(_by_draw(self.base_samples.T, self.process))

    def _fantasised(self, v: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
        means = self._means(mean, v)
        return _in_turn(means), _in_turn(sd[..., None].repeat(means.shape[-1], axis=-1))

    def _means(self, mean: Array, v: Array) -> Array:
        first = v.shape[-1] - self.base_samples.shape[1]
        return mean[..., None] + v[..., first:] @ self._normals

    def _through_means(self, by_means: Array) -> Array:
        by_v = by_means.sum(axis=-1, keepdims=True) * self.process.whitened_residuals[..., None, :]
        anchors = self.base_samples.shape[1]
        if anchors:
            by_v[..., -anchors:] += by_means @ self._normals.mT
        return by_v


def _by_draw(values: Array, process: GaussianProcess) -> Array:
    """Values (m, S) dealt out to the draws of a process. (..., m, S / draws)"""
    if process.targets.ndim == 1:
        return values
    turns = values.shape[1] // process.draws
    return values.reshape(len(values), turns, process.draws).transpose(2, 0, 1)


def _in_turn(values: Array) -> Array:
    """The inverse of `_by_draw`."""
    return values if values.ndim == 2 else values.transpose(1, 2, 0).reshape(values.shape[1], -1)
