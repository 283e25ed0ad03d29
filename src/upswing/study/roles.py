"""The roles of parameters: conditions that are measured, and settings that a batch shares."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from upswing.constraints.spelling import hint
from upswing.distributions import BaseDistribution
from upswing.distributions.base import naming
from upswing.history import History
from upswing.storages.journal import Journal


def declare(
    journal: Journal,
    history: History,
    context: Sequence[str],
    shared: Sequence[str],
    known: Collection[str],
) -> None:
    """Log these roles, unless they are in force. Each name must be a known parameter's."""
    if isinstance(context, str) or isinstance(shared, str):
        raise TypeError("context and shared are lists of names, such as ['temperature'].")
    check_names([*context, *shared], known)
    problem = history.problem
    if set(context) != set(problem.measured) or set(shared) != set(problem.shared):
        journal.edit_problem(lambda former: former.with_roles(context, shared))


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    """Raise ``ValueError`` for a name that is no known parameter's."""
    for name in names:
        if name not in known:
            fix = hint(name, known) or " Declare it in the study's space."
            raise ValueError(f"The study has no parameter {name!r}.{fix}")


def conditions(
    history: History, given: Mapping[str, Any] | None, space: Mapping[str, BaseDistribution]
) -> dict[str, Any]:
    """The given values, each as its distribution hands it out, if it has one yet."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"given must be a dict of names and values, not {given!r}.")
    values = dict(given)
    for name, value in given.items():
        if name in space or name in history.columns:
            distribution = space.get(name) or history.columns[name].distribution
            with naming(name):
                values[name] = distribution.cast(value)
                if not distribution.spans(values[name]):
                    raise ValueError(f"the given {value} lies outside {distribution}; widen that")
    return values


def check_given(history: History, given: Collection[str]) -> None:
    """Raise ``ValueError`` unless every measured condition has a value."""
    if missing := [name for name in history.context if name not in given]:
        example = ", ".join(f"{name!r}: ..." for name in history.context)
        raise ValueError(
            f"{missing[0]!r} is measured, not chosen, so its value is needed: pass "
            f"given={{{example}}} to ask, ask_batch, optimize or recommend. "
            "To have it chosen again, leave it out of Study.declare_roles(context=...)."
        )
