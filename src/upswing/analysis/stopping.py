"""The stopping criterion: whether further trials are likely to help."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.history import History
from upswing.numerics.threads import one_blas_thread
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_constraints import KnownConstraints
from upswing.surrogate import ModelOptions, StudyModel, TrainingData
from upswing.surrogate.fitting import ModelFitter
from upswing.surrogate.outliers import without_outliers

_FIRST = 10
_SHARE = 0.01
"""The default tolerance is this share of the gain over the median of the first trials."""


def has_converged(
    history: History,
    options: ModelOptions,
    given: Mapping[str, Any],
    tolerance: float | None,
    patience: int,
    chance: float,
) -> bool:
    """Whether the incumbent has stalled, and the model expects no more than the tolerance.

    Only the trials under the ``given`` conditions set the incumbent.
    """
    if not any(history.branches):
        return False
    fitter = ModelFitter(encoder := Encoder.whole(history, given), history.memos)
    if not (data := TrainingData.of(history, encoder)).suffices:
        return False
    with one_blas_thread:
        data = without_outliers(data, fitter)
    rows = data.rows.only(encoder.has_the_conditions(data.rows.x))
    scores = rows.scores[:, 0]
    counted = np.where(rows.violations() == 0, scores, -np.inf)
    if len(scores) < _FIRST + patience or counted.max() == -np.inf:
        return False
    if tolerance is None:
        tolerance = _SHARE * abs(counted.max() - float(np.median(scores[:_FIRST])))
    if counted.max() - counted[:-patience].max() > tolerance:
        return False
    model = StudyModel(fitter, data.subsample(), history.objectives, options)
    with one_blas_thread:
        return _best_log_chance(history, model, counted.max() + tolerance) < math.log(chance)


def _best_log_chance(history: History, model: StudyModel, score: float) -> float:
    """The highest chance, over the untried settings, of being feasible and reaching the score."""
    members, encoder, rows = [], model.encoder, model.data.rows
    for [objective], constraints in model.model_lists():
        level, target = float(objective.warp(np.array(score))), model.target(0, objective)
        rule = (
            acq.LogPI(level)
            if target is None
            else acq.NearTarget(acq.LogPI, target, level - target)
        )
        gates = [
            acq.Pointwise(each.process, acq.LogPI(each.level)) for each in constraints.values()
        ]
        members.append(acq.total([acq.Pointwise(objective.process, rule), *gates]))
    log_chance = acq.total([acq.average(members), *filter(None, [model.log_success])])
    search = acq.Search(
        encoder.domain,
        np.random.default_rng(len(history.trials)),
        around=encoder.under_the_conditions(rows.x[rows.ranked()[:5]]),
        scales=objective.process.kernel.lengthscales,
        tried=encoder.tried,
    )
    known = KnownConstraints.of(history.known_constraints, encoder, ())
    point = acq.greedily(search, 1, lambda member, _: member.maximize(log_chance), known)
    return -math.inf if encoder.tried.holds(point)[0] else float(log_chance.value(point)[0])
