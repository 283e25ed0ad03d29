"""Whether a trial can still catch up, by how far the complete trials' gaps have changed.

A trial's *gap* is how far it trails a leader after the same share of their steps. For a complete
trial, the gap at the end is known too. Where those two differ much, early ranks cannot be trusted,
and it takes a wide gap to stop a trial.
"""

import math

import numpy as np

from upswing.history import FrozenTrial, ranking
from upswing.numerics import Array
from upswing.surrogate.reports import Reports

_FEWEST_OTHERS = 2
_FOR_FEW = 6.0
"""As in Student's t, the margin grows by this over the number of trials that it is judged by."""
_LIKE = 2.0
"""A complete trial is like this one if its gap is at most so many times as wide."""


def is_hopeless(
    reports: Reports, trial: FrozenTrial, rivals: list[FrozenTrial], margin: float
) -> bool:
    """Whether some feasible one of these complete trials is out of reach in every objective.

    The ``margin`` is in standard deviations of the change in a gap.
    """
    share = reports.horizon.share(trial)
    own = reports.scores(trial)
    outcomes = reports.history.outcomes
    numbers = np.array([rival.number for rival in rivals], int)
    then = np.array([reports.scores(rival, share) for rival in rivals]).reshape(-1, len(own))
    is_known = np.isfinite(then).all(axis=1)
    then = then[is_known]
    ends = outcomes.scores()[numbers[is_known]]
    if len(then) <= _FEWEST_OTHERS:
        return False
    for leader in ranking.pareto_set(ends, outcomes.violations()[numbers[is_known]] == 0):
        gaps = np.delete(then[leader] - then, leader, axis=0)
        final_gaps = np.delete(ends[leader] - ends, leader, axis=0)
        columns = zip(then[leader] - own, gaps.T, final_gaps.T, strict=True)
        if all(gap > _reach(gap, early, final, margin) for gap, early, final in columns):
            return True
    return False


def _reach(gap: float, gaps: Array, final_gaps: Array, margin: float) -> float:
    """The widest gap that a trial with about this one might still close."""
    order = np.argsort(np.abs(gaps))
    alike = order[: max(np.count_nonzero(np.abs(gaps) <= _LIKE * gap), _FEWEST_OTHERS)]
    reach = _bound(gaps[alike] - final_gaps[alike], len(alike), margin)
    # In a running total, all gaps grow by one factor, which changes no rank.
    growth = gaps @ final_gaps
    if 0 < growth < final_gaps @ final_gaps:
        changes = gaps - final_gaps * (growth / (final_gaps @ final_gaps))
        reach = min(reach, 2 * _bound(changes, len(gaps) - 1, margin))
    return reach


def _bound(changes: Array, freedom: int, margin: float) -> float:
    return (margin + _FOR_FEW / freedom) * math.sqrt(changes @ changes / freedom)
