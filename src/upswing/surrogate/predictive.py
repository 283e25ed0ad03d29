"""The posterior predictive distribution: what a new measurement would give, noise included."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from upswing.numerics import Array
from upswing.surrogate.extrapolation import Doubt
from upswing.surrogate.metric_model import MetricModel

_BLOCK = 512
"""Points predicted at once, which bounds the memory."""
_BISECTIONS = 24


class PredictiveInterval(NamedTuple):
    """The medians of new measurements, and an interval for each, in the user's units. All (m,)."""

    estimate: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Predictive:
    """New measurements of one metric at m points.

    Their levels are a mixture of normals, one for each draw of the hyperparameters. With some
    ``risk``, a measurement is an outlier instead, and is like one of the ``poor`` values.
    """

    model: MetricModel
    mean: Array
    """(..., m)"""
    sd: Array
    """(..., m)"""
    risk: Array | float = 0.0
    poor: Array = field(default_factory=lambda: np.empty(0))
    ignorance: Array | float = 0.0
    """See `Doubt`. It draws the chance of meeting a limit towards a half, however far that is."""

    @classmethod
    def at(cls, model: MetricModel, x: Array, doubt: Doubt | None = None) -> Self:
        """At the points x (m, d)."""
        variance, ignorance = doubt or Doubt()
        process = model.process
        blocks = [process.predict(x[k : k + _BLOCK]) for k in range(0, len(x), _BLOCK)]
        mean, sd = np.concatenate(blocks, axis=-1)
        return cls(model, mean, np.sqrt(sd**2 + process.noise + variance), ignorance=ignorance)

    @classmethod
    def left_out(cls, model: MetricModel) -> Self:
        """Leave-one-out: at each observed point, given only the observations at other points.

        For a group g of replicates, the residuals are ``(K^-1)_gg^-1 (K^-1 y)_g``.
        """
        process = model.process
        mean, variance = np.empty((2, *process.targets.shape))
        groups = np.unique(model.observed.x, axis=0, return_inverse=True)[1].ravel()
        for group in range(groups.max() + 1):
            rows = groups == group
            part = process.inverse_factor[..., rows]
            covariance = np.linalg.inv(part.mT @ part)
            residuals = np.vecdot(covariance, process.alpha[..., None, rows])
            mean[..., rows] = process.targets[..., rows] - residuals
            variance[..., rows] = covariance.diagonal(axis1=-2, axis2=-1)
        return cls(model, mean, np.sqrt(variance))

    def interval(self, level: float = 0.95) -> PredictiveInterval:
        """The median, and the central interval that holds this share. They keep to the range."""
        shares = np.array([[0.5], [0.5 - level / 2], [0.5 + level / 2]])
        risk = np.clip(self.risk, 1e-9, 1 - 1e-9)
        values = self.model.values(self._quantiles((shares - risk) / (1 - risk)))
        metric = self.model.metric
        if len(self.poor):
            scores = np.quantile(metric.score(self.poor), np.minimum(shares / risk, 1))
            values = np.where(shares < risk, metric.value(scores), values)
        values = values.clip(*metric.range)
        return PredictiveInterval(values[0], values.min(axis=0), values.max(axis=0))

    def chance_within(self, low: float, high: float) -> Array:
        """The chance (m,) of a value between two limits."""
        lower, upper = np.sort(self.model.straight_levels(self.model.edges(low, high)))
        chance = self._share_below(upper) - self._share_below(lower)
        if len(self.poor):
            chance += self.risk * (np.mean((low <= self.poor) & (self.poor <= high)) - chance)
        return chance + self.ignorance * (0.5 - chance)

    def _share_below(self, levels: Array) -> Array:
        """The normals' share below levels that are (k, 1, m), or one number."""
        shares = special.ndtr((levels - np.atleast_2d(self.mean)) / self.sd)
        return np.asarray(shares.mean(axis=-2))

    def _quantiles(self, shares: Array) -> Array:
        """The levels (k, m) with these shares of the normals below them, found by bisection."""
        z = special.ndtri(shares.clip(1e-9, 1 - 1e-9))
        of_each = self.mean + self.sd * z[:, None]
        low = of_each.min(axis=1)
        high = of_each.max(axis=1)
        for _ in range(_BISECTIONS if self.mean.ndim > 1 else 0):
            middle = (low + high) / 2
            is_low = self._share_below(middle[:, None]) < shares
            low = np.where(is_low, middle, low)
            high = np.where(is_low, high, middle)
        return (low + high) / 2
