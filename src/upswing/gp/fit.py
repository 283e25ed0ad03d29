"""Fitting a GP: the maximum a posteriori (MAP) hyperparameters, given the data and a prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from upswing.gp.model import GaussianProcess
from upswing.gp.noise import known_noise
from upswing.gp.priors import Hyperparameters, Prior
from upswing.gp.warping import Warp
from upswing.numerics import Array, Mask, lbfgs, linalg

_MAX_EVALUATIONS = 50
_TOLERANCE = 0.05
"""A gain in log density that is too small to matter."""


class Data:
    """The training data of one GP.

    Args:
        x: The points. (n, d)
        y: Their finite values. (n,)
        categorical: Which coordinates hold whole-number codes. (d,)
        threshold: For a constraint, the value at which it is just met.
        standard_errors: The known noise of each value, in the units of y, or zero. The fit learns
            any further noise that all share. (n,)
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        categorical: Mask | None = None,
        threshold: float | None = None,
        standard_errors: Array | None = None,
    ) -> None:
        self.x, self.y = np.ascontiguousarray(x, float), np.array(y, float)
        if self.x.ndim != 2 or self.y.shape != self.x.shape[:1] or not self.x.size:
            raise ValueError(f"x must be (n, d) and y (n,), not {self.x.shape} and {self.y.shape}.")
        if not (np.isfinite(self.x).all() and np.isfinite(self.y).all()):
            raise ValueError("x and y must be finite.")
        self.standard_errors = standard_errors
        if standard_errors is not None and not (
            standard_errors.shape == self.y.shape and (standard_errors >= 0).all()
        ):
            raise ValueError("standard_errors must be one number from 0 up for each value.")
        self.columns = self.x.T.copy()
        self.categorical = np.zeros(self.x.shape[1], bool) if categorical is None else categorical
        self.warp = Warp.around(self.y.max() if threshold is None else threshold, self.y)
        rank = int((len(self.y) - 1) * (0.2 + 0.3 * self.categorical.sum() / self.x.shape[1]))
        self.pessimist = int(np.argpartition(self.y, rank)[rank])
        """The observation whose value serves as the prior mean: the one a fifth of the way up.

        A search gathers good values, so their average flatters the far corners that it has not
        seen. Choices have no corners, so with only those it is the median.
        """

    def surrogate(self, hyperparameters: Hyperparameters) -> "Surrogate":
        """The posterior under these hyperparameters."""
        warp, targets = self.warp.standardising(self.y, hyperparameters.offset)
        kernel = hyperparameters.kernel(self.categorical)
        noise: float | Array = hyperparameters.noise
        if self.standard_errors is not None:
            noise += known_noise(warp, self.y, self.standard_errors)[0]
        process = GaussianProcess.given(self.x, targets, kernel, noise, targets[self.pessimist])
        return Surrogate(process, warp)

    def evidence(self, hyperparameters: Hyperparameters) -> tuple[float, Array]:
        """The log marginal likelihood of the raw values, up to a constant, and its gradient.

        With ``alpha = K^-1 r``, the slope in a kernel parameter is
        ``sum((alpha alpha' - K^-1) * dK) / 2``.
        """
        kernel, noise = hyperparameters.kernel(self.categorical), hyperparameters.noise
        targets, slopes, jacobian, by_offset = self.warp.with_slopes(self.y, hyperparameters.offset)
        residuals = targets - targets[self.pessimist]
        covariance, slope, smooth_part = kernel.for_fitting(self.x, self.columns)
        covariance.flat[:: len(targets) + 1] += noise
        if self.standard_errors is not None:
            warp = self.warp.standardising(self.y, hyperparameters.offset)[0]
            known, known_slopes = known_noise(warp, self.y, self.standard_errors)
            covariance.flat[:: len(targets) + 1] += known
        factor = linalg.cholesky(covariance, kernel.variance)
        alpha = lapack.dpotrs(factor, residuals, lower=True)[0]
        misfit = residuals @ alpha
        value = jacobian - 0.5 * misfit - np.log(factor.diagonal()).sum()

        precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        excess = blas.dsyr(-1.0, alpha, lower=True, a=precision, overwrite_a=True).T
        slope *= excess
        by_lengthscales = -kernel.lengthscale_gradient(self.x, self.columns, slope)
        by_odds = kernel.roughness * (1 - kernel.roughness) * np.vdot(excess, smooth_part)
        by_noise = -0.5 * noise * excess.trace()
        # Scaling signal and noise together only rescales K, so the two slopes have a simple sum.
        by_variance = 0.5 * (misfit - len(targets)) - by_noise
        by_offset -= alpha @ (slopes - slopes[self.pessimist])
        if self.standard_errors is not None:
            by_variance += 0.5 * excess.diagonal() @ known
            by_offset -= 0.5 * excess.diagonal() @ known_slopes
        gradient = Hyperparameters(by_lengthscales, by_odds, by_variance, by_noise, by_offset)
        return float(value), gradient.vector()


@dataclass(frozen=True)
class Surrogate:
    """A model of warped values, with the warp that leads to them and back."""

    process: GaussianProcess
    warp: Warp

    @property
    def level(self) -> float:
        """A constraint's threshold, in the units of the process."""
        return float(self.warp(np.array(self.warp.origin)))


def fit(
    data: Data, prior: Prior | None = None, starts: Sequence[Hyperparameters] = ()
) -> Hyperparameters:
    """The most probable hyperparameters, climbing from each start or from the prior's guess."""
    prior = prior or Prior.default(data.x, data.categorical)
    if data.y.min() == data.y.max():
        return Hyperparameters.from_vector(np.clip(prior.centre, *prior.bounds.T))

    def posterior(logs: Array) -> tuple[float, Array]:
        likelihood, log_prior = (
            data.evidence(Hyperparameters.from_vector(logs)),
            prior.log_density(logs),
        )
        return likelihood[0] + log_prior[0], likelihood[1] + log_prior[1]

    def posteriors(rows: Array) -> tuple[Array, Array]:
        values, gradients = zip(*map(posterior, rows), strict=True)
        return np.array(values), np.array(gradients)

    bounds, scales = prior.bounds.T.copy(), 5 * np.sqrt(prior.width)
    points = np.clip([start.vector() for start in starts or [prior.noisy_guess]], *bounds)
    ends, values = lbfgs.ascend(posteriors, points, bounds, scales, _TOLERANCE, _MAX_EVALUATIONS)
    return Hyperparameters.from_vector(ends[np.argmax(values)])
