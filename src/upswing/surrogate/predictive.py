"""The posterior predictive distribution: what a new measurement would give, noise included."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from upswing import gp
from upswing.numerics import Array

_BLOCK = 2048
_ENOUGH_FOR_NOISE = 200
"""More rows than this show how much noise there is."""
_NOISES = np.logspace(-10, 1, 45)
"""As shares of the signal's variance."""
_USUAL_NOISE = 0.1
"""The noise's standard deviation has a half-normal prior, which fades beyond this share."""


class PredictiveInterval(NamedTuple):
    """The medians of new measurements, and an interval for each, in the user's units. All (m,)."""

    estimate: Array
    low: Array
    high: Array


def unfitted_noise(process: gp.GaussianProcess) -> float:
    """The expected variance of any noise beyond that which was fitted.

    A few rows with no replicates fit as well with noise as without, and the fit takes the least.
    This averages over the amounts of noise, by their evidence, each at its best overall scale.
    """
    if (count := len(process.targets)) > _ENOUGH_FOR_NOISE:
        return 0.0
    directions, roots, _ = np.linalg.svd(process.inverse_factor)
    squares = np.square(process.whitened_residuals @ directions)
    growths = 1 + np.outer(extra := _NOISES * process.kernel.variance, roots**2)
    scales = np.maximum((squares / growths).mean(axis=1), 1e-300)
    prior = 0.5 * np.log(_NOISES) - _NOISES / _USUAL_NOISE
    logs = prior - 0.5 * (np.log(growths).sum(axis=1) + count * np.log(scales))
    return float(special.softmax(logs) @ (scales * extra))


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
    def at(cls, model: gp.Surrogate, x: Array, extra_noise: float = 0.0) -> Self:
        """At the points x (m, d). ``extra_noise`` is a variance that the fit may have missed.

        Near an observation that counts twice: it is in the new value, and it was in the old.
        """
        process = model.process
        mean, sd = np.hstack([process.predict(x[k : k + _BLOCK]) for k in range(0, len(x), _BLOCK)])
        explained = 1 - sd**2 / process.kernel.variance
        return cls(model, mean, sd**2 + process.noise + 2 * extra_noise * explained**2)

    @classmethod
    def left_out(cls, model: gp.Surrogate) -> Self:
        """Leave-one-out: at each observed point, given only the observations at other points.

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
        warped = self.mean + scale * special.stdtrit(freedom, shares)
        ends, _, slope = self._tails
        inside = warped.clip(*ends)
        with np.errstate(over="ignore"):
            return self.model.warp.inverse(inside) + slope * (warped - inside)

    def chance_above(self, value: float) -> Array:
        """The chance (m,) of exceeding an unwarped value."""
        (freedom, scale), (_, values, slope) = self._student, self._tails
        inside = np.clip(value, *values)
        level = self.model.warp(inside) + (value - inside) / slope
        return np.asarray(special.stdtr(freedom, (self.mean - level) / scale), float)

    @property
    def _tails(self) -> tuple[Array, Array, float]:
        """Where the warp gives way to straight lines, as warped and as plain values; their slope.

        That is as far from its origin as any value has been. The data show nothing of the curve
        beyond, where it would grow exponentially. The lines have its mean slope.
        """
        warp, level = self.model.warp, self.model.level
        ends = level + np.abs(self.model.process.targets - level).max() * np.array([-1, 1])
        values = warp.inverse(ends)
        return ends, values, float(np.ptp(values) / np.ptp(ends)) if np.ptp(ends) else warp.unit

    @property
    def _student(self) -> tuple[float, Array]:
        dimensions, count = self.model.process.columns.shape
        freedom = max(count - dimensions - 5, count / 2)
        return freedom, np.sqrt(self.variance * count / freedom)
