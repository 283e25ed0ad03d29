"""Output warping: from values of any size and spread to standardised targets that suit a GP."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array
from upswing.numerics.jit import compiled


@dataclass(frozen=True)
class Warp:
    """``sign(u) log(1 + |u| / offset)``, standardised, where ``u = (y - origin) / unit``.

    For an objective the origin is the best value. For a constraint it is the threshold, which
    makes this the bilog transform, freed of its units. A large offset gives a straight line; a
    small one stretches what is near the origin. The fit chooses it by likelihood.
    """

    origin: float
    unit: float
    offset: float = 1.0
    shift: float = 0.0
    spread: float = 1.0

    @classmethod
    def around(cls, origin: float, y: Array) -> Self:
        """The warp whose unit is the median of the distinct distances from the origin."""
        gaps = np.unique(np.abs(y - origin))
        gaps = gaps[gaps > 0]
        if not len(gaps):
            return cls(float(origin), abs(float(origin)) or 1.0)
        return cls(float(origin), float(max(gaps[(len(gaps) - 1) // 2], 1e-200 * gaps[-1])))

    def standardising(self, y: Array, offset: float) -> tuple["Warp", Array]:
        """The warp of this offset that gives y a mean of 0 and a variance of 1, and y warped."""
        targets, slopes = np.empty((2, len(y)))
        shift, spread, _, _ = _standardise(y, self.origin, self.unit, offset, targets, slopes)
        return Warp(self.origin, self.unit, offset, shift, spread), targets

    def __call__(self, y: Array) -> Array:
        u = (y - self.origin) / self.unit
        return (np.copysign(np.log1p(np.abs(u) / self.offset), u) - self.shift) / self.spread

    def inverse(self, targets: Array) -> Array:
        """The values that these warped ones stand for."""
        raw = targets * self.spread + self.shift
        return self.origin + np.copysign(np.expm1(np.abs(raw)), raw) * self.offset * self.unit

    def with_slopes(self, y: Array, offset: float) -> tuple[Array, Array, float, float]:
        """The standardised y and the log Jacobian, each followed by its slope in the log offset."""
        targets, slopes = np.empty((2, len(y)))
        _, _, jacobian, by_offset = _standardise(y, self.origin, self.unit, offset, targets, slopes)
        return targets, slopes, jacobian, by_offset


@compiled
def _standardise(
    y: Array, origin: float, unit: float, offset: float, targets: Array, slopes: Array
) -> tuple[float, float, float, float]:
    """Fills the two arrays. Returns the shift, the spread, the log Jacobian and its slope."""
    count = len(y)
    shift = drift = jacobian = jacobian_slope = 0.0
    for i in range(count):
        u = (y[i] - origin) / unit
        size = math.log1p(abs(u) / offset)
        targets[i] = math.copysign(size, u)
        slopes[i] = -u / (offset + abs(u))
        shift += targets[i] / count
        drift += slopes[i] / count
        jacobian -= size
        jacobian_slope -= offset / (offset + abs(u))
    variance = covariance = 0.0
    for i in range(count):
        variance += (targets[i] - shift) * (targets[i] - shift) / count
        covariance += (targets[i] - shift) * slopes[i] / count
    spread = math.sqrt(variance) if variance > 1e-24 else 1.0
    growth = covariance / (spread * spread)
    for i in range(count):
        targets[i] = (targets[i] - shift) / spread
        slopes[i] = (slopes[i] - drift) / spread - targets[i] * growth
    jacobian -= count * math.log(offset * spread)
    return shift, spread, jacobian, jacobian_slope - count * growth
