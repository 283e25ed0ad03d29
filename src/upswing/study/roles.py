"""The roles of parameters: conditions that are measured, and settings that a batch shares."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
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


def check_possible(history: History, given: Mapping[str, Any], size: int | None = None) -> None:
    """Raise ``ValueError`` if no setting meets the known constraints under these conditions.

    With a ``size``, a batch of so many must meet the sums too.
    """
    touched = [c for c in history.known_constraints if not c.names.isdisjoint(given)]
    if not touched:
        return
    from upswing.search_space.encoder import Encoder
    from upswing.search_space.known_constraints import KnownConstraints

    batch = f" in a batch of {size}"
    for c in touched:
        if c.names <= given.keys() and not (
            c.allows_batch([given] * size) if size else c.allows(given)
        ):
            raise ValueError(
                f"The given {dict(given)} breaks the constraint {c.text!r}{batch * c.sums}."
            )
    pinned = {name: Setting(given[name], d) for name, d in history.space.items() if name in given}
    encoder = Encoder(history, history.space, history.space, pinned)
    if not (known := KnownConstraints.of(history.known_constraints, encoder, ())):
        return
    rng = np.random.default_rng(0)
    if region := known.of_one_member(encoder.domain):
        region.sample(32, rng)
    if size and known.couples and any(c.sums for c in touched):
        region = known.region(encoder.domain, size, np.empty((0, len(encoder.domain.axes))))
        replace(region, description=region.description + batch).sample(32, rng)


def check_given(history: History, given: Collection[str]) -> None:
    """Raise ``ValueError`` unless every measured condition has a value."""
    if missing := [name for name in history.context if name not in given]:
        example = ", ".join(f"{name!r}: ..." for name in history.context)
        raise ValueError(
            f"{missing[0]!r} is measured, not chosen, so its value is needed: pass "
            f"given={{{example}}} to ask, ask_batch, optimize or recommend. "
            "Study.declare_roles ends that."
        )
