"""Pruning by a paired test, for objectives that average over folds or test cases."""

import warnings

import numpy as np

from upswing.history import FrozenTrial, Objective
from upswing.pruners.base import COMPLETE, BasePruner, StudyView, at_least, best_of, comparable


class WilcoxonPruner(BasePruner):
    """Prunes a trial once a signed-rank test says that it is worse than the best trial.

    Report each case's score with the case's number as the step, in any order.

    Args:
        p_threshold: The p-value below which a trial stops.
        n_startup_steps: The fewest cases to judge by.
    """

    def __init__(self, *, p_threshold: float = 0.1, n_startup_steps: int = 2) -> None:
        if not 0 <= p_threshold <= 1:
            raise ValueError(f"p_threshold must be from 0 to 1, not {p_threshold}.")
        at_least(0, n_startup_steps=n_startup_steps)
        self._p_threshold = p_threshold
        self._fewest = max(2, n_startup_steps)

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        from scipy.stats import wilcoxon

        leader = best_of(study, comparable(study, trial, COMPLETE))
        if leader is None:
            return False
        score = Objective(study.direction).score
        own = trial.intermediate_values
        best = leader.intermediate_values
        if not np.isfinite([*own.values(), *best.values()]).all():
            warnings.warn("WilcoxonPruner cannot judge by infinity or NaN.", stacklevel=4)
            return False
        leads = [score(own[step]) - score(best[step]) for step in sorted(own.keys() & best.keys())]
        if len(leads) < self._fewest:
            return False
        if np.mean([*map(score, own.values())]) >= np.mean([*map(score, best.values())]):
            return False
        test = wilcoxon(leads, zero_method="zsplit", alternative="less")
        return bool(test.pvalue < self._p_threshold)
