"""Asking a sampler for plans and logging them, while other threads and processes go on."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np

from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.history import History, Setting, TrialState
from upswing.history.base_trial import given_value
from upswing.history.events import ParamSet, TrialAttrSet, TrialPlanned
from upswing.history.rungs import LOWER_RUNGS, TOP, rung_of
from upswing.samplers import BaseSampler, Plan, Request
from upswing.storages.journal import Journal

_MOST_ROUNDS = 32
_CLOSE = 0.1
"""Two plans clash if they differ by less than this share of every range."""


def hand_out(
    journal: Journal, sampler: BaseSampler, number: int, space: Mapping[str, BaseDistribution]
) -> None:
    """Log the values that a trial lacks: fixed ones, or else from its plan or a new one."""
    with journal.planning:
        with journal.reading(fresh=False) as history:
            trial = history.trials[number]
            fixed = trial.fixed_params
            lacking = {name: d for name, d in space.items() if name not in trial.params}
            wanted = {name: d for name, d in lacking.items() if name not in fixed}
            chosen = {
                name: Setting(given_value(name, distribution, fixed), distribution)
                for name, distribution in lacking.items()
                if name in fixed
            }
            pinned = trial.settings
            if fixed:
                pinned = {**history.foreseen(fixed), **pinned, **chosen}
            planned = history.plans.get(number, {})
        if any(n not in planned or planned[n].distribution != d for n, d in wanted.items()):
            [planned] = make_plans(journal, sampler, [Request(number, wanted, pinned)])
        chosen |= {name: Setting(d.cast(planned[name].value), d) for name, d in wanted.items()}
        if chosen:  # Another thread of this trial may have got them first.
            journal.record(*(ParamSet(number, name, chosen[name]) for name in lacking))


def declare_fidelity(
    journal: Journal, sampler: BaseSampler, number: int, name: str, distribution: BaseDistribution
) -> None:
    """Make a parameter the study's fidelity, and fix its value in a trial that has none for it."""
    with journal.reading(fresh=False) as history:
        history.check_kind(name, distribution)
        former = history.problem.fidelity
        is_new = former is None or (former.name, former.distribution) != (name, distribution)
        if is_new:
            journal.edit_problem(lambda problem: problem.with_fidelity(name, distribution))
        fidelity = history.problem.fidelity
        trial = history.trials[number]
        held = trial.system_attrs.get("held", [])
        if fidelity is None or (name in trial.fixed_params and not (is_new and name in held)):
            return
        # The planner did not know of it when this trial started. Under a budget, start cheaply.
        starts_cheaply = sampler.fits_gps and history.costs.limit and not trial.fixed_params
        rung = rung_of(trial) or (LOWER_RUNGS[0] if starts_cheaply else TOP)
        values = {**trial.fixed_params, name: fidelity.value(rung)}
        journal.record(
            TrialAttrSet(number, "fixed_params", values, system=True),
            TrialAttrSet(number, "held", list(dict.fromkeys([*held, name])), system=True),
        )


def make_plans(
    journal: Journal, sampler: BaseSampler, requests: Sequence[Request], ahead: bool = False
) -> list[dict[str, Setting]]:
    """The planned values for each request; ``ahead`` if they are not handed out at once.

    The threads of one process plan in turn. Two processes that plan at once do not see each other,
    and may choose alike. The one whose plan is logged later notices that, and plans again.
    """
    if len(requests) > 1 and not sampler.plans_batches:
        return [make_plans(journal, sampler, [request], ahead=True)[0] for request in requests]
    with journal.planning:
        if not requests[0].pinned:  # The trial may have been started long ago.
            journal.catch_up()
        for _ in range(_MOST_ROUNDS):
            plans, last_seen = _ask_sampler(journal, sampler, requests)
            if not (ahead or sampler.minds_running_trials) and _says_no_more(plans[0], requests[0]):
                break
            pairs = list(zip(requests, plans, strict=True))
            with journal.reading(fresh=False) as history:
                journal.record(
                    *(TrialPlanned(r.number, p.settings, p.memos, p.system_attrs) for r, p in pairs)
                )
                if not (sampler.minds_running_trials and _clash(history, pairs, last_seen)):
                    break
    return [plan.settings for plan in plans]


def _ask_sampler(
    journal: Journal, sampler: BaseSampler, requests: Sequence[Request]
) -> tuple[list[Plan], TrialPlanned | None]:
    """The sampler's plans, and the latest plan in the log that it could see."""

    def plan(history: History) -> list[Plan]:
        if len(requests) == 1:
            return [sampler.plan(history, requests[0])]
        return sampler.plan_batch(history, requests)

    with journal.reading(fresh=False) as history:
        last_seen = history.recent_plans[-1] if history.recent_plans else None
        others_run = history.roster.counts[TrialState.RUNNING] > len(requests)
        if not (others_run and sampler.minds_running_trials):
            return plan(history), last_seen
        # A model can take seconds, in which other threads must be free to store their results.
        copy = history.copy()
        copy.scratch = history.scratch
    return plan(copy), last_seen


def _clash(
    history: History, pairs: Sequence[tuple[Request, Plan]], last_seen: TrialPlanned | None
) -> bool:
    """Whether one of these plans is close to another trial's that the sampler did not see."""
    numbers = {request.number for request, _ in pairs}
    unseen = [
        {**plan.settings, **history.trials[plan.number].settings}
        for plan in takewhile(lambda plan: plan is not last_seen, reversed(history.recent_plans))
        if plan.number not in numbers
    ]
    return any(
        _are_close({**request.pinned, **plan.settings}, other)
        for request, plan in pairs
        for other in unseen
    )


def _says_no_more(plan: Plan, request: Request) -> bool:
    """Whether all that the plan holds is about to be logged as parameters anyway."""
    return not (
        plan.memos or plan.system_attrs or any(n not in request.wanted for n in plan.settings)
    )


def _are_close(own: Mapping[str, Setting], other: Mapping[str, Setting]) -> bool:
    def is_close(name: str) -> bool:
        value, distribution = own[name]
        theirs = other[name].value
        if not isinstance(distribution, NumericDistribution):
            return bool(value == theirs)
        return bool(np.ptp(distribution.to_unit(np.array([value, theirs], float))) < _CLOSE)

    return own.keys() <= other.keys() and all(map(is_close, own))
