"""The roles of parameters: conditions that are measured, and settings that a batch shares."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from upswing.constraints.spelling import hint
from upswing.distributions import BaseDistribution
from upswing.distributions.base import naming
from upswing.history import History, Setting, events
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
    roles = events.RolesDeclared(tuple(dict.fromkeys(context)), tuple(dict.fromkeys(shared)))
    if both := [name for name in roles.shared if name in roles.context]:
        raise ValueError(f"{both[0]!r} cannot be both a measured condition and a shared setting.")
    check_names([*roles.context, *roles.shared], known)
    if roles != history.roles:
        journal.record(roles)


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
    for name in given:
        column = history.columns.get(name)
        if distribution := space.get(name, column and column.distribution):
            with naming(name):
                if not distribution.spans(value := distribution.cast(given[name])):
                    raise ValueError(f"the given {value} lies outside {distribution}; widen that")
            values[name] = value
    return values


def check_possible(history: History, given: Mapping[str, Any]) -> None:
    """Raise ``ValueError`` if no setting meets the known constraints under these conditions."""
    touched = [c for c in history.known_constraints if not c.names.isdisjoint(given)]
    if not touched:
        return
    from upswing.search_space.encoder import Encoder
    from upswing.search_space.known_constraints import KnownConstraints

    for constraint in touched:
        if constraint.names <= given.keys() and not constraint.allows(given):
            raise ValueError(f"The given {dict(given)} breaks the constraint {constraint.text!r}.")
    pinned = {name: Setting(given[name], d) for name, d in history.space.items() if name in given}
    encoder = Encoder(history, history.space, history.space, pinned)
    known = KnownConstraints.of(history.known_constraints, encoder, ())
    if region := known and known.of_one_member(encoder.domain):
        region.sample(32, np.random.default_rng(0))


def check_given(history: History, given: Collection[str]) -> None:
    """Raise ``ValueError`` unless every measured condition has a value."""
    if missing := [name for name in history.context if name not in given]:
        example = ", ".join(f"{name!r}: ..." for name in history.context)
        raise ValueError(
            f"{missing[0]!r} is measured, not chosen, so its value is needed: pass "
            f"given={{{example}}} to ask, ask_batch, optimize or recommend. "
            "Study.declare_roles ends that."
        )
