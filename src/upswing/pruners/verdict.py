"""How `GPPruner` decides."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upswing.history import FrozenTrial, History, TrialState
from upswing.numerics.threads import one_blas_thread
from upswing.surrogate.curves import LOWEST_RUNG
from upswing.surrogate.forecast import Forecaster
from upswing.surrogate.reports import Horizon, recent_complete

Note = dict[str, Any]

_STREAK = 3
"""This many reports in a row that are not finite show that a run has diverged."""
_SPARED = 8


@dataclass
class _Watch:
    """What is kept of a running trial between its steps, until another trial ends."""

    ended: int
    """How many trials had ended when the horizon and the forecaster were made."""
    horizon: Horizon | None
    forecaster: Forecaster | None = None
    rung: int = LOWEST_RUNG - 1
    """The last rung at which it was judged."""
    note: Note | None = None


def verdict(history: History, number: int) -> Note | None:
    """Why the trial should stop, or None if it should go on."""
    trial = history.trials[number]
    step = trial.last_step
    if step is None:
        return None
    watch = _watch(history, number)
    if watch.horizon is None or watch.horizon.share(trial, step) >= 1:
        return None
    rung = math.floor(math.log2(watch.horizon.share(trial, step)))
    if _has_diverged(history, trial):
        watch.note = {"reason": "Its reports are no longer finite.", "step": step}
    elif rung > watch.rung and rung >= _first_rung(number):
        watch.rung = rung
        watch.note = _by_forecast(history, watch, trial)
    if watch.note is not None and _leads(history, watch, trial):
        watch.note = None
    return watch.note


def _watch(history: History, number: int) -> _Watch:
    watches: dict[int, _Watch] = history.scratch.setdefault("pruner", {})
    ended = history.roster.counts[TrialState.COMPLETE] + history.roster.counts[TrialState.PRUNED]
    if number not in watches:
        for old in [n for n in watches if not history.roster.is_open(n)]:
            del watches[old]
        watches[number] = _Watch(ended, Horizon.of(history))
    elif watches[number].ended != ended:
        watches[number] = replace(
            watches[number], ended=ended, horizon=Horizon.of(history), forecaster=None
        )
    return watches[number]


def _forecaster(history: History, watch: _Watch, trial: FrozenTrial) -> Forecaster | None:
    watch.forecaster = watch.forecaster or Forecaster.of(history, trial.number)
    return watch.forecaster


def _first_rung(number: int) -> int:
    """One trial in eight runs at least half way, so that the model sees slow starters catch up.

    The first such comes late in the start-up, most of whose trials are not worth it.
    """
    return -1 if number % _SPARED == 0 and number != _SPARED else -4


def _by_forecast(history: History, watch: _Watch, trial: FrozenTrial) -> Note | None:
    with one_blas_thread, suppress(np.linalg.LinAlgError):
        forecaster = _forecaster(history, watch, trial)
        forecast = forecaster and forecaster.forecast(trial)
        if forecast and forecast.log_advantage < 0:
            predicted, low, high = np.hstack([end.interval() for end in forecast.ends]).tolist()
            reason = "A new trial is expected to gain more for the same cost."
            return {
                "reason": reason,
                "step": trial.last_step,
                "predicted": predicted,
                "low": low,
                "high": high,
            }
    return None


def _has_diverged(history: History, trial: FrozenTrial) -> bool:
    """Whether its latest reports are not finite, which no complete trial's were at that step."""

    def is_finite(report: Any) -> bool:
        return all(map(math.isfinite, report if isinstance(report, tuple) else [report]))

    curve = trial.learning_curve
    steps = curve.steps[-_STREAK:]
    if len(steps) < _STREAK or any(is_finite(curve[step]) for step in steps):
        return False
    theirs = [other.intermediate_values.get(steps[-1], 0.0) for other in recent_complete(history)]
    return all(map(is_finite, theirs))


def _leads(history: History, watch: _Watch, trial: FrozenTrial) -> bool:
    """Whether it would be among the best trials if it ended now, as it may be about to."""
    forecaster = _forecaster(history, watch, trial)
    return forecaster is not None and forecaster.leads(trial)
