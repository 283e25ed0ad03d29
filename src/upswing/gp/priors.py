"""A GP's hyperparameters, and their priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from upswing.gp.embedding import Embedding
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array, Mask

_MOST_STRETCH = 1e7
"""The largest factor that a warped range may span."""
_FREEDOM = 2.0
_SHARE = (1.0, 2.0, 1e-4, 1e4)
"""The prior of an embedding's odds, as a multiple of those that it expects."""


class Hyperparameters(NamedTuple):
    """A GP's hyperparameters, each as its natural log. A gradient in them has the same form."""

    log_lengthscales: Array
    """One for each coordinate (ARD). (d,)"""
    stretches: Array
    """The input warping of each coordinate, which is the log of a ratio. For a category, it is the
    log odds of its `Embedding`'s share, less those of the expected share. (d,)"""
    log_odds_rough: float
    """The odds of Matérn-3/2 against Matérn-5/2."""
    log_variance: float
    log_noise: float
    log_offset: float
    """Of the output `Warp`."""

    @classmethod
    def from_vector(cls, vector: Array) -> Self:
        """The inverse of `vector`."""
        d = len(vector) // 2 - 2
        return cls(vector[:d], vector[d:-4], *vector[-4:].tolist())

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        fields: dict[str, Any] = {
            n: np.array(v) if isinstance(v, list) else v for n, v in data.items()
        }
        return cls(**fields)

    def vector(self) -> Array:
        """All of them in one array, for an optimiser."""
        return np.concatenate([self.log_lengthscales, self.stretches, self[2:]])

    def to_json(self) -> dict[str, Any]:
        """Plain numbers and lists, by name."""
        return {
            n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in self._asdict().items()
        }

    @property
    def lengthscales(self) -> Array:
        """(d,)"""
        return np.exp(self.log_lengthscales)

    @property
    def roughness(self) -> float:
        """The weight of Matérn-3/2, from 0 to 1."""
        return 1 / (1 + math.exp(-self.log_odds_rough))

    @property
    def variance(self) -> float:
        """Of the signal."""
        return math.exp(self.log_variance)

    @property
    def noise(self) -> float:
        """Its variance."""
        return math.exp(self.log_noise)

    @property
    def offset(self) -> float:
        """Of the output warp."""
        return math.exp(self.log_offset)


@dataclass(frozen=True)
class Prior:
    """Log-normal priors on the hyperparameters, within bounds.

    The lengthscales also share one unknown factor, so what the data say about some of them moves
    the others too. The stretches have heavy tails. The arrays follow `Hyperparameters.vector`.
    """

    centre: Array
    width: Array
    bounds: Array
    dimensions: int
    shared_width: float

    @classmethod
    def default(
        cls,
        x: Array,
        categorical: Mask,
        noise: tuple[float, float] = ANY_NOISE,
        dimensions: float | None = None,
        smooth: bool = False,
        offset: tuple[float, float] = (1.0, 1.5),
        stretchable: Mask | None = None,
        embedding: Embedding | None = None,
    ) -> Self:
        """Distances in the unit cube grow as sqrt(d), and so do the expected lengthscales.

        That follows Hvarfner et al. 2024.

        Args:
            x: The observed points. (n, d)
            categorical: Which coordinates are codes. (d,)
            noise: Bounds on the variance of the noise.
            dimensions: How many coordinates are active at a time; by default, all that vary.
            smooth: Allow only Matérn-5/2.
            offset: The median of the warp's offset, and the standard deviation of its log.
            stretchable: The coordinates that may be warped; by default, none. (d,)
            embedding: The data's. Without it, shares stay as expected.
        """
        root_d = math.sqrt(dimensions or int(np.count_nonzero(np.ptp(x, axis=0))) or 1)
        # The median, the standard deviation of the log, and the bounds.
        rows = [((0.7 if choice else 0.25) * root_d, 0.6, 0.005, 100.0) for choice in categorical]
        reach = np.where(False if stretchable is None else stretchable, _MOST_STRETCH, 1.0)
        rows += [(1.0, 0.5, 1 / most, most) for most in np.resize(reach, len(rows)).tolist()]
        for k in () if embedding is None else np.flatnonzero(embedding.embedded).tolist():
            rows[len(categorical) + k] = _SHARE
        rows.append((2.0, 2.5, 1e-8, 1e-8 if smooth else 1e3))
        rows.append((1.0, 1.0, 0.01, 1e3))
        rows.append((1e-5, 4.0, *noise))
        rows.append((*offset, 0.1, 1e3))
        table = np.array(rows)
        return cls(np.log(table[:, 0]), table[:, 1], np.log(table[:, 2:]), len(categorical), 0.6)

    @property
    def noisy_guess(self) -> Hyperparameters:
        """Where a fit starts afresh. From little noise, it would miss noise that is there."""
        return Hyperparameters.from_vector(self.centre)._replace(log_noise=math.log(0.1))

    def log_density(self, logs: Array) -> tuple[float, Array]:
        """Up to a constant, with its gradient."""
        d = self.dimensions
        gaps = self.centre - logs
        pull = self._precisions * gaps
        # By Sherman-Morrison, for the covariance diag(width^2) + shared_width^2.
        own = self._precisions[:d]
        pull[:d] -= own * ((own @ gaps[:d]) / (self.shared_width**-2 + own.sum()))
        if not gaps[d:-4].any():
            return -0.5 * float(gaps @ pull), pull
        # Most ranges need no warping, but one that does may need a lot: Student's tails.
        squares = gaps[d:-4] * pull[d:-4]
        value = -0.5 * (gaps @ pull - squares.sum() + _FREEDOM * np.log1p(squares / _FREEDOM).sum())
        pull[d:-4] /= 1 + squares / _FREEDOM
        return float(value), pull

    @cached_property
    def _precisions(self) -> Array:
        return self.width**-2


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
        bounds[: base.dimensions] = np.log([0.01, 1e4])
        levels = 0.1 * np.tan(np.pi / 2 * (np.arange(size) + 0.5) / size)
        return [cls(base.centre, base.width, bounds, base.dimensions, 0.0, s) for s in levels]

    def log_density(self, logs: Array) -> tuple[float, Array]:
        d = self.dimensions
        ratios = (np.exp(-2 * logs[:d]) * self.shrinkage) ** 2
        z = (logs - self.centre)[d:] / self.width[d:]
        gradient = np.concatenate([4 * ratios / (1 + ratios), -z / self.width[d:]])
        return float(-np.log1p(ratios).sum() - 0.5 * z @ z), gradient
