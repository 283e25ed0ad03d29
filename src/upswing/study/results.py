"""Turning what an objective or a user reports into the event that ends a trial."""

from copy import deepcopy
from datetime import datetime
from typing import Any

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.events import TrialFinished
from upswing.history.reported import as_constraints, as_values
from upswing.logging import get_logger
from upswing.samplers.base import ConstraintsFunc

_logger = get_logger(__name__)


def told(number: int, result: Any, state: TrialState | None) -> TrialFinished:
    """The end of a trial that was told this. With no ``state``, a non-number fails the trial."""
    if state in (TrialState.FAIL, TrialState.PRUNED):
        if result is not None:
            raise ValueError(f"Trial {number} cannot be told values along with {state}.")
        return TrialFinished(number, TrialState(state), None, datetime.now())
    if state not in (None, TrialState.COMPLETE):
        raise ValueError(f"A trial ends as COMPLETE, PRUNED or FAIL, not as {state}.")
    try:
        values = as_values(result)
    except ValueError as error:
        if state is not None:
            raise
        return failed(number, str(error))
    return TrialFinished(number, TrialState.COMPLETE, tuple(values), datetime.now())


def failed(number: int, reason: str, interrupted: bool = False) -> TrialFinished:
    return TrialFinished(number, TrialState.FAIL, None, datetime.now(), reason, interrupted)


def derive_constraints(
    event: TrialFinished, history: History, function: ConstraintsFunc | None
) -> None:
    """Add to the event what a sampler's ``constraints_func`` makes of the complete trial."""
    if function is not None and event.values is not None:
        trial = deepcopy(history.trials[event.number])
        trial.state, trial.values = event.state, list(event.values)
        trial.constraints.update(event.constraints)
        event.constraints.update(as_constraints(function(trial)))


def log_result(trial: FrozenTrial, history: History) -> None:
    if trial.state is TrialState.PRUNED:
        _logger.info("Trial %d pruned.", trial.number)
    elif trial.state is TrialState.FAIL:
        reason = trial.system_attrs.get("fail_reason", "It was told so.")
        _logger.warning(
            "Trial %d failed with parameters: %s. %s", trial.number, trial.params, reason
        )
    elif len(history.directions) > 1:
        line = "Trial %d finished with values: %s and parameters: %s."
        _logger.info(line, trial.number, trial.values, trial.params)
    else:
        best = "No trial is feasible yet."
        if front := history.outcomes.front:
            best = f"Best is trial {front[0].number} with value: {front[0].value}."
        line = "Trial %d finished with value: %s and parameters: %s. %s"
        _logger.info(line, trial.number, trial.value, trial.params, best)
