"""Asking a sampler for plans and logging them, while other processes do the same."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

import numpy as np

from upswing.distributions import NumericDistribution
from upswing.history import History, Setting
from upswing.history.events import TrialPlanned
from upswing.samplers import BaseSampler, Plan, Request
from upswing.storages.journal import Journal

_MOST_ROUNDS = 32
_CLOSE = 0.1
"""Two plans clash if they differ by less than this share of every range."""


def make_plans(
    journal: Journal, sampler: BaseSampler, requests: Sequence[Request], ahead: bool = False
) -> list[dict[str, Setting]]:
    """The planned values for each request; ``ahead`` if they are not handed out at once.

    Two processes that plan at once do not see each other, and may choose alike. The one whose plan
    is logged later finds the other's just before its own, and plans again.
    """
    if len(requests) > 1 and not sampler.plans_batches:
        return [
            values
            for request in requests
            for values in make_plans(journal, sampler, [request], True)
        ]
    numbers = {request.number for request in requests}
    with journal.reading(fresh=False) as history:
        if not requests[0].pinned:  # The trial may have been started long ago.
            journal.catch_up()
        for _ in range(_MOST_ROUNDS):
            known = history.recent_plans[-1] if history.recent_plans else None
            if len(requests) == 1:
                plans = [sampler.plan(history, requests[0])]
            else:
                plans = sampler.plan_batch(history, requests)
            if not (ahead or sampler.minds_running_trials) and _says_no_more(plans[0], requests[0]):
                break
            pairs = list(zip(requests, plans, strict=True))
            journal.record(
                *(TrialPlanned(r.number, p.settings, p.memos, p.system_attrs) for r, p in pairs)
            )
            if not sampler.minds_running_trials:
                break
            unseen = [
                {**plan.settings, **history.trials[plan.number].settings}
                for plan in _since(known, history)
                if plan.number not in numbers
            ]
            clashes = (
                _are_close({**r.pinned, **p.settings}, other) for r, p in pairs for other in unseen
            )
            if not any(clashes):
                break
    return [plan.settings for plan in plans]


def _since(known: TrialPlanned | None, history: History) -> Iterator[TrialPlanned]:
    return takewhile(lambda plan: plan is not known, reversed(history.recent_plans))


def _says_no_more(plan: Plan, request: Request) -> bool:
    """Whether all that the plan holds is about to be logged as parameters anyway."""
    return not (
        plan.memos or plan.system_attrs or any(n not in request.wanted for n in plan.settings)
    )


def _are_close(own: Mapping[str, Setting], other: Mapping[str, Setting]) -> bool:
    def is_close(name: str) -> bool:
        (value, distribution), theirs = own[name], other[name].value
        if not isinstance(distribution, NumericDistribution):
            return bool(value == theirs)
        return bool(np.ptp(distribution.to_unit(np.array([value, theirs], float))) < _CLOSE)

    return own.keys() <= other.keys() and all(map(is_close, own))
