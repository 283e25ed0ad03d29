"""The ask half of ask-and-tell: starting trials, alone or as a batch."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.history import History, Setting, events, now
from upswing.samplers import BaseSampler, Request
from upswing.storages.journal import Journal
from upswing.study import feasibility, roles, tell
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
    # Other workers may have changed the roles, the space or the queue, and a refusal must come
    # before any trial starts. A loop has just read the log, when it stored a result.
    with journal.reading(fresh=order.lease is None) as history:
        for name, distribution in order.fixed.items():
            history.check_kind(name, distribution)
        space = history.space | dict(order.fixed)
        given = roles.conditions(history, order.given, space)
        shared = history.shared if order.shared is None else order.shared
        queued = _queued_values(history, order, given)
        held = _held_values(given, shared, queued)
        feasibility.check_batch(history, count, given, held, queued)
        pool = _checked_pool(sampler, history, space, order.candidates, given)
        if pool and count > len(queued) and not _having(pool, held):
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
        batch = _Batch(journal, sampler, history, space, pool, held)
        try:
            if count > 1 or pool:
                batch.plan(trials)
            else:
                batch.hold(trials)
            for trial in trials if space else ():
                trial.suggest_all(space)
        except BaseException as error:
            # The loop that holds a lease has its interrupted trials run again.
            if order.lease is None or isinstance(error, ValueError | TypeError):
                for trial in trials:
                    tell.finish(journal, tell.failed(trial.number, repr(error), discarded=True))
            raise
        return trials


def _queued_values(
    history: History, order: Order, given: Collection[str]
) -> list[Mapping[str, Any]]:
    """The values of the queued trials that are about to start. None may lack a condition."""
    if order.lease and history.roster.retries:
        return []  # A rerun goes first, and has the conditions of the trial that it repeats.
    queued = [history.trials[n].fixed_params for n in islice(history.roster.queue, order.count)]
    for own in [*queued, {}][: order.count]:
        roles.check_given(history, {*given, *own})
    return queued


def _held_values(
    given: dict[str, Any], shared: Sequence[str], queued: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """What all the trials get: the given values, and the shared ones that were queued."""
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


@dataclass
class _Batch:
    """Plans trials that have started together."""

    journal: Journal
    sampler: BaseSampler
    history: History
    space: dict[str, BaseDistribution]
    pool: Sequence[Mapping[str, Any]]
    held: dict[str, Any]
    """The values that all the trials get. Shared ones join them as they are decided."""

    def plan(self, trials: list[Trial]) -> None:
        """Fill in the queued trials one by one, and then plan the others around them."""
        queued = [trial for trial in trials if self._is_planned_alone(trial)]
        others = [trial for trial in trials if trial not in queued]
        if self.pool and others and self._undecided():
            # The shared values must be some candidate's, so the queued trials wait for them.
            self._plan_jointly(others, [])
            self.hold(trials)
        else:
            queued.sort(key=self._lacks_a_summed_value)
            companions: list[dict[str, Any]] = []
            for k, trial in enumerate(queued):
                companions.append(self._fill_in(trial, companions, [*queued[k + 1 :], *others]))
            self._plan_jointly(others, companions)
            self.hold(others)

    def hold(self, trials: list[Trial]) -> None:
        """Give the held values to these trials, as if they had been queued with them."""
        history, record = self.history, self.journal.record
        for number in [trial.number for trial in trials] if self.held else ():
            values = {**history.trials[number].fixed_params, **self.held}
            record(events.TrialAttrSet(number, "fixed_params", values, system=True))
            if number in history.roster.reruns:  # Its old values may not go with these.
                setting = {n: each.value for n, each in history.plans[number].items()} | values
                if not all(constraint.allows(setting) for constraint in history.known_constraints):
                    record(events.TrialPlanned(number, {}, {}, {}))

    def _is_planned_alone(self, trial: Trial) -> bool:
        """Whether it was queued with values of its own, which its plan must start from.

        A ``sum(...)`` is best met by all together. So one that lacks a summed value is planned with
        the others, unless its own values bear on a constraint.
        """
        own = self.history.trials[trial.number].fixed_params.keys() - self.held.keys()
        if not self._lacks_a_summed_value(trial):
            return bool(own)
        return any(own & constraint.names for constraint in self.history.known_constraints)

    def _lacks_a_summed_value(self, trial: Trial) -> bool:
        known = self.history.trials[trial.number].fixed_params.keys() | self.held.keys()
        return not feasibility.summed_names(self.history) <= known

    def _fill_in(
        self, trial: Trial, companions: list[dict[str, Any]], later: list[Trial]
    ) -> dict[str, Any]:
        """All the values of a queued trial. The first one decides the shared values."""
        self.hold([trial])
        if self._lacks_a_summed_value(trial):
            # To leave the later ones their part of a sum, it is planned as if they were like it.
            own = self.history.trials[trial.number].fixed_params
            self._make_plans([trial, *later], companions, own)
        values = trial.suggest_all(self.space | (shared := self._shared()))
        self.held |= {name: values[name] for name in shared}
        return values

    def _plan_jointly(self, trials: list[Trial], companions: list[dict[str, Any]]) -> None:
        undecided = self._undecided()
        if plans := self._make_plans(trials, companions, self.held):
            self.held |= {name: plans[0][name].value for name in undecided}
            # A sampler that knows nothing of sharing plans again, around its first trial's values.
            if any(plan[name].value != self.held[name] for plan in plans for name in undecided):
                self._make_plans(trials, companions, self.held)

    def _make_plans(
        self, trials: list[Trial], companions: list[dict[str, Any]], held: Mapping[str, Any]
    ) -> list[dict[str, Setting]]:
        known = self._known()
        asked = (self.space or _latest_opening(self.history, held)) | self._shared()
        wanted = {name: d for name, d in asked.items() if name not in held}
        if not (trials and wanted):
            return []
        pinned = {n: Setting(known[n].cast(v), known[n]) for n, v in held.items() if n in known}
        rows = _having(self.pool, held)
        requests = [Request(trial.number, wanted, pinned, companions, rows) for trial in trials]
        return planning.make_plans(self.journal, self.sampler, requests, ahead=True)

    def _known(self) -> dict[str, BaseDistribution]:
        return {name: c.distribution for name, c in self.history.columns.items()} | self.space

    def _shared(self) -> dict[str, BaseDistribution]:
        history, known = self.history, self._known()
        return {n: known[n] for n in history.roles.shared if n in self.space or n in history.shared}

    def _undecided(self) -> list[str]:
        return [name for name in self._shared() if name not in self.held]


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


def _latest_opening(history: History, held: Collection[str]) -> dict[str, BaseDistribution]:
    """What a define-by-run objective will probably ask for first. A sampler expects the rest."""
    for trial in reversed(history.trials):
        for name, distribution in trial.distributions.items():
            if name not in held:
                return {name: distribution}
    return {}
