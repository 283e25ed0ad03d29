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
    """Only the terms of the distances that change are worked out again, so d of them cost O(d)."""
    process, kernel, alpha = model.process, model.process.kernel, model.process.alpha
    plain, conditions = acq.Domain(domain.axes), domain.conditions
    base, redrawn = kernel.warped(domain.spread(first)), kernel.warped(plain.spread(second))
    radial = gp.Matern(np.ones(1), kernel.variance, np.zeros(1, bool), kernel.roughness)

    def term(x: Array, k: int) -> Array:
        gaps = np.abs(x[:, None] - process.columns[k])
        return (
            (np.minimum(gaps, 1) if kernel.categorical[k] else gaps) / kernel.lengthscales[k]
        ) ** 2

    def medians(squares: Array) -> Array:
        covariances = radial(np.zeros((1, 1)), np.sqrt(np.maximum(squares, 0)).reshape(1, -1))
        return model.warp.inverse(process.prior_mean + covariances.reshape(squares.shape) @ alpha)

    squares = np.zeros((len(base), len(alpha)))
    for k in range(len(domain.axes)):
        squares += term(base[:, k], k)
    yield medians(squares)
    for k in range(len(domain.axes)):
        changes = {k: redrawn[:, k]}
        if conditions is not None:
            moved = kernel.warped(
                domain.spread(np.where(np.arange(len(domain.axes)) == k, second, first))
            )
            changes = {j: moved[:, j] for j in np.flatnonzero((moved != base).any(axis=0)).tolist()}
        yield medians(squares + sum(term(x, j) - term(base[:, j], j) for j, x in changes.items()))
