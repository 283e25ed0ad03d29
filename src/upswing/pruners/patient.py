"""Early stopping of a trial that has stopped improving."""

import math
from itertools import filterfalse

from upswing.history import FrozenTrial, Objective
from upswing.pruners.base import BasePruner, StudyView, at_least


class PatientPruner(BasePruner):
    """Lets another pruner act only on a trial that has stopped improving. With None, it prunes.

    A trial has stopped once its last ``patience + 1`` reports all trail its best earlier one by
    more than ``min_delta``.
    """

    def __init__(
        self, wrapped_pruner: BasePruner | None, patience: int, min_delta: float = 0.0
    ) -> None:
        at_least(0, patience=patience, min_delta=min_delta)
        self._wrapped = wrapped_pruner
        self._recent = patience + 1
        self._min_delta = min_delta
        self.compares_trials = wrapped_pruner is not None and wrapped_pruner.compares_trials

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        objective = Objective(study.direction)
        curve = trial.learning_curve
        earlier = curve.best_score(objective, max(len(curve) - self._recent, 0))
        scores = (objective.score(curve[step]) for step in curve.steps[-self._recent :])
        recent = max(filterfalse(math.isnan, scores), default=math.nan)
        if not earlier - self._min_delta > recent:
            return False
        return self._wrapped is None or self._wrapped.prune(study, trial)
