"""Whether further trials are likely to help."""

import math

import numpy as np

from upswing import acquisition as acq
from upswing.history import History
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.gp.models import Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.limits import KnownLimits
from upswing.samplers.stage import Stage

_FIRST = 10
_SHARE = 0.01


def has_converged(history: History, tolerance: float | None, patience: int, chance: float) -> bool:
    """Whether the best value has stalled, and the model expects no more than the tolerance."""
    if not any(history.branches):
        return False
    stage = Stage.whole(history)
    results = Results.measured(history, stage).for_search(0)
    scores = results.scores[:, 0]
    counted = np.where(results.violation() == 0, scores, -np.inf)
    if len(scores) < _FIRST + patience or not results.vary() or counted.max() == -np.inf:
        return False
    if tolerance is None:
        tolerance = _SHARE * abs(counted.max() - float(np.median(scores[:_FIRST])))
    if counted.max() - counted[:-patience].max() > tolerance:
        return False
    with one_blas_thread:
        best = _best_log_chance(history, stage, results, counted.max() + tolerance)
    return best < math.log(chance)


def _best_log_chance(history: History, stage: Stage, results: Results, target: float) -> float:
    """The highest chance, over the untried settings, of being feasible and reaching the target."""
    results = results.thinned()
    modeller = Modeller(stage, results, history.memos)
    belief = modeller.beliefs()[0]
    [objective] = belief.objectives
    levels = [(objective, float(objective.warp(np.array(target))))]
    levels += [(each, each.level) for each in belief.constraints.values()]
    parts = [acq.Pointwise(model.process, acq.LogPI(level)) for model, level in levels]
    worth = acq.total([*parts, *filter(None, [modeller.success()])])
    search = acq.Search(
        stage.domain,
        np.random.default_rng(len(history.trials)),
        around=results.x[results.ranked()[:5]],
        scales=objective.process.kernel.lengthscales,
        tried=stage.tried,
    )
    limits = KnownLimits.of(history.known_constraints, stage, ())
    point = acq.greedily(search, 1, lambda member, _: member.maximize(worth), limits)
    return -math.inf if stage.tried.holds(point)[0] else float(worth.value(point)[0])
