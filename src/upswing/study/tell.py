"""The tell half of ask-and-tell: from what is reported to the event that ends a trial."""

import math
from dataclasses import replace
from typing import Any

from upswing.exceptions import StorageInternalError
from upswing.history import FrozenTrial, History, Observation, TrialState, now
from upswing.history.events import TrialFinished
from upswing.history.validation import (
    as_constraint_errors,
    as_constraints,
    as_cost,
    as_report,
    as_standard_errors,
    as_values,
)
from upswing.logging import get_logger
from upswing.samplers.base import ConstraintsFunc
from upswing.storages.journal import Journal

_logger = get_logger(__name__)


def beside_values(constraints: Any, constraint_errors: Any, cost: Any = None) -> Observation:
    """The parts of a result that a trial may have even if it fails."""
    return Observation(
        constraints=as_constraints({} if constraints is None else constraints),
        constraint_errors=as_constraint_errors(constraint_errors),
        cost=None if cost is None else as_cost(cost),
    )


def told(
    number: int, result: Any, state: TrialState | None, errors: Any, seen: Observation
) -> TrialFinished:
    """The event for the arguments of `Study.tell`. With no ``state``, a non-number fails it."""
    if state in (TrialState.FAIL, TrialState.PRUNED):
        if result is not None:
            raise ValueError(f"Trial {number} cannot be told values along with {state}.")
        return TrialFinished(number, TrialState(state), seen, now())
    if state not in (None, TrialState.COMPLETE):
        raise ValueError(f"A trial ends as COMPLETE, PRUNED or FAIL, not as {state}.")
    try:
        values = tuple(as_values(result))
    except ValueError as error:
        if state is not None:
            raise
        return TrialFinished(number, TrialState.FAIL, seen, now(), str(error))
    seen = replace(seen, values=values, standard_errors=as_standard_errors(errors, len(values)))
    return TrialFinished(number, TrialState.COMPLETE, seen, now())


def failed(number: int, reason: str, discarded: bool = False) -> TrialFinished:
    return TrialFinished(number, TrialState.FAIL, Observation(discarded=discarded), now(), reason)


def store(journal: Journal, event: TrialFinished, derive: ConstraintsFunc | None) -> FrozenTrial:
    """`finish`, with the constraints that a sampler derives, and advice if the storage fails."""
    try:
        with journal.reading(fresh=False) as history:
            if event.number not in history.roster.leases:  # Another process may have started it.
                try:
                    journal.catch_up()
                except StorageInternalError:
                    if event.number < len(history.trials):  # So that the advice is whole.
                        _complete(event, history.trials[event.number], derive)
                    raise
            history.check(event)
            try:
                _complete(event, history.trials[event.number], derive)
            finally:  # Whatever the user's function does, the value is kept.
                finished = finish(journal, event)
            return finished
    except (StorageInternalError, KeyboardInterrupt) as error:
        _logger.error(advice := _advice(event))
        error.add_note(advice)
        raise


def _complete(event: TrialFinished, trial: FrozenTrial, derive: ConstraintsFunc | None) -> None:
    """Add a pruned trial's last report to the event, or the constraints that a sampler derives."""
    seen = event.observation
    if event.state is TrialState.PRUNED:
        event.observation = replace(seen, values=_last_report(trial))
    elif event.state is TrialState.COMPLETE and derive is not None:
        (trial := trial.copy()).observe(seen)
        trial.state = event.state
        derived = as_constraints(derive(trial))
        event.observation = replace(seen, constraints={**seen.constraints, **derived})


def finish(journal: Journal, event: TrialFinished) -> FrozenTrial:
    """Log the end of a trial, and return a copy of its record."""
    with journal.reading(fresh=False) as history:
        journal.record(event)
        _log_result(trial := history.trials[event.number], history)
        return trial.copy()


def _advice(event: TrialFinished) -> str:
    """The call that stores all of a result which may not have reached the storage."""
    seen, arguments = event.observation, [str(event.number)]
    if event.state is TrialState.COMPLETE:
        arguments.append(_source(seen.values))
    else:
        arguments.append(f"state=upswing.trial.TrialState.{event.state.name}")
    if seen.constraints:
        pairs = (f"{key!r}: {_source([value])}" for key, value in seen.constraints.items())
        arguments.append(f"constraints={{{', '.join(pairs)}}}")
    if seen.standard_errors:
        arguments.append(f"standard_error={_source(seen.standard_errors)}")
    if seen.constraint_errors:
        arguments.append(f"constraint_errors={seen.constraint_errors!r}")
    if seen.cost is not None:
        arguments.append(f"cost={seen.cost!r}")
    return (
        f"The result of trial {event.number} may not have been stored. To store it, open the study "
        f"and call study.tell({', '.join(arguments)}, skip_if_finished=True)."
    )


def _source(numbers: Any) -> str:
    """Python's text for some numbers, or for the only one."""
    texts = [
        f"float('{number}')" if math.isinf(number or 0) else repr(number) for number in numbers
    ]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def _last_report(trial: FrozenTrial) -> tuple[float, ...] | None:
    if trial.last_step is None:
        return None
    values = as_report(trial.intermediate_values[trial.last_step])
    return None if any(map(math.isnan, values)) else values


def _log_result(trial: FrozenTrial, history: History) -> None:
    for objective, value in zip(history.objectives, trial.values or (), strict=False):
        if not objective.range[0] <= value <= objective.range[1]:
            line = "Trial %d has the value %s, outside the range from %g to %g. It is kept."
            _logger.warning(line, trial.number, value, *objective.range)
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
        if (leader := history.outcomes.best) is not None:
            best = f"Best is trial {leader.number} with value: {leader.value}."
        line = "Trial %d finished with value: %s and parameters: %s. %s"
        _logger.info(line, trial.number, trial.value, trial.params, best)
