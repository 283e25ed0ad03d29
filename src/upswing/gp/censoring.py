"""Censored observations: values that are only known to lie above or below a bound."""

from dataclasses import replace

import numpy as np

from upswing.gp.model import GaussianProcess
from upswing.numerics import Array
from upswing.numerics.normal import log_cdf, truncated_variance

_ROUNDS = 8
_DAMPING = 0.6
"""All bounds are updated at once, so those that lie close together would overshoot without it."""
_LEAST_SHRINKAGE = 1e-4
"""A bound that the other observations all but prove still takes this share off the variance."""


def censored(process: GaussianProcess, x: Array, bounds: Array, levels: Array) -> GaussianProcess:
    """The posterior in which some observations are bounds, by expectation propagation.

    The other observations predict a normal distribution for each censored one, which its bound
    cuts off. It is replaced by the noisy observation that leads to the same mean and variance as
    that cut (Rasmussen and Williams 2006, section 3.6). The hyperparameters stay as they are.

    Args:
        process: The posterior that has a guess in place of each censored value.
        x: Its observed points. (n, d)
        bounds: 1 where the value is at least its level, -1 where it is at most that, else 0. (n,)
        levels: Those levels, in the units of the process. (n,)
    """
    rows = np.flatnonzero(bounds)
    signs = bounds[rows]
    edges = levels[rows]
    targets = process.targets.copy()
    extra_noises = np.zeros_like(targets)
    extra_noises[..., rows] = process.kernel.variance

    def posterior() -> GaussianProcess:
        noises = process.noises + extra_noises
        return process.given(x, targets, process.kernel, noises, process.prior_mean, process.trend)

    for _ in range(_ROUNDS):
        current = posterior()
        precisions = np.square(current.inverse_factor[..., rows]).sum(axis=-2)
        mean = targets[..., rows] - current.alpha[..., rows] / precisions
        variance = np.maximum(1 / precisions - extra_noises[..., rows], 1e-10)
        z = signs * (mean - edges) / np.sqrt(variance)
        shrinkage = np.clip(1 - truncated_variance(z)[0], _LEAST_SHRINKAGE, 1 - _LEAST_SHRINKAGE)
        wanted_target = mean + signs * np.sqrt(variance) * log_cdf(z)[1] / shrinkage
        new = _DAMPING * shrinkage / (variance * (1 - shrinkage))
        old = (1 - _DAMPING) / extra_noises[..., rows]
        targets[..., rows] = (new * wanted_target + old * targets[..., rows]) / (new + old)
        extra_noises[..., rows] = 1 / (new + old)
    return replace(posterior(), noise=process.noise)
