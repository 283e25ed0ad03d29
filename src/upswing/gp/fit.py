"""Fitting a GP: the most probable hyperparameters, given the data and a prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from upswing.gp.model import GaussianProcess
from upswing.gp.outputs import Warp
from upswing.gp.priors import (
    LENGTHSCALES,
    NOISE,
    OFFSET,
    ROUGHNESS,
    VARIANCE,
    Hyperparameters,
    Prior,
)
from upswing.numerics import Array, Mask, lbfgs, linalg

_MAX_EVALUATIONS = 50
_TOLERANCE = 0.05
"""A gain in log density that is too small to matter."""


class Data:
    """Finite values y (n,) at the points x (n, d). For a constraint, also its ``threshold``."""

    def __init__(
        self, x: Array, y: Array, categorical: Mask | None = None, threshold: float | None = None
    ) -> None:
        self.x, self.y = np.ascontiguousarray(x, float), np.array(y, float)
        if self.x.ndim != 2 or self.y.shape != self.x.shape[:1] or not self.x.size:
            raise ValueError(f"x must be (n, d) and y (n,), not {self.x.shape} and {self.y.shape}.")
        if not (np.isfinite(self.x).all() and np.isfinite(self.y).all()):
            raise ValueError("x and y must be finite.")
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
        noise, mean = hyperparameters.noise, targets[self.pessimist]
        process = GaussianProcess.given(self.x, targets, kernel, noise, mean)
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
        factor = linalg.cholesky(covariance, kernel.variance)
        alpha = lapack.dpotrs(factor, residuals, lower=True)[0]
        misfit = residuals @ alpha
        value = jacobian - 0.5 * misfit - np.log(factor.diagonal()).sum()

        precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        excess = blas.dsyr(-1.0, alpha, lower=True, a=precision, overwrite_a=True).T
        slope *= excess
        gradient = np.empty_like(hyperparameters.logs)
        gradient[LENGTHSCALES] = -kernel.lengthscale_gradient(self.x, self.columns, slope)
        by_odds = kernel.roughness * (1 - kernel.roughness)
        gradient[ROUGHNESS] = by_odds * np.vdot(excess, smooth_part)
        gradient[NOISE] = -0.5 * noise * excess.trace()
        # Scaling signal and noise together only rescales K, so the two slopes have a simple sum.
        gradient[VARIANCE] = 0.5 * (misfit - len(targets)) - gradient[NOISE]
        gradient[OFFSET] = by_offset - alpha @ (slopes - slopes[self.pessimist])
        return float(value), gradient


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
        return Hyperparameters(np.clip(prior.centre, *prior.bounds.T))

    def posterior(logs: Array) -> tuple[float, Array]:
        likelihood, belief = data.evidence(Hyperparameters(logs)), prior.log_density(logs)
        return likelihood[0] + belief[0], likelihood[1] + belief[1]

    def posteriors(rows: Array) -> tuple[Array, Array]:
        values, gradients = zip(*map(posterior, rows), strict=True)
        return np.array(values), np.array(gradients)

    bounds, scales = prior.bounds.T.copy(), 5 * np.sqrt(prior.width)
    points = np.clip([start.logs for start in starts or [prior.noisy_guess]], *bounds)
    ends, values = lbfgs.ascend(posteriors, points, bounds, scales, _TOLERANCE, _MAX_EVALUATIONS)
    return Hyperparameters(ends[np.argmax(values)])
