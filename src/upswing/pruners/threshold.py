"""Early stopping of a trial whose reports pass a limit."""

import math
from dataclasses import replace

from upswing.history import FrozenTrial
from upswing.pruners.base import BasePruner, StudyView, at_least, is_due


class ThresholdPruner(BasePruner):
    """Prunes a trial whose latest report is NaN, below ``lower`` or above ``upper``.

    It checks every ``interval_steps``, from step ``n_warmup_steps`` on.
    """

    def __init__(
        self,
        lower: float | None = None,
        upper: float | None = None,
        n_warmup_steps: int = 0,
        interval_steps: int = 1,
    ) -> None:
        if lower is None and upper is None:
            raise TypeError("Give lower, upper or both.")
        self._lower = -math.inf if lower is None else float(lower)
        self._upper = math.inf if upper is None else float(upper)
        at_least(self._lower, upper=self._upper)
        at_least(0, n_warmup_steps=n_warmup_steps)
        at_least(1, interval_steps=interval_steps)
        self._schedule = n_warmup_steps, interval_steps

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        curve = trial.learning_curve
        due = is_due(trial, *self._schedule)
        return due and not self._lower <= curve[curve.steps[-1]] <= self._upper

    def judge(self, study: StudyView, trial: FrozenTrial) -> bool:
        """With several objectives, the limits are those of the first."""
        if len(study.directions) > 1:
            trial = replace(trial, intermediate_values=trial.learning_curve.component(0))
        return self.prune(study, trial)
