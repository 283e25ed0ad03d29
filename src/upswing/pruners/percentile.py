"""Pruning the trials that trail the complete ones at the same step."""

import math

import numpy as np

from upswing.history import FrozenTrial, Objective
from upswing.pruners.base import COMPLETE, BasePruner, StudyView, at_least, comparable, is_due


class PercentilePruner(BasePruner):
    """Prunes a trial whose best report is outside the best ``percentile`` at its latest step.

    Args:
        percentile: The share to keep, from 0 to 100.
        n_startup_trials: Prune nothing until this many trials are complete.
        n_warmup_steps: Prune nothing before this step.
        interval_steps: Steps between checks.
        n_min_trials: Prune nothing at a step that fewer complete trials have reported.
    """

    def __init__(
        self,
        percentile: float,
        n_startup_trials: int = 5,
        n_warmup_steps: int = 0,
        interval_steps: int = 1,
        *,
        n_min_trials: int = 1,
    ) -> None:
        if not 0 <= percentile <= 100:
            raise ValueError(f"percentile must be from 0 to 100, not {percentile}.")
        at_least(0, n_startup_trials=n_startup_trials, n_warmup_steps=n_warmup_steps)
        at_least(1, interval_steps=interval_steps, n_min_trials=n_min_trials)
        self._percentile, self._n_min_trials = percentile, n_min_trials
        self._n_startup_trials, self._schedule = n_startup_trials, (n_warmup_steps, interval_steps)

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        complete = comparable(study, trial, COMPLETE)
        if len(complete) < max(self._n_startup_trials, 1) or not is_due(trial, *self._schedule):
            return False
        objective, curve = Objective(study.direction), trial.learning_curve
        if math.isnan(best := curve.best_score(objective, len(curve))):
            return True
        step = curve.steps[-1]
        reports = [t.intermediate_values[step] for t in complete if step in t.intermediate_values]
        numbers = [value for value in reports if not math.isnan(value)]
        if len(reports) < self._n_min_trials or not numbers:
            return False
        if objective.target is not None:
            return best < float(
                np.percentile(objective.score(np.array(numbers)), 100 - self._percentile)
            )
        # Taken of the values and not the scores, so that a tie rounds as it does in Optuna.
        share = 100 - self._percentile if objective.maximises else self._percentile
        with np.errstate(invalid="ignore"):
            return best < objective.score(float(np.percentile(numbers, share)))


class MedianPruner(PercentilePruner):
    """The median stopping rule: a `PercentilePruner` that keeps the better half."""

    def __init__(
        self,
        n_startup_trials: int = 5,
        n_warmup_steps: int = 0,
        interval_steps: int = 1,
        *,
        n_min_trials: int = 1,
    ) -> None:
        super().__init__(
            50.0, n_startup_trials, n_warmup_steps, interval_steps, n_min_trials=n_min_trials
        )
