"""Acquisition functions made from others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.numerics import Array, Mask
from upswing.numerics.smooth import log_sum_exp

_NEGLIGIBLE = -12.0
"""Below this, log gains are squeezed. Their differences reach millions, and would outvote risk."""


@dataclass(frozen=True)
class Combined:
    """A formula that maps the parts' values (k, m) to a value (m,) and its slopes (k, m)."""

    parts: Sequence[Acquisition]
    formula: Callable[[Array], tuple[Array, Array]]
    logarithmic: bool

    def value(self, x: Array) -> Array:
        return self.formula(np.array([part.value(x) for part in self.parts]))[0]

    def rough(self, x: Array) -> Array:
        return self.formula(np.array([part.rough(x) for part in self.parts]))[0]

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        values, gradients = zip(*(part.value_and_grad(x) for part in self.parts), strict=True)
        value, slopes = self.formula(np.array(values))
        return value, (slopes[..., None] * gradients).sum(axis=0)


@dataclass(frozen=True)
class MemberMean(Acquisition):
    """A function of single points, averaged over each flattened batch (q d,)."""

    part: Acquisition
    size: int

    @property
    def logarithmic(self) -> bool:
        return self.part.logarithmic

    def value(self, x: Array) -> Array:
        return self.part.value(x.reshape(len(x) * self.size, -1)).reshape(len(x), -1).mean(axis=1)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        value, gradient = self.part.value_and_grad(x.reshape(len(x) * self.size, -1))
        return value.reshape(len(x), -1).mean(axis=1), gradient.reshape(x.shape) / self.size


def total(parts: Sequence[Acquisition], weights: Sequence[float] | None = None) -> Acquisition:
    """The weighted sum of some acquisitions. In logs, that is a product."""
    if len(parts) == 1 and weights is None:
        return parts[0]
    column = np.ones((len(parts), 1)) if weights is None else np.array(weights)[:, None]
    return Combined(parts, lambda v: ((column * v).sum(axis=0), column), parts[0].logarithmic)


def average(parts: Sequence[Acquisition]) -> Acquisition:
    """The mean of several acquisitions; for logarithmic ones, the log of the mean gain."""
    if len(parts) == 1:
        return parts[0]
    logarithmic = parts[0].logarithmic
    return Combined(parts, lambda values: mean_of(values, logarithmic), logarithmic)


def mean_of(values: Array, logarithmic: bool) -> tuple[Array, Array]:
    """The mean (m,) of gains (k, m), and its slopes. If they are logs, so is the mean."""
    if logarithmic:
        return log_sum_exp(values - math.log(len(values)), axis=0)
    return values.mean(axis=0), np.full((len(values), 1), 1 / len(values))


def exponentiated(part: Acquisition) -> Acquisition:
    """The plain form of a logarithmic function, which underflows as the plain form does."""
    return Combined([part], lambda v: (np.exp(v[0]), np.exp(v)), logarithmic=False)


def weighed(gain: Acquisition, log_chance: Acquisition) -> Acquisition:
    """An acquisition weighted by a probability, such as of feasibility: ``gain * chance``.

    A negative gain is left as it is. For a logarithmic gain, the result is in logs too.
    """
    formula = _weighed_in_logs if gain.logarithmic else _weighed_plainly
    return Combined([gain, log_chance], formula, gain.logarithmic)


def _weighed_in_logs(values: Array) -> tuple[Array, Array]:
    excess = np.maximum(_NEGLIGIBLE - values[0], 0.0)
    value = np.maximum(values[0], _NEGLIGIBLE) - np.log1p(excess) + values[1]
    return value, np.array([1 / (1 + excess), np.ones_like(value)])


def _weighed_plainly(values: Array) -> tuple[Array, Array]:
    weight = np.where(values[0] > 0, np.exp(values[1]), 1.0)
    return values[0] * weight, np.array([weight, np.maximum(values[0], 0) * weight])


def with_differences(
    function: Callable[[Array], Array], x: Array, free: Mask, step: float = 1e-6
) -> tuple[Array, Array]:
    """A function's values (m,), and its gradients (m, d) by steps towards the middle."""
    columns = np.flatnonzero(free)
    steps = np.where(x[:, columns] > 0.5, -step, step).T
    probes = np.tile(x, (len(columns) + 1, 1, 1))
    probes[1 + np.arange(len(columns)), :, columns] += steps
    values = function(probes.reshape(-1, x.shape[1])).reshape(len(probes), -1)
    gradient = np.zeros_like(x)
    gradient[:, columns] = ((values[1:] - values[0]) / steps).T
    return values[0], gradient
