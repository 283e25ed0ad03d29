"""Starting trials, alone or as a batch."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral
from typing import TYPE_CHECKING, Any

from upswing.distributions import BaseDistribution
from upswing.history import History, events
from upswing.samplers import Request
from upswing.study import results
from upswing.trial import Trial, planning

if TYPE_CHECKING:
    from upswing.study.study import Study

MAX_BATCH = 500


def start_trials(
    study: "Study",
    count: int,
    fixed: Mapping[str, BaseDistribution],
    lease: str | None = None,
    candidates: Iterable[Mapping[str, Any]] | None = None,
) -> list[Trial]:
    """Start trials, with values for the declared space and ``fixed``. If one fails, all do."""
    if not isinstance(count, Integral) or not 1 <= count <= MAX_BATCH:
        raise ValueError(f"q must be a whole number from 1 to {MAX_BATCH}, not {count!r}.")
    journal = study._journal
    with journal.reading(fresh=bool(fixed)) as history:
        space = history.space | dict(fixed)
        for name, distribution in space.items():
            history.check_kind(name, distribution)
        pool = () if candidates is None else _checked_pool(study, history, space, candidates)
        started = journal.record(*[events.TrialStarted(datetime.now(), lease)] * count)
        trials = [Trial(study, journal, record.number) for record in started]
        try:
            if count > 1 or pool:
                _plan_together(study, history, trials, space, pool)
            for trial in trials if space else ():
                trial._suggest_all(space)
        except BaseException as error:
            # The loop that holds a lease has its interrupted trials run again.
            if lease is None or isinstance(error, ValueError | TypeError):
                for trial in trials:
                    results.finish(journal, results.failed(trial.number, repr(error), ignored=True))
            raise
        return trials


def _plan_together(
    study: "Study",
    history: History,
    trials: list[Trial],
    space: dict[str, BaseDistribution],
    pool: Sequence[Mapping[str, Any]],
) -> None:
    queued = [t for t in trials if history.trials[t.number].system_attrs.get("fixed_params")]
    companions = [trial._suggest_all(space) for trial in queued]
    fresh = [trial for trial in trials if trial not in queued]
    wanted = space or _latest_opening(history)
    if fresh and wanted:
        requests = [Request(trial.number, wanted, {}, companions, pool) for trial in fresh]
        planning.settle(study._journal, study.sampler, requests, ahead=True)


def _checked_pool(
    study: "Study",
    history: History,
    space: dict[str, BaseDistribution],
    candidates: Iterable[Mapping[str, Any]],
) -> list[dict[str, Any]]:
    """Those of the candidates that meet the known constraints."""
    if not study.sampler.takes_candidates or any(c.sums for c in history.known_constraints):
        raise ValueError("candidates need GPSampler, and do not go with a sum(...) constraint.")
    pool = []
    for row in candidates:
        if not space or row.keys() != space.keys():
            raise ValueError(f"A candidate needs just the parameters {list(space)}, not {row}.")
        pool.append({name: distribution.cast(row[name]) for name, distribution in space.items()})
    if not (pool := [row for row in pool if all(c.allows(row) for c in history.known_constraints)]):
        raise ValueError("There is no candidate that meets the parameter constraints.")
    return pool


def _latest_opening(history: History) -> dict[str, BaseDistribution]:
    """What a define-by-run objective will probably ask for first. A sampler expects the rest."""
    for trial in reversed(history.trials):
        for name, distribution in trial.distributions.items():
            return {name: distribution}
    return {}
