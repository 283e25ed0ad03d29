"""Expected improvement of a known function of several objectives (Astudillo and Frazier 2019)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.composite import mean_of
from upswing.gp import GaussianProcess
from upswing.numerics import Array
from upswing.numerics.sequences import normals
from upswing.numerics.smooth import log_fatplus

Utility = Callable[[Array], Array]
"""Maps one objective's levels to their parts of the utility, element by element."""

_SAMPLES = 64
_TEMPERATURE = 1e-4
_STEP = 1e-6


@dataclass(frozen=True)
class UtilityImprovement(Acquisition):
    """``log E max(sum_k u_k(f_k(x)) - best, 0)``, for independent GPs f, by fixed samples."""

    models: Sequence[GaussianProcess]
    utilities: Sequence[Utility]
    best: float
    base_samples: Array
    """(objectives, samples). Each draw of a model's hyperparameters gets an equal share."""
    logarithmic = True

    @classmethod
    def over(
        cls,
        models: Sequence[GaussianProcess],
        utilities: Sequence[Utility],
        rivals: Array,
        rng: np.random.Generator,
    ) -> Self:
        """The improvement over the best of some points (b, d), each at its posterior mean."""
        pairs = zip(models, utilities, strict=True)
        best = np.sum([utility(model.mean(rivals)) for model, utility in pairs], axis=0).max()
        samples = _SAMPLES + -_SAMPLES % math.lcm(*(model.draws for model in models))
        return cls(models, utilities, float(best), normals(samples, len(models), rng).T)

    def value(self, x: Array) -> Array:
        levels = [self._levels(k, *model.predict(x)) for k, model in enumerate(self.models)]
        return self._log_gain(levels)[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        moments = [model.predict_with_pullback(x) for model in self.models]
        levels = [self._levels(k, mean, sd) for k, (mean, sd, _) in enumerate(moments)]
        value, by_utility = self._log_gain(levels)
        gradient = np.zeros_like(x)
        for k, (mean, _, pullback) in enumerate(moments):
            above, below = (self.utilities[k](levels[k] + step) for step in (_STEP, -_STEP))
            by_level = by_utility * (above - below) / (2 * _STEP)
            slopes = (by_level, by_level * self.base_samples[k, :, None])
            gradient += pullback(*(each.reshape(-1, *mean.shape).sum(axis=0) for each in slopes))
        return value, gradient

    def _levels(self, k: int, mean: Array, sd: Array) -> Array:
        """Samples (samples, m) of one objective."""
        base = self.base_samples[k].reshape(-1, self.models[k].draws, 1)
        return (mean + sd * base).reshape(base.size, -1)

    def _log_gain(self, levels: Sequence[Array]) -> tuple[Array, Array]:
        """The value (m,), and its slopes in each sample's utility (samples, m)."""
        total = np.sum([u(each) for u, each in zip(self.utilities, levels, strict=True)], axis=0)
        logs, slopes = log_fatplus(total - self.best, _TEMPERATURE)
        value, weights = mean_of(logs, logarithmic=True)
        return value, weights * slopes
