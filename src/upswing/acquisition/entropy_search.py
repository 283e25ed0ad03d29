"""Entropy search: GIBBON (a bound on max-value entropy search) and joint entropy search."""

from dataclasses import dataclass

import numpy as np

from upswing.acquisition.analytic import Pointwise, ValueAndSlopes
from upswing.acquisition.base import Acquisition
from upswing.acquisition.composite import total
from upswing.gp import GaussianProcess
from upswing.numerics import Array
from upswing.numerics.normal import truncated_variance


def gibbon(model: GaussianProcess, maxima: Array, pending: Array | None = None) -> Acquisition:
    """GIBBON, a lower bound on max-value entropy search (Moss et al. 2021).

    It measures what a point tells about the maximum, given samples ``maxima`` (k,) of it. With
    pending points (p, d), the log determinant of the batch's correlations keeps the point away.
    """
    apart = model if pending is None else model.observing(pending)
    parts = [
        Pointwise(apart, _Entropy(model.noise)),
        Pointwise(model, _Entropy(model.noise, maxima)),
    ]
    return total(parts, [1, -1])


def jes(
    model: GaussianProcess, optima: Array, maxima: Array, exactness: float = 1e-4
) -> Acquisition:
    """Joint entropy search (Hvarfner, Hutter and Nardi 2022).

    It measures what a point tells about where the maximum is and how high, given samples ``optima``
    (k, d) and ``maxima`` (k,). Each sample is taken as observed with the variance ``exactness``.
    """
    parts = [Pointwise(model, _Entropy(model.noise))]
    for k in range(len(maxima)):
        informed = model.observing(optima[k : k + 1], maxima[k : k + 1], exactness)
        parts.append(Pointwise(informed, _Entropy(model.noise, maxima[k : k + 1])))
    return total(parts, [1.0] + [-1 / len(maxima)] * len(maxima))


@dataclass(frozen=True)
class _Entropy:
    """Half the log variance of an observation, averaged over any ceilings on the function."""

    noise: float | Array
    ceilings: Array | None = None
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        if self.ceilings is None:
            variance = self.noise + sd * sd
            return 0.5 * np.log(variance), np.zeros_like(mean), sd / variance
        z = (self.ceilings[:, None] - mean) / sd
        share, slope = truncated_variance(z)
        variance = self.noise + sd * sd * share
        parts = [np.log(variance), -sd * slope / variance, sd * (2 * share - z * slope) / variance]
        value, by_mean, by_sd = 0.5 * np.mean(parts, axis=1)
        return value, by_mean, by_sd
