"""Checks of what a study is made with: its name, sampler, pruner, space and known constraints."""

from collections.abc import Mapping, Sequence
from typing import Any

from upswing.constraints import parse_constraints
from upswing.distributions.base import naming
from upswing.history import Problem
from upswing.history.source import Source
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler
from upswing.study.roles import check_names


def check_name(study_name: str) -> None:
    if not isinstance(study_name, str) or not study_name.isprintable() or len(study_name) > 512:
        raise ValueError(f"A study's name is a line of up to 512 characters, not {study_name!r}.")


def check_pruner(pruner: BasePruner | None) -> None:
    if not isinstance(pruner, BasePruner | None):
        raise TypeError(f"pruner must be one of upswing.pruners, not {pruner!r}.")


def check_sampler(
    sampler: BaseSampler | None, problem: Problem, sources: Sequence[Source] = ()
) -> None:
    """Raise unless the sampler can do what a study of this problem and these sources needs."""
    if sampler is None:
        return
    if not isinstance(sampler, BaseSampler):
        raise TypeError(f"sampler must be one of upswing.samplers, not {sampler!r}.")
    name = type(sampler).__name__
    has_known_limits = any(each.formula is not None for each in problem.limited)
    if (
        problem.parameter_constraints or has_known_limits
    ) and not sampler.honours_parameter_constraints:
        raise ValueError(f"{name} cannot keep to parameter_constraints.")
    if len(problem.objectives) > sampler.most_objectives:
        raise ValueError(f"{name} cannot handle {len(problem.objectives)} objectives.")
    if sources and not sampler.fits_gps:
        raise ValueError(
            f"{name} cannot learn from related studies. Study.set_related([]) removes them."
        )


def with_baseline(problem: Problem, baseline: Mapping[str, Any]) -> Problem:
    """The problem with this baseline, which may name only parameters of a declared space."""
    if not isinstance(baseline, Mapping):
        raise TypeError(f"baseline must be a dict of names and values, not {baseline!r}.")
    if problem.space:
        check_names(baseline, problem.parameters)
    return problem.with_baseline(baseline)


def check_problem(problem: Problem, former: Problem, retired: Mapping[str, Sequence[Any]]) -> None:
    """Raise for what is wrong with those parts of a problem that the former one did not have.

    Args:
        retired: Choices that have left the space, which constraints may still name.
    """
    if not problem.metrics:
        raise ValueError("A problem needs a metric, such as Metric('loss', 'minimize').")
    space = problem.space
    for name, value in problem.baseline.items():
        # A range may be narrowed past a baseline that the study has had all along.
        is_new = name not in former.baseline or former.baseline[name] != value
        if name in space and (is_new or name not in former.space):
            with naming(name):
                if not space[name].spans(space[name].cast(value)):
                    raise ValueError(f"the baseline {value!r} lies outside {space[name]}")
    _check_activation(problem, retired)
    for metric in problem.metrics:
        if metric.formula is not None and not space:
            raise ValueError(f"{metric.name}.formula needs its parameters declared in space.")
    for calculation in problem.calculations.values():
        calculation.check_spelling(retired)
    bounds = (space, problem.parameter_constraints)
    is_new = problem.calculations or bounds != (former.space, former.parameter_constraints)
    if is_new and problem.known_constraints:
        from upswing.constraints.satisfiability import check_satisfiable

        check_satisfiable(problem.known_constraints, space, retired)


def _check_activation(problem: Problem, retired: Mapping[str, Sequence[Any]]) -> None:
    rules = problem.activation
    if not rules.names:
        return
    rules.check_spelling(retired)
    for name, parents in rules.parents.items():
        if problem.fidelity and problem.fidelity.name in parents:
            raise ValueError(
                f"{name}.when: a setting runs at every fidelity, so it cannot name that."
            )
    for constraint in parse_constraints(problem.parameter_constraints, problem.space):
        for name in sorted(constraint.names.intersection(rules.names)):
            raise ValueError(
                f"{name}.when: the constraint {constraint.text!r} needs a value of {name!r} in "
                "every setting. In place of when, add a constraint such as "
                f'"({problem.parameters[name].when}) or {name} == 0".'
            )
