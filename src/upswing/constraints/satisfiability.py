"""Whether known constraints can be met at all, which is checked when they are declared."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from upswing.constraints.known import Constraint, check_spelling
from upswing.constraints.program import IntegerProgram, Leeway
from upswing.distributions import BaseDistribution, NumericDistribution

_BATCH_SIZES = range(1, 101)
_MOST_LISTED = 2000
_MOST_TEXTS = 30
"""Up to this many, an error names only the texts that conflict."""


def check_satisfiable(
    constraints: Sequence[Constraint],
    space: Mapping[str, BaseDistribution],
    retired: Mapping[str, Iterable[Any]] | None = None,
) -> None:
    """Raise ``ValueError`` for a misspelt choice, or if no trial can meet the constraints.

    A trial may be in a batch of any likely size. ``retired`` holds the former choices by name.
    """
    check_spelling(constraints, space, retired or {})
    if not _are_impossible(constraints, space):
        return
    texts = list(dict.fromkeys(c.text for c in constraints))
    if len(texts) <= _MOST_TEXTS:
        for text in texts.copy():
            if _are_impossible([c for c in constraints if c.text in set(texts) - {text}], space):
                texts.remove(text)
    raise ValueError(f"No values within the ranges, steps and choices meet all of {texts}.")


def _are_impossible(constraints: Sequence[Constraint], space: Mapping[str, Any]) -> bool:
    if any(_fails_everywhere(constraint, space) for constraint in constraints):
        return True
    member = {
        name: Leeway(d.low, d.low, d.high, d.step)
        if isinstance(d, NumericDistribution)
        else list(d.choices)
        for name, d in space.items()
        if any(name in constraint.names for constraint in constraints)
    }
    own = [constraint for constraint in constraints if not constraint.sums]
    if IntegerProgram(own, [member]).is_impossible():
        return True
    # Without steps, a batch can meet the sums only if copies of its average trial can.
    return len(own) < len(constraints) and all(
        IntegerProgram(constraints, [member], copies=size).is_impossible(ignoring_steps=True)
        for size in _BATCH_SIZES
    )


def _fails_everywhere(constraint: Constraint, space: Mapping[str, Any]) -> bool:
    """Whether it is not linear, has few enough settings to try them all, and allows none."""
    own = {name: space[name] for name in constraint.names}
    if constraint.is_linear or math.prod(float(d.size) for d in own.values()) > _MOST_LISTED:
        return False
    settings = itertools.product(*(getattr(d, "choices", None) or d.levels() for d in own.values()))
    return not any(constraint.allows(dict(zip(own, each, strict=True))) for each in settings)
