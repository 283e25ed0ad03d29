"""Fitting a GP: the maximum a posteriori (MAP) hyperparameters, given the data and a prior."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import blas, lapack

from upswing.gp.embedding import Embedding
from upswing.gp.input_warping import stretched
from upswing.gp.kernel import Kernel, KernelDraws
from upswing.gp.matern import Matern
from upswing.gp.model import GaussianProcess, Trend
from upswing.gp.noise import known_noise
from upswing.gp.priors import Hyperparameters, Prior
from upswing.gp.warping import Warp
from upswing.numerics import Array, Mask, lbfgs, linalg

_MAX_EVALUATIONS = 50
_TOLERANCE = 0.1
"""A gain in log density that is too small to matter."""
_FEWEST_REMEMBERED = 500
"""A fit to so many points is dear, and a suggestion and its prediction may ask for the same."""


class Data:
    """The training data of one GP.

    Args:
        x: The points. (n, d)
        y: Their finite values. (n,)
        categorical: Which coordinates hold whole-number codes. (d,)
        threshold: For a constraint, the value at which it is just met.
        standard_errors: The known noise of each value, in the units of y, or zero. The fit learns
            any further noise that all share. (n,)
        spans: The length that each lengthscale is a multiple of; 1 by default. (d,)
        embedding: Positions for the codes of some categorical coordinates.
        mean_rank: The prior mean is the value this share of the way up.
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        categorical: Mask | None = None,
        threshold: float | None = None,
        standard_errors: Array | None = None,
        spans: Array | None = None,
        embedding: Embedding | None = None,
        mean_rank: float = 0.3,
    ) -> None:
        self.x = np.ascontiguousarray(x, float)
        self.y = np.array(y, float)
        if self.x.ndim != 2 or self.y.shape != self.x.shape[:1] or not self.x.size:
            raise ValueError(f"x must be (n, d) and y (n,), not {self.x.shape} and {self.y.shape}.")
        if not (np.isfinite(self.x).all() and np.isfinite(self.y).all()):
            raise ValueError("x and y must be finite.")
        errors = None if standard_errors is None else np.array(standard_errors, float)
        if errors is not None and not (errors.shape == self.y.shape and (errors >= 0).all()):
            raise ValueError("standard_errors must be one number from 0 up for each value.")
        self.standard_errors = errors
        self.embedding = embedding
        self._embedded = self.x if embedding is None else embedding(self.x)
        self.columns = self._embedded.T.copy()
        self.spans = np.ones(self.x.shape[1]) if spans is None else spans
        self.categorical = np.zeros(self.x.shape[1], bool) if categorical is None else categorical
        self._numeric = np.logical_not(self.categorical)
        if embedding is not None and self._numeric[embedding.axes].any():
            raise ValueError("Only a categorical coordinate can have positions.")
        self.warp = Warp.around(self.y.max() if threshold is None else threshold, self.y)
        rank = int((len(self.y) - 1) * mean_rank * (1 + self.categorical.mean()))
        self.prior_mean_row = int(np.argpartition(self.y, rank)[rank])
        """The observation whose value serves as the prior mean.

        A search gathers good values, so their average flatters the far corners that it has not
        seen. Choices have no corners, so with only those its rank is doubled.
        """

    def surrogate(self, hyperparameters: Hyperparameters, *more: Hyperparameters) -> "Surrogate":
        """The posterior under these hyperparameters. Several become the draws of one process."""
        if not more:
            kernel = self._kernel(hyperparameters, hyperparameters.stretches * self._numeric)
            return self.posterior(kernel, hyperparameters.noise, hyperparameters.offset)
        draws = [hyperparameters, *more]
        kernels = KernelDraws([self._kernel(each) for each in draws])
        offset = np.exp(np.mean([each.log_offset for each in draws]))
        return self.posterior(kernels, np.array([[each.noise] for each in draws]), offset)

    def posterior(
        self,
        kernel: Kernel,
        noise: float | Array,
        offset: float,
        prior_mean: Array | None = None,
        trend: Trend | None = None,
    ) -> "Surrogate":
        """The posterior under any kernel, with this noise variance and this offset of the warp."""
        warp, targets = self.warp.standardising(self.y, offset)
        if self.standard_errors is not None:
            noise = noise + known_noise(warp, self.y, self.standard_errors)[0]
        mean = targets[self.prior_mean_row] if prior_mean is None else prior_mean
        return Surrogate(GaussianProcess.given(self.x, targets, kernel, noise, mean, trend), warp)

    def evidence(
        self, hyperparameters: Hyperparameters, warping: bool = True
    ) -> tuple[float, Array]:
        """The log marginal likelihood of the raw values, up to a constant, and its gradient.

        With ``alpha = K^-1 r``, the slope in a kernel parameter is
        ``sum((alpha alpha' - K^-1) * dK) / 2``. Without ``warping``, no input is warped.
        """
        whole = self._kernel(hyperparameters)
        noise = hyperparameters.noise
        kernel = whole if self.embedding is None else whole.plain
        x = self._embedded
        columns = self.columns
        by_stretches = np.zeros(self.x.shape[1])
        if warping:
            warped, _, by_stretch = stretched(self.x, hyperparameters.stretches * self._numeric)
            x = whole.embedded(warped)
            columns = x.T.copy()
        targets, slopes, jacobian, by_offset = self.warp.with_slopes(self.y, hyperparameters.offset)
        residuals = targets - targets[self.prior_mean_row]
        covariance, slope, smooth_part = kernel.for_fitting(x, columns)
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
        by_lengthscales = -kernel.lengthscale_gradient(x, columns, slope)
        if self.embedding is not None:
            shares = self.embedding.shifted_shares(hyperparameters.stretches)
            by_lengthscales, by_stretches = self.embedding.pullback(shares, by_lengthscales)
        if warping:
            by_stretches -= (whole.symmetric_input_gradient(warped, slope) * by_stretch).sum(axis=0)
        by_odds = kernel.roughness * (1 - kernel.roughness) * np.vdot(excess, smooth_part)
        by_noise = -0.5 * noise * excess.trace()
        # Scaling signal and noise together only rescales K, so the two slopes have a simple sum.
        by_variance = 0.5 * (misfit - len(targets)) - by_noise
        by_offset -= alpha @ (slopes - slopes[self.prior_mean_row])
        if self.standard_errors is not None:
            by_variance += 0.5 * excess.diagonal() @ known
            by_offset -= 0.5 * excess.diagonal() @ known_slopes
        gradient = Hyperparameters(
            by_lengthscales, by_stretches, by_odds, by_variance, by_noise, by_offset
        )
        return float(value), gradient.vector()

    def _kernel(self, fit: Hyperparameters, stretches: Array | None = None) -> Matern:
        stretches = stretches if stretches is not None and stretches.any() else None
        shares = None if self.embedding is None else self.embedding.shifted_shares(fit.stretches)
        terms = fit.lengthscales * self.spans, fit.variance, self.categorical, fit.roughness
        return Matern(*terms, stretches, self.embedding, shares)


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
    prior = prior or Prior.default(data.x, data.categorical, embedding=data.embedding)
    if len(data.y) >= _FEWEST_REMEMBERED and type(prior) is Prior:
        return _remembered(pickle.dumps((data, prior, starts)))
    return _climb(data, prior, starts)


