"""Turning what an objective or a user reports into the event that ends a trial."""

from datetime import datetime
from typing import Any

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.events import TrialFinished
from upswing.history.records import as_values
from upswing.logging import get_logger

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


def log_result(trial: FrozenTrial, history: History) -> None:
    if trial.state is TrialState.PRUNED:
        _logger.info("Trial %d pruned.", trial.number)
    elif trial.state is TrialState.FAIL:
        reason = trial.system_attrs.get("fail_reason", "It was told so.")
        _logger.warning(
            "Trial %d failed with parameters: %s. %s", trial.number, trial.params, reason
        )
    elif history.best is not None:
        _logger.info(
            "Trial %d finished with value: %s and parameters: %s. Best is trial %d with value: %s.",
            *(trial.number, trial.value, trial.params, history.best.number, history.best.value),
        )
