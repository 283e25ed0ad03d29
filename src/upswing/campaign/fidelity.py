"""What a campaign does and says about a parameter that is a fidelity."""

from typing import Any

from upswing.analysis.chains import earlier_trials, is_below_the_top
from upswing.campaign.remarks import RowName, logger
from upswing.history import Problem, TrialState
from upswing.history.rungs import TOP
from upswing.planner import Allowance, assign
from upswing.study import Snapshot, Study


def top_of(problem: Problem) -> dict[str, Any]:
    """The fidelity's name and its top value, or nothing if there is no fidelity."""
    return {problem.fidelity.name: problem.fidelity.top} if problem.fidelity else {}


def next_level(study: Study, n: int) -> dict[str, Any]:
    """The same, with the value that the planner will give the next n trials."""
    fidelity = study.problem.fidelity
    if fidelity is None:
        return {}
    assignment = assign(study.snapshot().history, Allowance(), n, prunes=False)
    assert assignment is not None  # Only a budget runs out.
    return {fidelity.name: fidelity.value(assignment.rung or TOP)}


def lack_of_a_top(study: Snapshot, unit: str) -> str | None:
    """A sentence to say that all the complete rows or trials lie below the top, if that is so."""
    fidelity = study.problem.fidelity
    complete = study.get_trials(False, [TrialState.COMPLETE])
    if fidelity and complete and all(is_below_the_top(study.problem, t) for t in complete):
        return (
            f"No {unit} at the top fidelity, {fidelity.name} = {fidelity.top:g}, has all its "
            f"results yet. Only such a {unit} can be best."
        )
    return None


def remark_on_promotions(study: Study, count: int) -> None:
    """Say which of the latest so many trials take a row's setting to a higher fidelity."""
    if study.problem.fidelity is None:
        return
    history = study.snapshot().history
    trials = history.trials
    earlier = earlier_trials(history)
    for place, trial in enumerate(trials[-count:], 1):
        if trial.number in earlier and "row" in trials[earlier[trial.number]].user_attrs:
            row = RowName.of(trials[earlier[trial.number]])
            logger.warning("Experiment %d repeats row %s at a higher fidelity.", place, row)