@lru_cache(maxsize=8)
def _remembered(arguments: bytes) -> Hyperparameters:
    return _climb(*pickle.loads(arguments))


def _climb(data: Data, prior: Prior, starts: Sequence[Hyperparameters]) -> Hyperparameters:
    if data.y.min() == data.y.max():
        return Hyperparameters.from_vector(np.clip(prior.centre, *prior.bounds.T))

    is_free = prior.bounds[:, 0] < prior.bounds[:, 1]
    may_stretch = Hyperparameters.from_vector(is_free.astype(float)).stretches
    warping = bool(np.where(data.categorical, 0, may_stretch).any())

    def posterior(logs: Array) -> tuple[float, Array]:
        likelihood = data.evidence(Hyperparameters.from_vector(logs), warping)
        log_prior = prior.log_density(logs)
        return likelihood[0] + log_prior[0], likelihood[1] + log_prior[1]

    def posteriors(rows: Array) -> tuple[Array, Array]:
        values, gradients = zip(*map(posterior, rows), strict=True)
        return np.array(values), np.array(gradients)

    bounds = prior.bounds.T.copy()
    scales = np.where(is_free, 5 * np.sqrt(prior.width), 0.0)
    points = np.clip([start.vector() for start in starts or [prior.noisy_guess]], *bounds)
    ends, values = lbfgs.ascend(posteriors, points, bounds, scales, _TOLERANCE, _MAX_EVALUATIONS)
    return Hyperparameters.from_vector(ends[np.argmax(values)])
