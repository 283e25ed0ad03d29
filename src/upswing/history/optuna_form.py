"""Between Optuna's form of a result and measurements by name.

Optuna gives objectives by position, and constraints by key as amounts that are met at 0 and below.
A study keeps every result under its metric's name, and shows it in Optuna's form as well.
"""

from collections.abc import Mapping
from dataclasses import replace

from upswing.history.objective import CONSTRAINT_SUFFIX, Metric
from upswing.history.observation import Measurement, Observation
from upswing.history.problem import Problem
from upswing.history.trial import FrozenTrial


def with_constraints(problem: Problem, seen: Observation) -> Problem:
    """The problem with a metric for each constraint that it does not have yet."""
    names = _by_name(problem, seen.constraints)
    return _with(problem, [Metric(name, max=0, optional=True) for name in names])


def adopted(problem: Problem, trial: FrozenTrial) -> tuple[Problem, Observation]:
    """The observation of a trial from elsewhere, and the problem that has room for it.

    A trial of another study has each result in both forms. The name counts if this problem has it.
    The limits of any other metric become constraints, which every trial must be known to meet.
    """
    named = {name: each for name, each in trial.measurements.items() if name in problem.by_name}
    constraints = {}
    for key, miss in trial.constraints.items():
        name = _limited_by(key, trial)
        if name not in named:
            constraints[key] = miss
            if name is not None:
                problem = _with(problem, [Metric(key, max=0)])
    seen = replace(trial.observation, measurements=named, constraints=constraints)
    in_our_order = [named[name].value for name in problem.objective_names if name in named]
    listed = [value for value in seen.values or () if value is not None]
    # Values that differ by more than their order have been edited, and so overrule the names.
    if in_our_order != listed and sorted(in_our_order) == sorted(listed):
        seen = replace(seen, values=None, standard_errors=None)
    return problem, seen


def observe(problem: Problem, trial: FrozenTrial, seen: Observation, has_values: bool) -> None:
    """Give a trial an observation. Any measurement, error or cost that this lacks stays."""
    trial.measurements = _measurements(problem, seen, trial.measurements)
    show(problem, trial, has_values, seen.partial)
    if seen.cost is not None:
        trial.cost = seen.cost


def _measurements(
    problem: Problem, seen: Observation, before: Mapping[str, Measurement]
) -> dict[str, Measurement]:
    names = problem.objective_names
    new = dict(seen.measurements)
    values = _by_name(problem, seen.constraints) | _known(names, seen.values)
    errors = _by_name(problem, seen.constraint_errors) | _known(names, seen.standard_errors)
    for name, value in values.items():
        if name not in new or new[name].value != value:
            new[name] = Measurement(value)
    measurements = {**before, **new}
    for name, each in measurements.items():
        error = errors.get(name, each.error)
        if error is None and name in before:
            error = before[name].error
        if error != each.error:
            measurements[name] = replace(each, error=error)
    in_order = {name: measurements[name] for name in problem.by_name if name in measurements}
    return in_order | measurements


def show(problem: Problem, trial: FrozenTrial, has_values: bool, partial: bool) -> None:
    """Fill in Optuna's form of a trial's measurements, and what formulas add to those."""
    if trial.measurements and problem.calculations:
        trial.measurements = trial.measurements | problem.calculated(trial.params)
    found = [trial.measurements.get(name) for name in problem.objective_names]
    values = [None if each is None else each.value for each in found]
    errors = tuple(None if each is None else each.error for each in found)
    trial.values = values if has_values and not partial else None  # type: ignore[assignment]
    trial.partial_values = tuple(values) if partial else None
    trial.standard_errors = None if errors.count(None) == len(errors) else errors
    trial.constraints = {}
    trial.constraint_errors = {}
    for metric in problem.limited:
        if (each := trial.measurements.get(metric.name)) is not None:
            for key, sign, at in metric.limits:
                trial.constraints[key] = sign * (each.value - at)
                if each.error is not None:
                    trial.constraint_errors[key] = each.error
    trial.list_constraints()


def keeping_constraints(old: Problem, new: Problem) -> Problem:
    """The new problem, with the outcome constraints of the old one that it does not name."""
    renamed = new_names(old, new)
    constraints = [replace(m, name=renamed.get(m.name, m.name)) for m in old.metrics if m.optional]
    return _with(new, [each for each in constraints if each.is_constraint])


def new_names(old: Problem, new: Problem) -> dict[str, str]:
    """The metrics that are renamed. An objective is known by its position."""
    names = dict(zip(old.objective_names, new.objective_names, strict=False))
    for metric in old.metrics:
        if metric.optional and metric.name in new.objective_names:
            names[metric.name] = metric.name + CONSTRAINT_SUFFIX
    return {former: name for former, name in names.items() if former != name}


def _known(names: tuple[str, ...], numbers: tuple[float | None, ...] | None) -> dict[str, float]:
    pairs = zip(names, numbers or (), strict=False)
    return {name: number for name, number in pairs if number is not None}


def _with(problem: Problem, metrics: list[Metric]) -> Problem:
    """The problem with those of the metrics whose names it lacks."""
    new = [metric for metric in metrics if metric.name not in problem.by_name]
    return replace(problem, metrics=(*problem.metrics, *new)) if new else problem


def _limited_by(key: str, trial: FrozenTrial) -> str | None:
    """The measurement that a trial's constraint shows against a limit, unless it is one itself."""
    names = () if key in trial.measurements else trial.measurements
    return next((name for name in names if key.startswith((f"{name} <= ", f"{name} >= "))), None)


def _by_name(problem: Problem, by_key: Mapping[str, float]) -> dict[str, float]:
    """Numbers by the key of a constraint, under its metric's name."""
    return {_constraint_name(problem, key): number for key, number in by_key.items()}


def _constraint_name(problem: Problem, key: str) -> str:
    """The key itself, unless that names another quantity, such as an objective."""
    namesake = problem.by_name.get(key)
    is_free = namesake is None or namesake.optional or namesake.is_constraint
    apart = key + CONSTRAINT_SUFFIX
    return key if is_free and apart not in problem.by_name else apart
