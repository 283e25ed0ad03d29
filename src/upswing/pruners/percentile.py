"""Pruning the trials that trail the complete ones at the same step."""

import math
from dataclasses import dataclass, field

import numpy as np

from upswing.history import FrozenTrial, Objective
from upswing.pruners.base import COMPLETE, BasePruner, StudyView, at_least, comparable, is_due


@dataclass(eq=False, repr=False)
class PercentilePruner(BasePruner):
    """Prunes a trial whose best report is outside the best ``percentile`` at its latest step.

    Args:
        percentile: The share to keep, from 0 to 100.
        n_startup_trials: Prune nothing until this many trials are complete.
        n_warmup_steps: Prune nothing before this step.
        interval_steps: Steps between checks.
        n_min_trials: Prune nothing at a step that fewer complete trials have reported.
    """

    percentile: float
    n_startup_trials: int = 5
    n_warmup_steps: int = 0
    interval_steps: int = 1
    n_min_trials: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 <= self.percentile <= 100:
            raise ValueError(f"percentile must be from 0 to 100, not {self.percentile}.")
        at_least(0, n_startup_trials=self.n_startup_trials, n_warmup_steps=self.n_warmup_steps)
        at_least(1, interval_steps=self.interval_steps, n_min_trials=self.n_min_trials)

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        if not is_due(trial, self.n_warmup_steps, self.interval_steps):
            return False
        complete = comparable(study, trial, COMPLETE)
        if len(complete) < max(self.n_startup_trials, 1):
            return False
        objective = Objective(study.direction)
        curve = trial.learning_curve
        best = curve.best_score(objective, len(curve))
        if math.isnan(best):
            return True
        step = curve.steps[-1]
        reports = [t.intermediate_values[step] for t in complete if step in t.intermediate_values]
        scores = [objective.score(value) for value in reports if not math.isnan(value)]
        if len(reports) < self.n_min_trials or not scores:
            return False
        with np.errstate(invalid="ignore"):
            if objective.direction == "minimize":  # So that a tie rounds as it does in Optuna.
                return bool(-best > np.percentile(np.negative(scores), self.percentile))
            return bool(best < np.percentile(scores, 100 - self.percentile))


@dataclass(eq=False, repr=False)
class MedianPruner(PercentilePruner):
    """The median stopping rule: a `PercentilePruner` that keeps the better half."""

    percentile: float = field(default=50.0, init=False)
