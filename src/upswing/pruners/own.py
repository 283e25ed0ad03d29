"""Pruning a trial by its own reports."""

import math

from upswing.history import FrozenTrial
from upswing.pruners.base import BasePruner, StudyView, at_least, is_due, top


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
        reports = trial.intermediate_values
        due = is_due(trial, *self._schedule)
        return due and not self._lower <= reports[max(reports)] <= self._upper

    def judge(self, study: StudyView, trial: FrozenTrial) -> bool:
        """With several objectives, the limits are those of the first."""
        if len(study.directions) > 1:
            trial = trial.copy()
            trial.intermediate_values = {s: v[0] for s, v in trial.intermediate_values.items()}
        return self.prune(study, trial)


class PatientPruner(BasePruner):
    """Lets another pruner act only on a trial that has stopped improving. With None, it prunes.

    A trial has stopped once its last ``patience + 1`` reports all trail its best earlier one by
    more than ``min_delta``.
    """

    def __init__(
        self, wrapped_pruner: BasePruner | None, patience: int, min_delta: float = 0.0
    ) -> None:
        at_least(0, patience=patience, min_delta=min_delta)
        self._wrapped, self._recent, self._min_delta = wrapped_pruner, patience + 1, min_delta
        self.compares_trials = wrapped_pruner is not None and wrapped_pruner.compares_trials

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        scores = [study.direction.sign * v for _, v in sorted(trial.intermediate_values.items())]
        earlier, recent = scores[: -self._recent], scores[-self._recent :]
        if not earlier or not top(earlier) - self._min_delta > top(recent):
            return False
        return self._wrapped is None or self._wrapped.prune(study, trial)
