"""The worth of one new point, integrated exactly."""

from dataclasses import dataclass

import numpy as np

from upswing.acquisition.rules import Rule
from upswing.acquisition.search import Acquisition
from upswing.gp import GaussianProcess
from upswing.numerics import Array


@dataclass(frozen=True)
class Pointwise(Acquisition):
    """A rule applied to a model's belief at each point."""

    model: GaussianProcess
    rule: Rule

    @property
    def logarithmic(self) -> bool:
        return self.rule.logarithmic

    def value(self, x: Array) -> Array:
        return self.rule(*self.model.predict(x))[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        mean, sd, pullback = self.model.predict_with_pullback(x)
        value, by_mean, by_sd = self.rule(mean, sd)
        return value, pullback(by_mean, by_sd)


@dataclass(frozen=True)
class LogBelief(Acquisition):
    """The log of a normal belief that the best point is in the middle, up to a constant."""

    precisions: Array
    """One over the variance; zero where there is no belief. (d,)"""
    logarithmic = True

    def value(self, x: Array) -> Array:
        return -0.5 * np.square(x - 0.5) @ self.precisions

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), (0.5 - x) * self.precisions
