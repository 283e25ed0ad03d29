"""Trials made by hand, to bring earlier results into a study."""

from collections.abc import Mapping, Sequence
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.distributions.base import check_is_distribution, naming
from upswing.history import FrozenTrial, LearningCurve, Observation, Problem, TrialState, now
from upswing.history.observation import Results, as_measurements
from upswing.history.validation import (
    as_constraint_errors,
    as_constraints,
    as_cost,
    as_report,
    as_standard_errors,
    as_step,
    as_value,
    as_values,
)


def create_trial(
    *,
    state: TrialState = TrialState.COMPLETE,
    value: float | None = None,
    values: Sequence[float] | None = None,
    params: Mapping[str, Any] | None = None,
    distributions: Mapping[str, BaseDistribution] | None = None,
    user_attrs: Mapping[str, Any] | None = None,
    system_attrs: Mapping[str, Any] | None = None,
    intermediate_values: Mapping[int, Any] | None = None,
    constraints: Mapping[str, float] | None = None,
    cost: float | None = None,
    standard_error: float | Sequence[float | None] | None = None,
    measurements: Results | None = None,
) -> FrozenTrial:
    """A trial for `Study.add_trial`. Each parameter needs a distribution that contains it.

    Its result is given as ``value`` or ``values``, or as raw ``measurements`` by metric name.
    """
    if value is not None and values is not None:
        raise ValueError("Give value or values, not both.")
    result = values if value is None else value
    time = now()
    listed = (system_attrs or {}).get("constraints")  # Optuna's older way to give them.
    constraints = as_constraints(() if listed is None else listed) | dict(constraints or {})
    trial = checked_copy(
        FrozenTrial(
            number=-1,
            state=state,
            values=None if result is None else as_values(result),
            started=None if state == TrialState.WAITING else time,
            finished=time if TrialState(state).is_finished() else None,
            params=dict(params or {}),
            distributions=dict(distributions or {}),
            user_attrs=dict(user_attrs or {}),
            system_attrs=dict(system_attrs or {}),
            constraints=constraints,
            measurements=as_measurements(measurements or {}),
            intermediate_values=dict(intermediate_values or {}),
            cost=cost,
        )
    )
    trial.standard_errors = as_standard_errors(standard_error, len(trial.values or ()))
    for name, (setting, distribution) in trial.settings.items():
        if not distribution.contains(setting):
            raise ValueError(f"Parameter {name!r}: {setting!r} lies outside {distribution}.")
    return trial


def measured_trial(
    params: Mapping[str, Any],
    distributions: Mapping[str, BaseDistribution],
    values: Sequence[float | None] | Results,
    constraints: Mapping[str, float] | None = None,
    failed: bool = False,
    *,
    standard_errors: Sequence[float | None] | None = None,
    constraint_errors: Mapping[str, float] | None = None,
    problem: Problem | None = None,
) -> FrozenTrial:
    """A trial for `Study.add_trial` from a row of a table, whose numbers may lie out of range.

    A value that is not measured is None. With all of them, the trial is COMPLETE. With some result
    but not all, it is PRUNED: it is never best, but the default sampler learns from what it has.
    With no result at all, it is RUNNING. A ``failed`` trial is FAIL, and whatever was measured in
    it still informs the model. ``standard_errors`` are the known noise of the values, and
    ``constraint_errors`` that of any of the constraints. With the study's ``problem``, ``values``
    may be a dict of raw results by metric name, and the trial is COMPLETE if it has each objective.

    Examples:
        >>> from upswing.distributions import FloatDistribution
        >>> trial = measured_trial({"x": 1.2}, {"x": FloatDistribution(0, 1)}, [61.5, None])
        >>> trial.state.name, trial.values, trial.observation.values
        ('PRUNED', None, (61.5, None))
    """
    trial = FrozenTrial(
        -1, TrialState.RUNNING, params=dict(params), distributions=dict(distributions)
    )
    if isinstance(values, Mapping):
        if problem is None:
            raise ValueError("Results by name need problem=, which says what the objectives are.")
        found = as_measurements({problem.metric(name).name: v for name, v in values.items()})
        if found:
            found |= problem.calculated(params)
        trial.measurements = found
        values = [found[name].value if name in found else None for name in problem.objective_names]
    numbers = tuple(None if value is None else as_value(value) for value in values)
    if constraints or trial.measurements or any(number is not None for number in numbers):
        partial = failed or None in numbers
        errors = as_standard_errors(standard_errors, len(numbers))
        trial.observe(Observation(numbers, constraints or {}, errors, partial=partial))
        trial.constraint_errors = as_constraint_errors(constraint_errors)
        trial.state = TrialState.PRUNED if partial else TrialState.COMPLETE
    if failed:
        trial.state = TrialState.FAIL
    return checked_copy(trial)


def checked_copy(trial: FrozenTrial) -> FrozenTrial:
    """A copy that is fit to be logged, with its values cast to their distributions' types."""
    state = TrialState(trial.state)
    if state is TrialState.COMPLETE and trial.values is None and not trial.measurements:
        raise ValueError("A COMPLETE trial needs a value.")
    if state not in (TrialState.COMPLETE, TrialState.PRUNED) and trial.values is not None:
        raise ValueError(f"A {state.name} trial cannot have a value.")
    params = {}
    for name in trial.params | trial.distributions:
        with naming(name):
            if name not in trial.params or name not in trial.distributions:
                raise ValueError("it must be in both params and distributions")
            check_is_distribution(trial.distributions[name])
            params[name] = trial.distributions[name].cast(trial.params[name])
    copy = FrozenTrial.copy(trial)
    copy.state = state
    copy.params = params
    copy.constraints = as_constraints(trial.constraints)
    copy.measurements = as_measurements(trial.measurements)
    copy.values = None if trial.values is None else as_values(trial.values)
    copy.cost = None if trial.cost is None else as_cost(trial.cost)
    reports = {as_step(step): as_report(each) for step, each in trial.intermediate_values.items()}
    copy.intermediate_values = LearningCurve(
        {s: v[0] if len(v) == 1 else v for s, v in reports.items()}
    )
    return copy
