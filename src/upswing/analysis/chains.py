"""Chains of second chances: which trial continues which, and which lie below the top fidelity."""

from upswing.history import FrozenTrial, History, Problem
from upswing.history.rungs import TOP


def is_below_the_top(problem: Problem, trial: FrozenTrial) -> bool:
    """Whether a trial has a lower fidelity than the real thing, so that it cannot be best."""
    return problem.fidelity is not None and problem.fidelity.share(trial) < TOP


def earlier_trials(history: History) -> dict[int, int]:
    """By trial number, the trial that each continues.

    Added trials, such as the rows of a table, have no such links. For them, it is the trial that
    has the same setting at the next lower fidelity.
    """
    fidelity = history.problem.fidelity
    if fidelity is None:
        return history.roster.reruns
    # The engine brings in SciPy and Numba, which only a study with a fidelity needs here.
    from upswing.surrogate.fidelity import by_setting

    earlier = {}
    for trials in by_setting(history):
        for trial in trials:
            lower = [each for each in trials if fidelity.share(each) < fidelity.share(trial)]
            if lower:
                earlier[trial.number] = lower[-1].number
    return earlier | history.roster.reruns
