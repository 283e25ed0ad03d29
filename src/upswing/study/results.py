"""Turning what an objective or a user reports into the event that ends a trial."""

import math
from datetime import datetime
from typing import Any

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.events import TrialFinished
from upswing.history.reported import as_constraints, as_report, as_values
from upswing.logging import get_logger
from upswing.samplers.base import BaseSampler, ConstraintsFunc
from upswing.storages.journal import Journal

_logger = get_logger(__name__)


def tell(
    journal: Journal,
    sampler: BaseSampler,
    number: int,
    result: Any,
    state: TrialState | None,
    constraints: Any,
) -> FrozenTrial:
    with journal.reading(fresh=False) as history:
        if number not in history.roster.leases:  # Another process may have started it.
            journal.catch_up()
        history.roster.check_open(number)
        event = _told(history.trials[number], result, state)
        if constraints is not None:
            event.constraints.update(as_constraints(constraints))
        history.check(event)
        try:
            _derive_constraints(event, history, sampler.constraints_func)
        finally:  # Whatever the user's function does, the value is kept.
            finished = finish(journal, event)
        return finished


def _told(trial: FrozenTrial, result: Any, state: TrialState | None) -> TrialFinished:
    """The end of a trial that was told this. With no ``state``, a non-number fails the trial."""
    number = trial.number
    if state in (TrialState.FAIL, TrialState.PRUNED):
        if result is not None:
            raise ValueError(f"Trial {number} cannot be told values along with {state}.")
        last = _last_report(trial) if state == TrialState.PRUNED else None
        return TrialFinished(number, TrialState(state), last, datetime.now())
    if state not in (None, TrialState.COMPLETE):
        raise ValueError(f"A trial ends as COMPLETE, PRUNED or FAIL, not as {state}.")
    try:
        values = as_values(result)
    except ValueError as error:
        if state is not None:
            raise
        return failed(number, str(error))
    return TrialFinished(number, TrialState.COMPLETE, tuple(values), datetime.now())


def failed(number: int, reason: str, ignored: bool = False) -> TrialFinished:
    return TrialFinished(number, TrialState.FAIL, None, datetime.now(), reason, ignored)


def _derive_constraints(
    event: TrialFinished, history: History, function: ConstraintsFunc | None
) -> None:
    """Add to the event what a sampler's ``constraints_func`` makes of the complete trial."""
    if function is not None and event.state is TrialState.COMPLETE:
        trial = history.trials[event.number].copy()
        trial.state, trial.values = event.state, list(event.values or ())
        trial.constraints.update(event.constraints)
        event.constraints.update(as_constraints(function(trial)))


def finish(journal: Journal, event: TrialFinished) -> FrozenTrial:
    """Log the end of a trial, and return a copy of its record."""
    with journal.reading(fresh=False) as history:
        journal.record(event)
        _log_result(trial := history.trials[event.number], history)
        return trial.copy()


def warn_unstored(number: int, result: Any) -> str:
    """Put a result that may not have reached the storage where the user will find it."""
    text = (
        f"The result of trial {number} may not have been stored. To store it, open the study and "
        f"call study.tell({number}, {result!r}, skip_if_finished=True)."
    )
    _logger.error(text)
    return text


def _last_report(trial: FrozenTrial) -> tuple[float, ...] | None:
    if trial.last_step is None:
        return None
    values = as_report(trial.intermediate_values[trial.last_step])
    return None if any(map(math.isnan, values)) else values


def _log_result(trial: FrozenTrial, history: History) -> None:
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
