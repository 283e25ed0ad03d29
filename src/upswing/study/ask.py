"""The ask half of ask-and-tell: starting trials, alone or as a batch."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.history import History, Setting, events, now
from upswing.samplers import BaseSampler, Request
from upswing.storages.journal import Journal
from upswing.study import roles, tell
from upswing.trial import Trial, planning

MAX_BATCH = 500


@dataclass(frozen=True)
class Order:
    """What is asked of a study: the arguments of `Study.ask_batch`, or the lease of a loop."""

    count: int = 1
    fixed: Mapping[str, BaseDistribution] = field(default_factory=dict)
    candidates: Iterable[Mapping[str, Any]] | None = None
    given: Mapping[str, Any] | None = None
    shared: Sequence[str] | None = None
    lease: str | None = None


def start_trials(
    journal: Journal, sampler: BaseSampler, trial_of: Callable[[int], Trial], order: Order
) -> list[Trial]:
    """Start trials, with values for the declared and the fixed space. If one fails, all do."""
    if not isinstance(count := order.count, Integral) or not 1 <= count <= MAX_BATCH:
        raise ValueError(f"q must be a whole number from 1 to {MAX_BATCH}, not {count!r}.")
    with journal.reading(fresh=order.lease is None) as history:
        for name, distribution in order.fixed.items():
            history.check_kind(name, distribution)
        space = history.space | dict(order.fixed)
        given = roles.conditions(history, order.given, space)
        roles.check_possible(history, given)
        shared = history.shared if order.shared is None else order.shared
        held = _held_values(history, order, given, shared)
        pool = _checked_pool(sampler, history, space, order.candidates, given)
        if pool and count > len(history.roster.queue) and not _having(pool, held):
            raise ValueError(f"There is no candidate that has {held}.")
        if given or order.shared is not None or history.roles.context or history.roles.shared:
            _declare_roles(journal, history, order, given, shared)
        if history.sources and _is_wholly_known(history):
            for source in history.sources:
                source.check_overlap([*history.columns, *order.fixed])
        started = journal.record(*[events.TrialStarted(now(), order.lease)] * count)
        # Starting has read the log to its end, with any space that another worker has declared.
        space = history.space | dict(order.fixed)
        trials = [trial_of(record.number) for record in started]
        try:
            if count > 1 or pool:
                _plan_together(journal, sampler, history, trials, space, pool, held)
            else:
                _hold(journal, history, trials, held)
            for trial in trials if space else ():
                trial.suggest_all(space)
        except BaseException as error:
            # The loop that holds a lease has its interrupted trials run again.
            if order.lease is None or isinstance(error, ValueError | TypeError):
                for trial in trials:
                    tell.finish(journal, tell.failed(trial.number, repr(error), discarded=True))
            raise
        return trials


def _held_values(
    history: History, order: Order, given: dict[str, Any], shared: Sequence[str]
) -> dict[str, Any]:
    """What all the trials get: the given values, and the shared ones that were queued."""
    queued = [history.trials[n].fixed_params for n in islice(history.roster.queue, order.count)]
    if not (order.lease and history.roster.retries):
        for own in [*queued, {}][: order.count]:
            roles.check_given(history, {*given, *own})
    held = dict(given)
    for name, value in ((name, own[name]) for own in queued for name in shared if name in own):
        if held.setdefault(name, value) != value:
            raise ValueError(f"A batch shares {name!r}, but its queued trials differ in that.")
    return held


def _declare_roles(
    journal: Journal, history: History, order: Order, given: dict[str, Any], shared: Sequence[str]
) -> None:
    known = {*history.columns, *order.fixed}
    # A define-by-run objective has yet to name its parameters, if no trial has completed.
    is_new = not (history.space or history.branches)
    if is_new and not isinstance(shared, str):
        roles.check_names(shared, known)
    context = [*history.context, *given]
    roles.declare(journal, history, context, shared, known.union(given) if is_new else known)


def _is_wholly_known(history: History) -> bool:
    """Whether a trial has completed, and no choice is left that could lead to more parameters."""
    columns = history.columns.values()
    choices = ((c, choice) for c in columns for choice in getattr(c.distribution, "choices", ()))
    return any(history.branches) and all(c.code(choice) is not None for c, choice in choices)


def _hold(journal: Journal, history: History, trials: list[Trial], held: dict[str, Any]) -> None:
    """Give these values to the trials, as if they had been queued with them."""
    for trial in trials if held else ():
        values = {**history.trials[trial.number].fixed_params, **held}
        journal.record(events.TrialAttrSet(trial.number, "fixed_params", values, system=True))
        if trial.number in history.roster.reruns:  # Its old values may not go with these.
            setting = {n: each.value for n, each in history.plans[trial.number].items()} | values
            if not all(constraint.allows(setting) for constraint in history.known_constraints):
                journal.record(events.TrialPlanned(trial.number, {}, {}, {}))


def _plan_together(
    journal: Journal,
    sampler: BaseSampler,
    history: History,
    trials: list[Trial],
    space: dict[str, BaseDistribution],
    pool: Sequence[Mapping[str, Any]],
    held: dict[str, Any],
) -> None:
    known = {name: column.distribution for name, column in history.columns.items()} | space
    shared = {n: known[n] for n in history.roles.shared if n in space or n in history.shared}
    queued = [t for t in trials if history.trials[t.number].fixed_params]
    fresh, companions = [trial for trial in trials if trial not in queued], []
    if pool and fresh and not shared.keys() <= held.keys():
        queued = []  # They wait for shared values that the pool has.
    for trial in queued:
        _hold(journal, history, [trial], held)
        companions.append(values := trial.suggest_all(space | shared))
        held |= {name: values[name] for name in shared}

    def plans() -> list[dict[str, Setting]]:
        pinned = {n: Setting(known[n].cast(v), known[n]) for n, v in held.items() if n in known}
        asked = (space or _latest_opening(history, held)) | shared
        if not (fresh and (wanted := {n: d for n, d in asked.items() if n not in held})):
            return []
        rows = _having(pool, held)
        requests = [Request(trial.number, wanted, pinned, companions, rows) for trial in fresh]
        return planning.make_plans(journal, sampler, requests, ahead=True)

    if (planned := plans()) and (names := [name for name in shared if name not in held]):
        held |= {name: planned[0][name].value for name in names}
        # A sampler that knows nothing of sharing plans again, around its first trial's values.
        if any(plan[name].value != held[name] for plan in planned for name in names):
            plans()
    _hold(journal, history, [trial for trial in trials if trial not in queued], held)


def _checked_pool(
    sampler: BaseSampler,
    history: History,
    space: dict[str, BaseDistribution],
    candidates: Iterable[Mapping[str, Any]] | None,
    given: dict[str, Any],
) -> list[dict[str, Any]]:
    """Those of the candidates that meet the known constraints, under the given conditions."""
    if candidates is None:
        return []
    roles.check_given(history, given)
    if not sampler.takes_candidates or any(c.sums for c in history.known_constraints):
        raise ValueError("candidates need GPSampler, and do not go with a sum(...) constraint.")
    pool = []
    for row in ({**each, **given} for each in candidates):
        if not space or row.keys() != space.keys():
            raise ValueError(f"A candidate needs just the parameters {list(space)}, not {row}.")
        pool.append({name: distribution.cast(row[name]) for name, distribution in space.items()})
    if not (pool := [row for row in pool if all(c.allows(row) for c in history.known_constraints)]):
        raise ValueError("There is no candidate that meets the parameter constraints.")
    return pool


def _having(
    pool: Sequence[Mapping[str, Any]], values: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    return [row for row in pool if all(row.get(name) == values[name] for name in values)]


def _latest_opening(history: History, held: Container[str]) -> dict[str, BaseDistribution]:
    """What a define-by-run objective will probably ask for first. A sampler expects the rest."""
    for trial in reversed(history.trials):
        for name, distribution in trial.distributions.items():
            if name not in held:
                return {name: distribution}
    return {}
