"""Closed forms for the worth of a normal belief. Throughout, ``z = (mean - best) / sd``."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from upswing.numerics import Array
from upswing.numerics.normal import log_cdf, log_ei

Worth = tuple[Array, Array, Array]
"""A value, and its slopes in the mean and in the standard deviation."""


class Rule(Protocol):
    @property
    def logarithmic(self) -> bool: ...

    def __call__(self, mean: Array, sd: Array) -> Worth: ...


@dataclass(frozen=True)
class LogEI:
    """``log h(z) + log sd``: expected improvement that never goes flat (Ament et al. 2023)."""

    best: float | Array
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> Worth:
        return log_ei(mean - self.best, sd)


@dataclass(frozen=True)
class LogPI:
    """``log Phi(z)``: the log of the probability of improvement."""

    best: float | Array
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> Worth:
        z = (mean - self.best) / sd
        value, slope = log_cdf(z)
        by_mean = slope / sd
        return value, by_mean, -z * by_mean


@dataclass(frozen=True)
class EI:
    """``sd h(z)``. It and its slopes underflow to zero below z = -39."""

    best: float | Array
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> Worth:
        return _exponentiated(LogEI(self.best)(mean, sd))


@dataclass(frozen=True)
class PI:
    """``Phi(z)``."""

    best: float | Array
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> Worth:
        return _exponentiated(LogPI(self.best)(mean, sd))


@dataclass(frozen=True)
class UCB:
    """``mean + kappa sd - floor``. The floor is what a failed evaluation is worth."""

    kappa: float
    floor: float = 0.0
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> Worth:
        value = mean + self.kappa * sd - self.floor
        return value, np.ones_like(mean), np.full_like(sd, self.kappa)


def _exponentiated(worth: Worth) -> Worth:
    value = np.exp(worth[0])
    return value, value * worth[1], value * worth[2]
