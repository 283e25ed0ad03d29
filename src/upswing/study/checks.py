"""Checks of what a study is made with: its name, sampler, pruner, space and known constraints."""

from collections.abc import Mapping, Sequence
from typing import Any

from upswing.constraints import parse_constraints
from upswing.distributions import BaseDistribution
from upswing.distributions.base import check_is_distribution, naming
from upswing.history import events
from upswing.history.source import Source
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler


def check_name(study_name: str) -> None:
    if not isinstance(study_name, str) or not study_name.isprintable() or len(study_name) > 512:
        raise ValueError(f"A study's name is a line of up to 512 characters, not {study_name!r}.")


def check_pruner(pruner: BasePruner | None) -> None:
    if not isinstance(pruner, BasePruner | None):
        raise TypeError(f"pruner must be one of upswing.pruners, not {pruner!r}.")


def check_sampler(sampler: BaseSampler | None, constrained: bool, objectives: int) -> None:
    if not isinstance(sampler, BaseSampler | None):
        raise TypeError(f"sampler must be one of upswing.samplers, not {sampler!r}.")
    if constrained and sampler is not None and not sampler.honours_parameter_constraints:
        raise ValueError(f"{type(sampler).__name__} cannot keep to parameter_constraints.")
    if sampler is not None and objectives > sampler.most_objectives:
        raise ValueError(f"{type(sampler).__name__} cannot handle {objectives} objectives.")


def check_learns_from(sources: Sequence[Source], sampler: BaseSampler | None) -> None:
    if sources and sampler is not None and not sampler.fits_gps:
        raise ValueError(f"{type(sampler).__name__} cannot learn from related studies.")


def declaration(
    space: Mapping[str, BaseDistribution], texts: Sequence[str]
) -> events.SpaceDeclared:
    """The event that declares a space, once the types of its parts are checked."""
    for name, distribution in space.items():
        with naming(name):
            check_is_distribution(distribution)
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"parameter_constraints must be a list of strings, not {texts!r}.")
    if texts and not space:
        raise ValueError("parameter_constraints need their parameters declared in space.")
    return events.SpaceDeclared(dict(space), tuple(texts))


def check_constraints(event: events.SpaceDeclared, retired: Mapping[str, Sequence[Any]]) -> None:
    """Raise ``ValueError`` for constraints that are misspelt or cannot be met."""
    if texts := event.parameter_constraints:
        from upswing.constraints.linear import check_satisfiable

        check_satisfiable(parse_constraints(texts, event.space), event.space, retired)
