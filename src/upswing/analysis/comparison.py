"""Comparing two settings: the difference of their means, and the chance that it is a gain."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from upswing.analysis.components import TrueLevels
from upswing.analysis.estimates import Comparison
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.surrogate import StudyModel
from upswing.surrogate.formulas import calculated
from upswing.surrogate.metric_model import MetricModel
from upswing.surrogate.training_data import Observed

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


def compare(
    model: StudyModel, name: str, a: Mapping[str, Any], b: Mapping[str, Any], level: float
) -> Comparison:
    """An objective's mean at the setting a, less that at b."""
    metric = model.inputs.history.problem.metric(name)
    points = model.encoder.encode([a, b])
    if (points[0] == points[1]).all():
        return Comparison(dict(a), dict(b), name, 0.0, 0.0, 0.0, 0.0, level)
    first, second = true_means(model, name, points)[0].T
    low, middle, high = np.quantile(first - second, 0.5 + level * np.array([-0.5, 0, 0.5])).tolist()
    chance = np.mean(metric.score(first) > metric.score(second))
    return Comparison(dict(a), dict(b), name, middle, low, high, float(chance), level)


def true_means(model: StudyModel, name: str, points: Array) -> tuple[Array, Array]:
    """Draws of a metric's mean at distinct points, and of its noise there. Both are (draws, m)."""
    if formula := model.inputs.history.problem.calculations.get(name):
        return calculated(model.encoder, formula, points)[None], np.zeros((1, len(points)))
    fitted = _with_every_run(model, name, points)
    with one_blas_thread:
        truth = TrueLevels.at(fitted, points, model.options.deterministic)
    # The warp is curved, so a mean of values is not the value of the mean level.
    values = fitted.values(truth.levels[..., None] + truth.noises[..., None] * _NODES)
    values = values.clip(*fitted.metric.range)
    weights = _WEIGHTS / _WEIGHTS.sum()
    means = values @ weights
    unit = np.abs(means).max() or 1.0  # It keeps the squares from overflowing.
    return means, unit * np.sqrt(((values - means[..., None]) / unit) ** 2 @ weights)


def _with_every_run(model: StudyModel, name: str, points: Array) -> MetricModel:
    """A metric's GP, which has observed just what was measured exactly.

    A wild result belongs to its setting's mean, so the outliers at these points count too.
    """
    encoder = model.encoder
    outcomes = model.inputs.history.outcomes
    values, errors, bounds = (column[encoder.numbers] for column in outcomes.measured(name))
    is_at_a_point = (encoder.x[:, None] == points).all(axis=2).any(axis=1)
    is_kept = is_at_a_point | ~np.isin(encoder.numbers, model.data.outliers.numbers)
    is_kept &= np.isfinite(values) & (bounds == 0)
    fitted = model.metric(name)
    values = fitted.metric.modelled(values)
    observed = Observed(encoder.x[is_kept], values[is_kept], errors[is_kept], bounds[is_kept])
    return replace(fitted, observed=observed)
