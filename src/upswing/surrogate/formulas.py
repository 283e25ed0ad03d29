"""Metrics that are known as a formula of the parameters, in the form of a GP with no doubt."""

from dataclasses import dataclass, replace

import numpy as np

from upswing import gp
from upswing.acquisition.composite import with_differences
from upswing.constraints.calculation import Calculation
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_inputs import Inputs
from upswing.surrogate.metric_model import MetricModel

_TRACE = 1e-8
"""The share of its variance that the GP keeps, since acquisition functions divide by that."""


def calculated(encoder: Encoder, formula: Calculation, x: Array) -> Array:
    """A formula's values (m,) at the points x (m, d)."""
    inputs = Inputs(formula.expression.inputs, encoder)
    return formula.of_inputs(inputs.at(x), inputs.terms)


def exactly(model: MetricModel, encoder: Encoder, formula: Calculation) -> MetricModel:
    """The model with the formula as its mean. Of the fit, it keeps the warp and lengthscales."""
    trend = _Levels(model, encoder, formula)
    x = model.observed.x
    kernel = model.process.kernel.scaled(_TRACE)
    process = gp.GaussianProcess.given(x, trend.value(x), kernel, _TRACE, trend=trend)
    return replace(model, process=process)


@dataclass(frozen=True)
class _Levels:
    """A formula as a `Trend`. Where it has no value, it is as poor as the worst result."""

    model: MetricModel
    encoder: Encoder
    formula: Calculation

    def value(self, x: Array) -> Array:
        levels = self.model.straight_levels(calculated(self.encoder, self.formula, x))
        return np.where(np.isfinite(levels), levels, self.model.process.targets.min())

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        return with_differences(self.value, x, self.encoder.domain.ordered)
