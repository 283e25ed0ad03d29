"""Transfer learning: a GP whose prior mean is a weighted sum of other models' posterior means.

That is the mean of ScaML-GP (Tighineanu et al. 2024). The weights are never negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from upswing.gp.model import GaussianProcess, Trend
from upswing.numerics import Array

_MOST_TERMS = 8
"""Each term costs time at every point. Past this many, only the heaviest stay."""
_DRAWS = 1024
_PRIOR_PROBABILITY = 0.6
"""The prior probability that there is any trend."""
_LEAST_PROBABILITY, _BY_COUNT = 0.75, 20
"""The posterior probability that a trend needs rises to this by so many observations."""


@dataclass(frozen=True)
class WeightedSum:
    """A `Trend` made of others, each of which has a spread of about 1. None stands for zero."""

    terms: Sequence[Trend | None]
    weights: Array
    probability: float
    """The probability that the terms say anything of the function."""

    @property
    def shares(self) -> Array:
        """Each term's part of that probability."""
        return np.asarray(self.probability * self.weights / self.weights.sum())

    def value(self, x: Array) -> Array:
        return sum((w * term.value(x) for w, term in self._used), np.zeros(len(x)))

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        value, gradient = np.zeros(len(x)), np.zeros_like(x)
        for weight, term in self._used:
            own, slopes = term.value_and_grad(x)
            value += weight * own
            gradient += weight * slopes
        return value, gradient

    @property
    def _used(self) -> list[tuple[float, Trend]]:
        pairs = zip(self.weights.tolist(), self.terms, strict=True)
        return [(weight, term) for weight, term in pairs if weight and term]


def with_trend(
    process: GaussianProcess, x: Array, terms: Sequence[Trend | None]
) -> GaussianProcess:
    """The posterior of the same observations, at x, with a `WeightedSum` of these as its trend.

    What the trend explains is taken off the variance of the kernel and of the noise, so the factor
    of K needs only scaling. If the observations speak against any trend, nothing changes.
    """
    basis = np.array([term.value(x) if term else np.zeros(len(x)) for term in terms]).T
    weights, unexplained, probability = _posterior(process, basis)
    if probability < _LEAST_PROBABILITY * min(len(x) / _BY_COUNT, 1):
        return process
    total, order = weights.sum(), np.argsort(-weights, kind="stable")
    weights[order[_MOST_TERMS:]] = 0
    weights *= total / weights.sum()
    residuals = process.targets - basis @ weights
    # The constant keeps the rank that it had among the observations.
    rank = min(int(np.count_nonzero(process.targets < process.prior_mean)), len(x) - 1)
    prior_mean = float(np.sort(residuals)[rank])
    inverse_factor = process.inverse_factor / unexplained**0.5
    return replace(
        process,
        kernel=replace(process.kernel, variance=process.kernel.variance * unexplained),
        noise=process.noise * unexplained,
        noises=process.noises * unexplained,
        prior_mean=prior_mean,
        inverse_factor=inverse_factor,
        whitened_residuals=inverse_factor @ (residuals - prior_mean),
        trend=WeightedSum(terms, weights, probability),
    )


def _posterior(process: GaussianProcess, basis: Array) -> tuple[Array, float, float]:
    """The expected weights, the share of the variance left, and the probability of a trend.

    The model is ``u y = constant + basis v + g``, where g is the GP, and the weights are ``v / u``.
    The constant and ``log u`` have flat priors, so y's offset and scale play no part. v is summed
    over draws from its prior, and u by Laplace's method.
    """
    count = len(basis)
    columns = process.inverse_factor @ np.column_stack([basis, process.targets, np.ones(count)])
    columns, ones = columns[:, :-1], columns[:, -1]
    columns = columns - np.outer(ones, ones @ columns) / (ones @ ones)
    products, (draws, log_prior) = columns.T @ columns, _prior_draws(basis.shape[1])
    # Two terms could cancel, so one that runs against y by itself is ruled out.
    draws = draws * ((process.targets - process.targets.mean()) @ basis > 0)
    log_prior = np.where(draws.any(axis=1) | (np.arange(len(draws)) == 0), log_prior, -np.inf)
    # The log likelihood is ``m log u - (a u^2 - 2 b u + c) / 2``.
    m, a = max(count - 1, 1), max(products[-1, -1], 1e-12)
    b, c = draws @ products[-1, :-1], np.vecdot(draws @ products[:-1, :-1], draws)
    u = (b + np.sqrt(b * b + 4 * a * m)) / (2 * a)
    evidence = m * np.log(u) - (a * u * u - 2 * b * u + c + np.log(m + a * u * u)) / 2
    chances = special.softmax(log_prior + evidence)
    unexplained = min(float(chances @ (u[0] / u) ** 2), 1.0)
    return chances @ (draws / u[:, None]), unexplained, float(chances[1:].sum())


@cache
def _prior_draws(terms: int) -> tuple[Array, Array]:
    """Draws of v, with the log of each one's prior mass. The first is no trend at all.

    In the others, a few terms share a spread of about twice the GP's.
    """
    rng = np.random.default_rng(0)
    draws = rng.dirichlet(np.full(terms, min(2 / terms, 1)), _DRAWS)
    draws *= rng.lognormal(np.log(2), 0.7, (_DRAWS, 1))
    masses = np.append(1 - _PRIOR_PROBABILITY, np.full(_DRAWS, _PRIOR_PROBABILITY / _DRAWS))
    return np.vstack([np.zeros(terms), draws]), np.log(masses)
