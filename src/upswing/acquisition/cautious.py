"""Keeping a search out of the places where evaluations fail."""

from dataclasses import dataclass

import numpy as np

from upswing.acquisition.search import Acquisition
from upswing.numerics import Array

_AVERSION = 6.0
"""The power of the chance of success. At 1, a long shot at a large gain is always worth a try."""
_NEGLIGIBLE = -12.0
"""Below this, log gains are squeezed. Their differences reach millions, and would outvote risk."""


@dataclass(frozen=True)
class Cautious:
    """An acquisition function, weighed by the chance that the evaluation succeeds."""

    gain: Acquisition
    log_chance: Acquisition

    @property
    def logarithmic(self) -> bool:
        return self.gain.logarithmic

    def value(self, x: Array) -> Array:
        return self._weigh(self.gain.value(x), self.log_chance.value(x))[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        gain, gain_gradient = self.gain.value_and_grad(x)
        log_chance, chance_gradient = self.log_chance.value_and_grad(x)
        value, by_gain, by_chance = self._weigh(gain, log_chance)
        return value, by_gain[:, None] * gain_gradient + by_chance[:, None] * chance_gradient

    def _weigh(self, gain: Array, log_chance: Array) -> tuple[Array, Array, Array]:
        """The value, and its slopes in the two arguments."""
        if self.logarithmic:
            excess = np.maximum(_NEGLIGIBLE - gain, 0.0)
            value = np.maximum(gain, _NEGLIGIBLE) - np.log1p(excess) + _AVERSION * log_chance
            return value, 1 / (1 + excess), np.full_like(gain, _AVERSION)
        weight = np.exp(_AVERSION * log_chance)
        return gain * weight, weight, _AVERSION * gain * weight
