"""Restarts: which basin the next local step searches, once the incumbent's has stopped paying."""

import statistics
from typing import NamedTuple

import numpy as np

from upswing.gp.kernel import correlations
from upswing.numerics import Array, Mask
from upswing.surrogate import StudyModel, TrainingData
from upswing.surrogate.training_data import Rows

_NEAR = 0.5
"""Two trials with this correlation under the kernel lie in one basin."""
_AT_REST = 0.005
"""A move by less than this share of each range only refines a point."""


class Basin(NamedTuple):
    """A trial that is better than all near it, and those trials."""

    centre: Array
    members: Mask


def _patience(dimensions: int) -> int:
    """How many trials a basin gets with no gain, before another has a turn."""
    return 4 + 3 * dimensions


def _tolerance(scores: Array) -> float:
    """A gain too small to count: a thousandth of the gain over the first trials."""
    return 1e-3 * float(scores.max() - statistics.median(scores[:5].tolist()))


def has_stalled(data: TrainingData) -> bool:
    """Whether the incumbent has hardly improved for some trials."""
    ties = _ties(data.rows.only(data.rows.violations() == 0))
    return len(ties) > 0 and bool(len(ties) - 1 - np.argmax(ties) >= _patience(1))


def convergence(data: TrainingData) -> float:
    """How many trials have matched the incumbent since it came to rest, in units of patience.

    Along a steep valley every gain looks small, but the incumbent still moves.
    """
    rows = data.rows.only(data.rows.violations() == 0)
    ties = _ties(rows)
    best = rows.x[np.argmax(rows.scores[:, 0])]
    arrival = np.argmax(ties & (np.abs(rows.x - best).max(axis=1) < _AT_REST))
    return float(np.count_nonzero(ties[arrival + 1 :]) / _patience(len(best)))


def _ties(rows: Rows) -> Mask:
    """Which trials are about as good as the best."""
    scores = rows.scores[:, 0]
    return scores >= scores.max() - _tolerance(scores) if len(scores) else rows.allowed


def other_basin(model: StudyModel) -> Basin | None:
    """The basin whose turn it is, unless that is the incumbent's. There must be a feasible trial.

    A basin's turn comes less often the lower it ranks, and the more trials it has had in vain.
    """
    rows = model.data.rows
    feasible = np.flatnonzero(rows.violations() == 0)
    x = rows.x[feasible]
    scores = rows.scores[feasible, 0]
    near = correlations(model.model_list.objectives[0].process.kernel, x, x) > _NEAR
    dimensions = np.full(len(x), x.shape[1])
    if model.encoder.domain.activation:
        active = model.encoder.domain.activation.active(x)
        branches = np.unique(active, axis=0, return_inverse=True)[1].ravel()
        near &= branches[:, None] == branches
        dimensions = active.sum(axis=1)
    order = np.argsort(-scores, kind="stable")
    tolerance = _tolerance(scores)
    roots = order[~np.tril(near[np.ix_(order, order)], -1).any(axis=1)]
    # The first trial that was as good as its basin's best, and how many came there after it.
    reached = (near[roots] & (scores >= scores[roots, None] - tolerance)).argmax(axis=1)
    wasted = (near[roots] & (np.arange(len(x)) > reached[:, None])).sum(axis=1)
    patience = [_patience(count) for count in dimensions[roots].tolist()]
    rank = int(np.argmin((wasted + patience) * (1 + np.arange(len(roots)))))
    members = np.isin(np.arange(len(rows.x)), feasible[near[roots[rank]]])
    return Basin(x[roots[rank]], members) if rank else None
