"""Analytic acquisition functions.

Throughout, ``z = (mean - best) / sd``, where ``best`` is the incumbent's value. phi and Phi are the
standard normal density and CDF.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.composite import mean_of
from upswing.gp import GaussianProcess
from upswing.numerics import Array
from upswing.numerics.normal import log_cdf, log_ei

ValueAndSlopes = tuple[Array, Array, Array]
"""A value, and its slopes in the mean and in the standard deviation."""


class Rule(Protocol):
    """A closed form that maps a posterior's mean and standard deviation to a value."""

    @property
    def logarithmic(self) -> bool: ...

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes: ...


@dataclass(frozen=True)
class LogEI:
    """Log expected improvement over the incumbent's value ``best`` (Ament et al. 2023).

    It is ``log(sd) + log(phi(z) + z Phi(z))``, where ``z = (mean - best) / sd``. Unlike `EI`, it
    keeps a slope however unlikely an improvement is.

    Examples:
        >>> value, by_mean, by_sd = LogEI(best=40.0)(np.zeros(1), np.ones(1))
        >>> value.round(2), by_mean.round(2)
        (array([-808.3]), array([40.05]))
    """

    best: float | Array
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        return log_ei(mean - self.best, sd)


@dataclass(frozen=True)
class LogPI:
    """Log probability of improvement: ``log Phi((mean - best) / sd)``."""

    best: float | Array
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        z = (mean - self.best) / sd
        value, slope = log_cdf(z)
        by_mean = slope / sd
        return value, by_mean, -z * by_mean


@dataclass(frozen=True)
class EI:
    """Expected improvement: ``sd (phi(z) + z Phi(z))``, where ``z = (mean - best) / sd``.

    It and its slopes underflow to zero below z = -39, so prefer `LogEI`.
    """

    best: float | Array
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        return _exponentiated(LogEI(self.best)(mean, sd))


@dataclass(frozen=True)
class PI:
    """Probability of improvement: ``Phi((mean - best) / sd)``."""

    best: float | Array
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        return _exponentiated(LogPI(self.best)(mean, sd))


@dataclass(frozen=True)
class UCB:
    """Upper confidence bound: ``mean + kappa sd - floor``.

    The floor is the value of a failed evaluation, which matters once a chance weighs the bound.
    """

    kappa: float
    floor: float = 0.0
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        value = mean + self.kappa * sd - self.floor
        return value, np.ones_like(mean), np.full_like(sd, self.kappa)


@dataclass(frozen=True)
class NearTarget:
    """`LogEI` or `LogPI` of the score ``-|f - target|``, where f has the model's posterior.

    With d = ``-best`` as the distance to beat, the improvement is a triangle, whose expectation is
    ``EI(target - d) - 2 EI(target) + EI(target + d)``. Its chance is ``PI(target - d) - PI(target +
    d)``. Where d is so small that the terms cancel, f's density is taken as flat across it.

    Examples:
        >>> value, _, _ = NearTarget(LogPI, target=7.0, best=-1.96)(np.full(1, 7.0), np.ones(1))
        >>> np.exp(value).round(2)
        array([0.95])
    """

    rule: Callable[[Array], Rule]
    target: float
    best: float | Array
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        # By symmetry the mean lies below the target, where the first term is the largest.
        lead = -np.abs(mean - self.target)
        reach = np.maximum(-np.asarray(self.best), 1e-9)
        weights = np.array([1, 0, -1] if self.rule is LogPI else [1, -2, 1])
        logs, *slopes = np.stack([self.rule(k * reach)(lead, sd) for k in (-1, 0, 1)], axis=-1)
        terms = weights * np.exp(logs - logs[..., :1])
        total = np.maximum(terms.sum(axis=-1), 1e-100)
        exact = [logs[..., 0] + np.log(total), *(np.vecdot(terms, by) / total for by in slopes)]
        z = lead / sd
        area = 2 * reach if self.rule is LogPI else reach**2
        flat = [np.log(area / sd / np.sqrt(2 * np.pi)) - z * z / 2, -z / sd, (z * z - 1) / sd]
        is_thin = reach / sd * np.maximum(1, -z) < 1e-2
        pairs = zip(flat, exact, strict=True)
        value, by_lead, by_sd = (np.where(is_thin, thin, wide) for thin, wide in pairs)
        return value, by_lead * np.sign(self.target - mean), by_sd


def _exponentiated(parts: ValueAndSlopes) -> ValueAndSlopes:
    value = np.exp(parts[0])
    return value, value * parts[1], value * parts[2]


@dataclass(frozen=True)
class LogWithin:
    """The log probability that the function lies between two levels. Either may be infinite."""

    low: float = -np.inf
    high: float = np.inf
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        if self.high == np.inf:
            return LogPI(self.low)(mean, sd)
        if self.low == -np.inf:
            value, by_mean, by_sd = LogPI(-self.high)(-mean, sd)
            return value, -by_mean, by_sd
        half = (self.high - self.low) / 2
        return NearTarget(LogPI, self.low + half, -half)(mean, sd)


@dataclass(frozen=True)
class Pointwise(Acquisition):
    """An analytic acquisition function: a `Rule` applied to a model's posterior at each point.

    If the model holds several draws, it is their mean; for a rule in logs, the log of their mean.
    """

    model: GaussianProcess
    rule: Rule

    @property
    def logarithmic(self) -> bool:
        return self.rule.logarithmic

    def value(self, x: Array) -> Array:
        values = self.rule(*self.model.predict(x))[0]
        return values if values.ndim == 1 else mean_of(values, self.logarithmic)[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        mean, sd, pullback = self.model.predict_with_pullback(x)
        values, by_mean, by_sd = self.rule(mean, sd)
        if values.ndim == 1:
            return values, pullback(by_mean, by_sd)
        value, weights = mean_of(values, self.logarithmic)
        return value, pullback(weights * by_mean, weights * by_sd)


@dataclass(frozen=True)
class LogPriorWeight(Acquisition):
    """The log density of a normal prior on where the optimum lies (πBO; Hvarfner et al. 2022)."""

    precisions: Array
    """One over the variance; zero where there is no prior. (d,)"""
    centres: float | Array = 0.5
    logarithmic = True

    def value(self, x: Array) -> Array:
        return -0.5 * np.square(x - self.centres) @ self.precisions

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), (self.centres - x) * self.precisions
