"""The posterior predictive distribution: what a new measurement would give, noise included."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from upswing import gp
from upswing.numerics import Array

_BLOCK = 2048


class PredictiveInterval(NamedTuple):
    """The medians of new measurements, and an interval for each, in the user's units. All (m,)."""

    estimate: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Predictive:
    """New warped values at m points, as Student distributions.

    The hyperparameters were fitted to the same data, which makes a plain normal too sure of itself.
    As in regression, each costs a degree of freedom.
    """

    model: gp.Surrogate
    mean: Array
    variance: Array

    @classmethod
    def at(cls, model: gp.Surrogate, x: Array) -> Self:
        process = model.process
        mean, sd = np.hstack([process.predict(x[k : k + _BLOCK]) for k in range(0, len(x), _BLOCK)])
        return cls(model, mean, sd**2 + process.noise)

    @classmethod
    def left_out(cls, model: gp.Surrogate) -> Self:
        """At each observed point, given only the observations at other points.

        For a group g of replicates, the residuals are ``(K^-1)_gg^-1 (K^-1 y)_g``.
        """
        process = model.process
        alpha, (mean, variance) = process.alpha, np.empty((2, len(process.targets)))
        groups = np.unique(process.columns.T, axis=0, return_inverse=True)[1].ravel()
        for group in range(groups.max() + 1):
            part = process.inverse_factor[:, rows := groups == group]
            covariance = np.linalg.inv(part.T @ part)
            mean[rows] = process.targets[rows] - covariance @ alpha[rows]
            variance[rows] = covariance.diagonal()
        return cls(model, mean, variance)

    def quantiles(self, shares: Array) -> Array:
        """The unwarped values (k, m) that have these shares (k, m) of the distribution below."""
        freedom, scale = self._student
        with np.errstate(over="ignore"):
            return self.model.warp.inverse(self.mean + scale * special.stdtrit(freedom, shares))

    def chance_above(self, value: float) -> Array:
        """The chance (m,) of exceeding an unwarped value."""
        (freedom, scale), level = self._student, self.model.warp(np.array(value))
        return np.asarray(special.stdtr(freedom, (self.mean - level) / scale), float)

    @property
    def _student(self) -> tuple[float, Array]:
        dimensions, count = self.model.process.columns.shape
        freedom = max(count - dimensions - 5, count / 2)
        return freedom, np.sqrt(self.variance * count / freedom)
