"""Global sensitivity analysis: Sobol's total indices of a study's model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from upswing import acquisition as acq
from upswing import gp
from upswing.numerics import Array
from upswing.numerics.sequences import sobol
from upswing.numerics.threads import one_blas_thread
from upswing.surrogate import StudyModel

_SAMPLES = 1024


def total_effects(model: StudyModel, output: int | str = 0) -> dict[str, float]:
    """Sobol's total index of each parameter: the share of the variance that it has a part in.

    It is ``E[(f(x) - f(x'))^2] / (2 Var f)``, where f is the model's median and x' is x with that
    parameter drawn anew (Jansen 1999). The output is an objective's index or a constraint's key.
    """
    model = replace(model, linear=True)
    with one_blas_thread:
        estimates = _estimates(model, output)
        base = next(estimates)
        # The unit keeps the squares from overflowing.
        unit = np.ptp(base) or 1.0
        effects = [
            np.mean(((each - base) / unit) ** 2) / (2 * np.var(base / unit) or 1.0)
            for each in estimates
        ]
    return dict(zip(model.encoder.space, map(float, effects), strict=False))


def outlier_classifier(model: StudyModel, output: int | str) -> gp.Surrogate | None:
    """The model of where outliers lie, if the predictions of this output mix them in."""
    is_mixed = not isinstance(output, str) and output not in model.data.signs
    return model.inlier_classifier if is_mixed else None


def _estimates(model: StudyModel, output: int | str) -> Iterator[Array]:
    """The model's medians at some points, and then with each coordinate in turn drawn anew."""
    domain, data = model.encoder.domain, model.data
    shares = np.hsplit(sobol(_SAMPLES, 2 * len(domain.axes), np.random.default_rng(0)), 2)
    members = [_medians(member, domain, *shares) for member in model.ensemble(output)]
    classifier = outlier_classifier(model, output)
    labels = _medians(classifier, domain, *shares) if classifier else None
    for medians in zip(*members, strict=True):
        scores = np.mean(medians, axis=0)
        if labels:
            scores[next(labels) < 0.5] = np.median(data.outliers.column(output))
        yield scores if isinstance(output, str) else data.as_measured(output, scores)


def _medians(
    model: gp.Surrogate, domain: acq.Domain, first: Array, second: Array
) -> Iterator[Array]:
    """One GP's medians at the first points, and then with each coordinate taken from the second.

    Only the terms of the distances that change are worked out again, so d of them cost O(d).
    """
    process, kernel, alpha = model.process, model.process.kernel, model.process.alpha
    points, redrawn = domain.spread(first), acq.Domain(domain.axes).spread(second)
    base, axes = kernel.warped(points), np.arange(len(domain.axes))
    radial = gp.Matern(np.ones(1), kernel.variance, np.zeros(1, bool), kernel.roughness)

    def term(x: Array, k: int) -> Array:
        return kernel.squared_gaps(k, x, process.columns[k])

    def medians(squares: Array, x: Array) -> Array:
        covariances = radial(np.zeros((1, 1)), np.sqrt(np.maximum(squares, 0)).reshape(1, -1))
        prior = process.prior_mean + (process.trend.value(x) if process.trend else 0.0)
        return model.warp.inverse(prior + covariances.reshape(squares.shape) @ alpha)

    squares = np.zeros((len(base), len(alpha)))
    for k in axes.tolist():
        squares += term(base[:, k], k)
    yield medians(squares, points)
    warped, moved = kernel.warped(redrawn), points.copy()
    for k in axes.tolist():
        if domain.conditions is None:
            changes, moved[:, k] = {k: warped[:, k]}, redrawn[:, k]
        else:
            warped = kernel.warped(moved := domain.spread(np.where(axes == k, second, first)))
            changes = {j: warped[:, j] for j in axes[(warped != base).any(axis=0)].tolist()}
        shift = sum(term(x, j) - term(base[:, j], j) for j, x in changes.items())
        yield medians(squares + shift, moved)
        moved[:, k] = points[:, k]
