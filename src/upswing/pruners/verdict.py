"""How `GPPruner` decides."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.rungs import TOP, rung_of
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.pruners.base import has_same_conditions
from upswing.pruners.comeback import is_hopeless
from upswing.surrogate.baseline import is_baseline
from upswing.surrogate.curves import CurveModel
from upswing.surrogate.inputs import ModelInputs
from upswing.surrogate.metric_model import log_chances_to_lead
from upswing.surrogate.reports import Reports

Note = dict[str, Any]

_STREAK = 3
"""This many reports in a row that are not finite show that a run has diverged."""
_FIRST_CHECK = 1 / 16
_CHECKS_PER_DOUBLING = 4
_FEWEST_REPORTS = 3
"""Fewer cannot show whether a run is still speeding up."""
_MARGIN = 2.0
_MARGIN_IF_SCARCE = 1.0
"""For `is_hopeless`. Where steps are scarce, those that a stop saves go to another trial."""
_LEAST_CHANCE = 0.1
"""Where steps are scarce, a trial also needs this chance to win, by the model of the curves."""


@dataclass
class _Watch:
    """What is kept of a running trial between its steps. It only saves time."""

    complete: int = -1
    """How many trials were complete when the reports were read."""
    reports: Reports | None = None
    check: float = -math.inf
    """The last check that it has had. They are counted from the end, which is 0."""
    note: Note | None = None


def verdict(history: History, number: int) -> Note | None:
    """Why the trial should stop, or None if it should go on."""
    trial = history.trials[number]
    if trial.last_step is None:
        return None
    watch = _watch(history, number)
    reports = watch.reports
    if reports is None or watch.note is not None:
        return watch.note
    share = reports.horizon.share(trial)
    if share >= 1 or is_baseline(history, number):
        return None
    if reports.has_diverged(trial, _STREAK):
        if not (reports.keeps_best and _beats_the_front(history, reports.scores(trial))):
            watch.note = {"reason": "Its reports are no longer finite.", "step": trial.last_step}
        return watch.note
    check = math.floor(_CHECKS_PER_DOUBLING * math.log2(share))
    if share >= _FIRST_CHECK and check > watch.check:
        has_doubled = check // _CHECKS_PER_DOUBLING * _CHECKS_PER_DOUBLING > watch.check
        watch.check = check
        with one_blas_thread:
            judge = _Judge(reports, trial)
            reason = judge.reason(asks_the_model=has_doubled)
            if reason:
                watch.note = {"reason": reason, "step": trial.last_step} | judge.forecast()
    return watch.note


def _watch(history: History, number: int) -> _Watch:
    watches: dict[int, _Watch] = history.scratch.setdefault("pruner", {})
    if number not in watches:
        for old in [n for n in watches if not history.roster.is_open(n)]:
            del watches[old]
    watch = watches.setdefault(number, _Watch())
    complete = history.roster.counts[TrialState.COMPLETE]
    if watch.complete != complete:
        watch.complete = complete
        watch.reports = Reports.of(history)
    return watch


@dataclass(frozen=True)
class _Judge:
    """One check of a trial."""

    reports: Reports
    trial: FrozenTrial

    def reason(self, asks_the_model: bool) -> str | None:
        """Why the trial should stop, if it should. The model takes longer than the other rules."""
        reports = self.reports
        trial = self.trial
        history = reports.history
        if any(miss > 0 for miss in trial.constraints.values()):
            return "It has broken a constraint."
        scores = reports.scores(trial)
        if not (reports.is_trusted and np.isfinite(scores).all()):
            return None
        pace = reports.pace(trial)
        if pace.any() and _beats_the_front(history, scores + pace):
            return None
        rung = None if history.problem.fidelity else rung_of(trial)
        if rung is not None and rung < TOP:
            has_had_its_share = reports.horizon.share(trial) >= rung
            return "It has had its share of the budget, for now." if has_had_its_share else None
        if any(earlier.state is TrialState.PRUNED for earlier in trial.chain):
            return None  # A second chance is not cut short.
        may_end_now = reports.keeps_best or not reports.horizon.is_known
        if may_end_now and _beats_the_front(history, scores):
            return None
        if reports.horizon.share(trial) < reports.misleading:
            return None
        if rung is not None and asks_the_model and self._chance() < _LEAST_CHANCE:
            return "It is unlikely to win, and a new trial can use the steps."
        rivals = [each for each in reports.complete if has_same_conditions(history, each, trial)]
        margin = _MARGIN if rung is None else _MARGIN_IF_SCARCE
        has_enough = len(trial.intermediate_values) >= _FEWEST_REPORTS
        if has_enough and is_hopeless(reports, trial, rivals, margin):
            return "It trails the best trial by more than trials make up."
        return None

    def forecast(self) -> Note:
        """Where the trial would end in each objective, with 95% intervals, if that can be said."""
        if self._curves is None:
            return {}
        intervals = np.hstack([end.interval() for end in self._curves.ends([self.trial.number])])
        return dict(zip(("predicted", "low", "high"), intervals.tolist(), strict=True))

    def _chance(self) -> float:
        """The chance that no feasible complete trial's setting would be better in every way."""
        curves = self._curves
        if curves is None:
            return 1.0
        encoder = curves.fitter.encoder
        is_rival = (curves.history.outcomes.violations()[encoder.numbers] == 0) & encoder.reachable
        x = curves.points([self.trial.number, *encoder.numbers[is_rival]], TOP)
        conditions = encoder.columns(curves.history.problem.unchosen)
        x[:, conditions] = x[0, conditions]
        return float(np.exp(log_chances_to_lead(curves.models, x[:1], x[1:])[0]))

    @cached_property
    def _curves(self) -> CurveModel | None:
        """With the sampler's last fit, which is quicker than a new one, and nearly the same."""
        history = self.reports.history
        inputs = ModelInputs.whole(history, history.memos)
        curves = inputs and CurveModel.of(self.reports, inputs.fitter, inputs.related, refit=False)
        with suppress(np.linalg.LinAlgError):
            if curves and self.trial.number in curves.unfinished and curves.models:
                return curves
        return None


def _beats_the_front(history: History, scores: Array) -> bool:
    """Whether no feasible trial's result is as good as these scores in every objective."""
    outcomes = history.outcomes
    results = outcomes.scores()[outcomes.violations() == 0]
    return bool((scores > results).any(axis=1).all())
