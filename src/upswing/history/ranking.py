"""The one definition of feasible and best, on arrays of scores (n, objectives)."""

from collections.abc import Iterable

import numpy as np

from upswing.numerics import Array, Indices, Mask
from upswing.numerics.pareto import undominated


def violations(allowed: Mask, slacks: Iterable[Array]) -> Array:
    """The constraint violation of each row: ``sum log(1 + max(-slack, 0))``, or zero if feasible.

    It is infinite if the row breaks a known constraint, or lacks an outcome constraint.
    """
    total = np.where(allowed, 0.0, np.inf)
    for slack in slacks:
        total += np.log1p(np.where(np.isnan(slack), np.inf, np.maximum(-slack, 0)))
    return total


def ranked(scores: Array, violation: Array) -> Indices:
    """The rows, best first: feasible ones by score or Pareto rank, and the rest by violation."""
    rank = -scores[:, 0] if scores.shape[1] == 1 else pareto_ranks(scores, violation == 0)
    return np.lexsort([rank, violation])


def pareto_ranks(scores: Array, counted: Mask) -> Array:
    """The front of each counted row, by non-dominated sorting. Lower is better."""
    import moocore

    ranks = np.zeros(len(scores))
    if counted.any():
        ranks[counted] = moocore.pareto_rank(bounded(scores[counted]), maximise=True)
    return ranks


def pareto_set(scores: Array, feasible: Mask, ties: bool = False) -> Indices:
    """The feasible rows that no other dominates. Of equals, the first, or with ``ties`` all."""
    scores = bounded(scores)
    rows = np.flatnonzero(undominated(scores[None], feasible[None])[0])
    if not ties:
        return rows
    kinds = np.unique(scores, axis=0, return_inverse=True)[1].ravel()
    return np.flatnonzero(feasible & np.isin(kinds, kinds[rows]))


def bounded(scores: Array) -> Array:
    """Infinities brought in to just beyond the finite scores."""
    edge = np.abs(scores).max(axis=0, where=np.isfinite(scores), initial=1.0)
    edge += np.minimum(edge, np.finfo(float).max - edge)
    return np.asarray(np.clip(scores, -edge, edge))


def concordance(first: Array, second: Array) -> float:
    """How alike two sets of scores (n, k) rank the same n trials, in the objective where least so.

    It is Kendall's statistic, in its standard deviations for unrelated ranks. NaN counts as a tie.
    """
    n = len(first)
    votes = np.sign(first[:, None] - first) * np.sign(second[:, None] - second)
    spread = np.sqrt(max(n * (n - 1) * (2 * n + 5) / 18, 1))
    return float(np.nansum(votes, axis=(0, 1)).min() / 2 / spread)
