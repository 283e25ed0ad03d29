"""The ask half of ask-and-tell: starting trials, alone or as a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.history import History, events, now
from upswing.samplers import BaseSampler, Request
from upswing.storages.journal import Journal
from upswing.study import tell
from upswing.trial import Trial, planning

MAX_BATCH = 500


def start_trials(
    journal: Journal,
    sampler: BaseSampler,
    trial_of: Callable[[int], Trial],
    count: int,
    fixed: Mapping[str, BaseDistribution],
    lease: str | None = None,
    candidates: Iterable[Mapping[str, Any]] | None = None,
) -> list[Trial]:
    """Start trials, with values for the declared space and ``fixed``. If one fails, all do."""
    if not isinstance(count, Integral) or not 1 <= count <= MAX_BATCH:
        raise ValueError(f"q must be a whole number from 1 to {MAX_BATCH}, not {count!r}.")
    with journal.reading(fresh=bool(fixed) or candidates is not None) as history:
        for name, distribution in fixed.items():
            history.check_kind(name, distribution)
        pool = (
            ()
            if candidates is None
            else _checked_pool(sampler, history, history.space | dict(fixed), candidates)
        )
        started = journal.record(*[events.TrialStarted(now(), lease)] * count)
        # Starting has read the log to its end, with any space that another worker has declared.
        space = history.space | dict(fixed)
        trials = [trial_of(record.number) for record in started]
        try:
            if count > 1 or pool:
                _plan_together(journal, sampler, history, trials, space, pool)
            for trial in trials if space else ():
                trial.suggest_all(space)
        except BaseException as error:
            # The loop that holds a lease has its interrupted trials run again.
            if lease is None or isinstance(error, ValueError | TypeError):
                for trial in trials:
                    tell.finish(journal, tell.failed(trial.number, repr(error), discarded=True))
            raise
        return trials


def _plan_together(
    journal: Journal,
    sampler: BaseSampler,
    history: History,
    trials: list[Trial],
    space: dict[str, BaseDistribution],
    pool: Sequence[Mapping[str, Any]],
) -> None:
    queued = [t for t in trials if history.trials[t.number].fixed_params]
    companions = [trial.suggest_all(space) for trial in queued]
    fresh = [trial for trial in trials if trial not in queued]
    wanted = space or _latest_opening(history)
    if fresh and wanted:
        requests = [Request(trial.number, wanted, {}, companions, pool) for trial in fresh]
        planning.make_plans(journal, sampler, requests, ahead=True)


def _checked_pool(
    sampler: BaseSampler,
    history: History,
    space: dict[str, BaseDistribution],
    candidates: Iterable[Mapping[str, Any]],
) -> list[dict[str, Any]]:
    """Those of the candidates that meet the known constraints."""
    if not sampler.takes_candidates or any(c.sums for c in history.known_constraints):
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
