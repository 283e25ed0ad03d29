"""The planner's order of questions: is there a ladder, a budget, a check, a promotion?"""

from upswing.history import History, TrialState
from upswing.history.rungs import TOP
from upswing.planner.assignment import Allowance, Assignment


def assign(history: History, allowance: Allowance, count: int, prunes: bool) -> Assignment | None:
    """The assignment of the next ``count`` trials, or None if none is to start now.

    That is when no whole run fits into the budget, or the last one waits for running trials.
    ``prunes`` says whether the study's pruner stops a trial at its rung.
    """
    complete = history.roster.counts[TrialState.COMPLETE]
    may_have_curves = prunes and complete and history.has_reports
    if not (history.problem.fidelity or may_have_curves):
        return Assignment()
    # The engine brings in SciPy and Numba, which `import upswing` should not wait for.
    from upswing.planner.checks import to_be_checked
    from upswing.planner.ladders import ladder_of
    from upswing.planner.promotion import promising
    from upswing.planner.schedule import Budget

    ladder = ladder_of(history)
    if ladder is None:
        return Assignment()
    budget = Budget.of(ladder, allowance)
    rung = None
    if budget.is_scarce:
        if budget.is_used_up:
            return None
        rung = budget.next_rung(count)
        checked = to_be_checked(ladder, budget)
        if checked:
            return Assignment(rung, tuple(checked[:count]), is_check=True)
        if rung == TOP and budget.waits_for_cheap_trials(count):
            return None
    resumed = promising(ladder, rung or TOP, budget.can_pay_for)
    return Assignment(rung, tuple(resumed[:count]))
