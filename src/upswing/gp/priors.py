"""A GP's hyperparameters, and what is believed of them before any data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upswing.gp.kernel import Matern
from upswing.numerics import Array, Mask

ANY_NOISE = (1e-8, 1.0)
"""Bounds on the noise, as a share of the variance of the warped values."""
NO_NOISE = (1e-8, 1e-8)

# Where each hyperparameter stands in a vector of them.
ROUGHNESS, VARIANCE, NOISE, OFFSET = range(-4, 0)
LENGTHSCALES = slice(ROUGHNESS)


@dataclass(frozen=True)
class Hyperparameters:
    """Logs: of d lengthscales, the odds of roughness, the variance, the noise and the offset."""

    logs: Array

    @property
    def lengthscales(self) -> Array:
        return np.exp(self.logs[LENGTHSCALES])

    @property
    def roughness(self) -> float:
        return 1 / (1 + math.exp(-self.logs[ROUGHNESS]))

    @property
    def variance(self) -> float:
        return math.exp(self.logs[VARIANCE])

    @property
    def noise(self) -> float:
        return math.exp(self.logs[NOISE])

    @property
    def offset(self) -> float:
        return math.exp(self.logs[OFFSET])

    def kernel(self, categorical: Mask) -> Matern:
        return Matern(self.lengthscales, self.variance, categorical, self.roughness)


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
    def default(
        cls,
        x: Array,
        categorical: Mask,
        noise: tuple[float, float] = ANY_NOISE,
        dimensions: float | None = None,
        smooth: bool = False,
    ) -> Self:
        """Distances in the unit cube grow as sqrt(d), and so do the expected lengthscales.

        d is the number of columns of x that vary, unless fewer are in play at a time.
        """
        root_d = math.sqrt(dimensions or int(np.count_nonzero(np.ptp(x, axis=0))) or 1)
        # The median, the standard deviation of the log, and the bounds.
        rows = [((0.5 if choice else 0.25) * root_d, 0.6, 0.005, 100.0) for choice in categorical]
        rows.append((2.0, 2.5, 1e-8, 1e-8 if smooth else 1e3))
        rows.append((1.0, 1.0, 0.01, 1e3))
        rows.append((1e-5, 4.0, *noise))
        rows.append((1.0, 1.5, 0.1, 1e3))
        table = np.array(rows)
        return cls(np.log(table[:, 0]), table[:, 1], np.log(table[:, 2:]), shared_width=0.6)

    @property
    def noisy_guess(self) -> Hyperparameters:
        """Where a fit starts afresh. From little noise, it would miss noise that is there."""
        logs = self.centre.copy()
        logs[NOISE] = math.log(0.1)
        return Hyperparameters(logs)

    def log_density(self, logs: Array) -> tuple[float, Array]:
        """Up to a constant, with its gradient."""
        gaps = self.centre - logs
        pull = self._precision @ gaps
        return -0.5 * float(gaps @ pull), pull

    @cached_property
    def _precision(self) -> Array:
        """By Sherman-Morrison, for the covariance ``diag(width^2) + shared_width^2``."""
        precision, own = np.diag(self.width**-2), self.width[LENGTHSCALES] ** -2
        shared = np.outer(own, own) / (self.shared_width**-2 + own.sum())
        precision[LENGTHSCALES, LENGTHSCALES] -= shared
        return precision


@dataclass(frozen=True)
class SparsePrior(Prior):
    """SAAS: each ``1 / lengthscale^2`` is half-Cauchy, so most parameters are taken not to matter.

    The log density is ``-log(1 + (shrinkage / lengthscale^2)^2)``, as in BoTorch's MAP ensemble.
    Dividing by the shrinkage instead, as the sampled model does, prunes parameters that matter.
    """

    shrinkage: float = 0.1

    @classmethod
    def ensemble(cls, base: Prior, size: int = 4) -> list[Self]:
        """Priors whose shrinkages are evenly spaced quantiles of a half-Cauchy of scale 0.1."""
        bounds = base.bounds.copy()
        bounds[LENGTHSCALES] = np.log([0.01, 1e4])
        levels = 0.1 * np.tan(np.pi / 2 * (np.arange(size) + 0.5) / size)
        return [cls(base.centre, base.width, bounds, 0.0, level) for level in levels]

    def log_density(self, logs: Array) -> tuple[float, Array]:
        ratios = (np.exp(-2 * logs[LENGTHSCALES]) * self.shrinkage) ** 2
        z = (logs - self.centre)[ROUGHNESS:] / self.width[ROUGHNESS:]
        gradient = np.concatenate([4 * ratios / (1 + ratios), -z / self.width[ROUGHNESS:]])
        return float(-np.log1p(ratios).sum() - 0.5 * z @ z), gradient
