"""What the planner is told, and what it answers."""

import math
from typing import NamedTuple

from upswing.history import History, TrialState
from upswing.history.rungs import TOP


class Allowance(NamedTuple):
    """What is left of the user's budget."""

    trials: float = math.inf
    cost: float = math.inf
    seconds: float = math.inf
    workers: int = 1
    """How many trials run at once."""


class Assignment(NamedTuple):
    """What the next trials are to do."""

    rung: float | None = None
    """The share of a whole run that each gets. With None, steps are not scarce."""
    resumed: tuple[int, ...] = ()
    """The earlier trials that get a second chance. New settings take the other places."""


def assign(history: History, allowance: Allowance, count: int, prunes: bool) -> Assignment | None:
    """The assignment of the next ``count`` trials, or None if no whole run fits into the budget.

    ``prunes`` says whether the study's pruner stops a trial at its rung.
    """
    complete = history.roster.counts[TrialState.COMPLETE]
    may_have_curves = prunes and complete and history.has_reports
    if not (history.problem.fidelity or may_have_curves):
        return Assignment()
    # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
    from upswing.planner import checks, ladders, promotion, schedule

    ladder = ladders.ladder_of(history)
    if ladder is None:
        return Assignment()
    budget = schedule.Budget.of(ladder, allowance)
    rung = None
    if budget.is_scarce:
        if budget.is_used_up:
            return None
        check = checks.next_check(ladder, budget, count)
        if check is not None:
            return check
        rung = budget.next_rung(count)
    promising = promotion.promising(ladder, rung or TOP, budget.can_pay_for)
    return Assignment(rung, tuple(promising[:count]))
