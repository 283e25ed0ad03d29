"""Selection of the best trials, for the samplers that need only their order."""

from collections.abc import Callable

import numpy as np

from upswing.history import History, TrialState, ranking
from upswing.numerics import Array, Indices
from upswing.numerics.pareto import largest_hypervolume

Thinning = Callable[[Array, int], Indices]
"""Chooses so many rows of a front's scores (n, objectives)."""


def best(history: History, numbers: Indices, count: int, thin: Thinning) -> Indices:
    """So many of these complete or pruned trials; for one objective, in order.

    Feasible complete ones come first: by value, by whole Pareto fronts or, with no objective, the
    latest. Pruned ones follow, by how far they got, and then infeasible ones by their violation.
    """
    scores = history.outcomes.scores()
    violation = history.outcomes.violations()
    is_feasible = violation[numbers] == 0
    feasible = numbers[is_feasible]
    if scores.shape[1] == 0:
        chosen = feasible[::-1][:count]
    elif scores.shape[1] == 1:
        chosen = feasible[(-scores[:, 0][feasible]).argsort(kind="stable")[:count]]
    else:
        chosen = feasible[_by_fronts(ranking.bounded(scores[feasible]), count, thin)]
    if len(chosen) == count:
        return chosen
    complete = history.roster.in_state(TrialState.COMPLETE)[numbers]
    pruned = sorted(numbers[~complete].tolist(), key=lambda number: _progress(history, number))
    infeasible = numbers[complete & ~is_feasible]
    infeasible = infeasible[np.argsort(violation[infeasible], kind="stable")]
    return np.concatenate([chosen, np.array(pruned, np.intp), infeasible])[:count]


def by_hypervolume(front: Array, count: int) -> Indices:
    """The rows that add the most volume, above a point just beyond the worst of them."""
    worst = front.min(axis=0)
    reference = np.where(worst == 0, -1e-12, np.minimum(1.1 * worst, 0.9 * worst))
    return largest_hypervolume(front, reference, count)


def by_crowding(front: Array, count: int) -> Indices:
    """The rows of largest crowding distance (Deb et al. 2002). The extremes come first."""
    room = np.zeros(len(front))
    for column in front.T:
        if span := np.ptp(column):
            order = np.argsort(column, kind="stable")
            room[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / span
            room[order[[0, -1]]] = np.inf
    return np.argsort(-room, kind="stable")[:count]


def _by_fronts(scores: Array, count: int, thin: Thinning) -> Indices:
    """So many rows: whole fronts in order, and then the next front thinned to fit."""
    if len(scores) <= count or not count:
        return np.arange(min(len(scores), count))
    ranks = ranking.pareto_ranks(scores, np.ones(len(scores), bool))
    last = np.sort(ranks)[count - 1]
    whole = np.flatnonzero(ranks < last)
    split = np.flatnonzero(ranks == last)
    return np.concatenate([whole, split[thin(scores[split], count - len(whole))]])


def _progress(history: History, number: int) -> tuple[float, float]:
    """Smaller for a pruned trial that got further, or as far with a better value."""
    trial = history.trials[number]
    step = trial.last_step
    loss = -history.problem.objectives[0].score(trial.values[0]) if trial.values else np.inf
    return (1 if step is None else -step), loss
