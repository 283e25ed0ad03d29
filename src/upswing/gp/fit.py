"""Fitting a GP: the most probable hyperparameters, given the data and the priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from upswing.gp.kernel import Matern52
from upswing.gp.model import GaussianProcess
from upswing.gp.outputs import Warp
from upswing.numerics import Array, Mask, linalg

_MAX_EVALUATIONS = 50
ANY_NOISE = (1e-8, 1.0)
"""Bounds on the noise, as a share of the variance of the warped values."""
NO_NOISE = (1e-8, 1e-8)


@dataclass(frozen=True)
class Hyperparameters:
    """The logs of the d lengthscales, the signal variance, the noise and the warp's offset."""

    logs: Array

    @property
    def lengthscales(self) -> Array:
        return np.exp(self.logs[:-3])

    @property
    def variance(self) -> float:
        return math.exp(self.logs[-3])

    @property
    def noise(self) -> float:
        return math.exp(self.logs[-2])

    @property
    def offset(self) -> float:
        return math.exp(self.logs[-1])

    def kernel(self, categorical: Mask) -> Matern52:
        return Matern52(self.lengthscales, self.variance, categorical)

    def posterior(self, x: Array, y: Array, categorical: Mask) -> GaussianProcess:
        """The model of the warped values."""
        targets = Warp.of(y).targets(self.offset)
        kernel = self.kernel(categorical)
        return GaussianProcess.given(x, targets, kernel, self.noise, targets[_pessimist(y)])


@dataclass(frozen=True)
class Prior:
    """Normal beliefs about `Hyperparameters.logs`, within bounds.

    The lengthscales also share one unknown factor, so what the data say about some of them moves
    the others too.
    """

    centre: Array
    width: Array
    bounds: Array
    shared_width: float

    @classmethod
    def default(cls, x: Array, categorical: Mask, noise: tuple[float, float] = ANY_NOISE) -> Self:
        """Distances in the unit cube grow as sqrt(d), and so do the expected lengthscales."""
        root_d = math.sqrt(int(np.count_nonzero(np.ptp(x, axis=0))) or 1)
        # The median, the standard deviation of the log, and the bounds.
        rows = [((0.5 if choice else 0.25) * root_d, 0.6, 0.005, 100.0) for choice in categorical]
        rows.append((1.0, 1.0, 0.01, 1e3))
        rows.append((1e-5, 4.0, *noise))
        rows.append((1.0, 1.5, 0.01, 1e3))
        table = np.array(rows)
        return cls(np.log(table[:, 0]), table[:, 1], np.log(table[:, 2:]), shared_width=1.0)

    @property
    def noisy_guess(self) -> Hyperparameters:
        """Where a fit starts afresh. From little noise, it would miss noise that is there."""
        logs = self.centre.copy()
        logs[-2] = math.log(0.1)
        return Hyperparameters(logs)

    def log_density(self, logs: Array) -> tuple[float, Array]:
        """Up to a constant, with its gradient."""
        pull = (logs - self.centre) / self.width**2
        precisions = self.width[:-3] ** -2
        # Sherman-Morrison, for the covariance diag(width^2) + shared_width^2.
        pull[:-3] -= precisions * pull[:-3].sum() / (self.shared_width**-2 + precisions.sum())
        return -0.5 * float((logs - self.centre) @ pull), -pull


class Evidence:
    """The log marginal likelihood of the raw values y (n,) at x (n, d), up to a constant."""

    def __init__(self, x: Array, y: Array, categorical: Mask) -> None:
        self._rows = np.ascontiguousarray(x, float)
        self._columns = np.ascontiguousarray(x.T, float)
        self._categorical = categorical
        self._warp = Warp.of(y)
        self._pessimist = _pessimist(y)

    def __call__(self, hyperparameters: Hyperparameters) -> tuple[float, Array]:
        """Its value, and its gradient in the logs.

        With ``alpha = K^-1 r``, the slope in a kernel parameter is
        ``sum((alpha alpha' - K^-1) * dK) / 2`` (Rasmussen and Williams 2006, section 5.4).
        """
        kernel, noise = hyperparameters.kernel(self._categorical), hyperparameters.noise
        targets, slopes, jacobian, jacobian_slope = self._warp.with_slopes(hyperparameters.offset)
        residuals = targets - targets[self._pessimist]
        covariance, slope = kernel.with_slope(self._rows, self._columns, upper=True)
        covariance.flat[:: len(targets) + 1] += noise
        factor = linalg.cholesky(covariance, kernel.variance)
        alpha = lapack.dpotrs(factor, residuals, lower=True)[0]
        misfit = residuals @ alpha
        value = jacobian - 0.5 * misfit - np.log(factor.diagonal()).sum()

        precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        excess = blas.dsyr(-1.0, alpha, lower=True, a=precision, overwrite_a=True).T
        slope *= excess
        gradient = np.empty_like(hyperparameters.logs)
        gradient[:-3] = -kernel.lengthscale_gradient(self._rows, self._columns, slope)
        gradient[-2] = -0.5 * noise * excess.trace()
        # Scaling signal and noise together only rescales K, so the two slopes have a simple sum.
        gradient[-3] = 0.5 * (misfit - len(targets)) - gradient[-2]
        gradient[-1] = jacobian_slope - alpha @ (slopes - slopes[self._pessimist])
        return float(value), gradient


def fit(
    x: Array,
    y: Array,
    categorical: Mask,
    prior: Prior | None = None,
    starts: Sequence[Hyperparameters] = (),
) -> Hyperparameters:
    """The most probable hyperparameters for finite values y (n,), not all equal, at x (n, d).

    It climbs from each start, or from the prior's guess if there is none.
    """
    prior = prior or Prior.default(x, categorical)
    evidence = Evidence(x, y, categorical)

    def loss(logs: Array) -> tuple[float, Array]:
        likelihood, belief = evidence(Hyperparameters(logs)), prior.log_density(logs)
        return -likelihood[0] - belief[0], -likelihood[1] - belief[1]

    results = [
        minimize(
            loss,
            np.clip(start.logs, *prior.bounds.T),
            jac=True,
            method="L-BFGS-B",
            bounds=prior.bounds.tolist(),
            options={"maxfun": _MAX_EVALUATIONS, "ftol": 1e-6, "gtol": 0.1},
        )
        for start in starts or [prior.noisy_guess]
    ]
    return Hyperparameters(min(results, key=lambda result: result.fun).x)


def _pessimist(y: Array) -> int:
    """The observation whose value serves as the prior mean: the one a fifth of the way up.

    A search gathers good values, so their average flatters the places that it has not seen.
    """
    rank = (len(y) - 1) // 5
    return int(np.argpartition(y, rank)[rank])
