"""The stopping criterion: whether further trials are likely to help."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.history import History, TrialState
from upswing.numerics.threads import one_blas_thread
from upswing.search_space.known_constraints import KnownConstraints
from upswing.surrogate import ModelOptions, StudyModel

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
    if history.roster.counts[TrialState.COMPLETE] < _FIRST + patience:
        return False
    model = StudyModel.of(history, options, memos=history.memos, given=given)
    if model is None:
        return False
    counts = history.roster.in_state(TrialState.COMPLETE)[model.encoder.numbers]
    numbers = model.encoder.numbers[counts & model.encoder.has_the_conditions(model.encoder.x)]
    scores = history.outcomes.scores()[numbers, 0]
    counted = np.where(history.outcomes.violations()[numbers] == 0, scores, -np.inf)
    counted[~model.encoder.reachable[model.encoder.numbers.searchsorted(numbers)]] = -np.inf
    if len(scores) < _FIRST + patience or not np.isfinite(counted.max()):
        return False
    if tolerance is None:
        first = scores[np.isfinite(scores)][:_FIRST]
        tolerance = _SHARE * abs(counted.max() - float(np.median(first)))
    if counted.max() - counted[:-patience].max() > tolerance:
        return False
    with one_blas_thread:
        return _best_log_chance(history, model, tolerance) < math.log(chance)


def _best_log_chance(history: History, model: StudyModel, tolerance: float) -> float:
    """The highest chance, over the untried settings, of a feasible gain beyond the tolerance."""
    encoder = model.encoder
    rows = model.data.rows
    [objective], gates = model.model_list
    counts = (rows.violations() == 0) & encoder.has_the_conditions(rows.x)
    wanted = rows.scores[counts, 0].max(initial=rows.scores.min()) + tolerance
    if objective.target is not None and wanted >= 0:
        return -math.inf
    gain = objective.gain(acq.LogPI, objective.score_levels(np.array(wanted)))
    parts = [acq.Pointwise(objective.process, gain), *(gate.log_chance for gate in gates.values())]
    log_chance = acq.total([*parts, *filter(None, [model.log_success])])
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
