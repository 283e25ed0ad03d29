"""Starting trials, alone or as a batch."""

from collections.abc import Mapping
from datetime import datetime
from numbers import Integral
from typing import TYPE_CHECKING

from upswing.distributions import BaseDistribution
from upswing.history import History, events
from upswing.samplers import Request
from upswing.study import results
from upswing.trial import Trial

if TYPE_CHECKING:
    from upswing.study.study import Study

MAX_BATCH = 500


def start_trials(study: "Study", count: int, fixed: Mapping[str, BaseDistribution]) -> list[Trial]:
    """Start trials, with values for the declared space and ``fixed``. If one fails, all do."""
    if not isinstance(count, Integral) or not 1 <= count <= MAX_BATCH:
        raise ValueError(f"q must be a whole number from 1 to {MAX_BATCH}, not {count!r}.")
    journal = study._journal
    with journal.reading() as history:
        space = history.space | dict(fixed)
        for name, distribution in space.items():
            history.check_kind(name, distribution)
        trials: list[Trial] = []
        try:
            for _ in range(count):
                number = journal.record_trial(events.TrialStarted(datetime.now())).number
                trials.append(Trial(study, journal, number))
            if count > 1:
                _plan_together(study, history, trials, space)
            for trial in trials:
                trial._suggest_all(space)
        except BaseException as error:
            for trial in trials:
                study._finish(results.failed(trial.number, repr(error), interrupted=True))
            raise
        return trials


def _plan_together(
    study: "Study", history: History, trials: list[Trial], space: dict[str, BaseDistribution]
) -> None:
    queued = [t for t in trials if history.trials[t.number].system_attrs.get("fixed_params")]
    companions = [trial._suggest_all(space) for trial in queued]
    fresh = [trial for trial in trials if trial not in queued]
    wanted = space or _latest_opening(history)
    if fresh and wanted:
        requests = [Request(trial.number, wanted, {}, companions) for trial in fresh]
        for trial, plan in zip(fresh, study.sampler.plan_batch(history, requests), strict=True):
            trial._adopt(plan)


def _latest_opening(history: History) -> dict[str, BaseDistribution]:
    """What a define-by-run objective will probably ask for first. A sampler expects the rest."""
    for trial in reversed(history.trials):
        for name, distribution in trial.distributions.items():
            return {name: distribution}
    return {}
