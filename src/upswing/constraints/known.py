"""Constraints checked against a search space."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from upswing.constraints.expression import Among, Amount, Switch, Term, as_number
from upswing.constraints.formula import Comparison, Formula, Junction, indicates, joined, parts_of
from upswing.constraints.parser import MAX_COMPARISONS, parse
from upswing.constraints.spelling import check_choices, unknown_name
from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution


@dataclass(frozen=True)
class Constraint:
    """A parsed constraint. A text such as ``a < 1 and b < 1`` gives one for each of its parts."""

    text: str
    formula: Formula

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(dict.fromkeys(t for c in self.formula.comparisons() for t in c.terms))

    @cached_property
    def names(self) -> set[str]:
        return {name for term in self.terms for name in term.names}

    @property
    def sums(self) -> bool:
        """Whether it is about a whole batch. It is then a single comparison."""
        return isinstance(self.formula, Comparison) and self.formula.sums

    @cached_property
    def has_logic(self) -> bool:
        """Whether it has alternatives, counts or mentions of choices."""
        is_arithmetic = all(isinstance(term, Amount) for term in self.terms)
        return isinstance(self.formula, Junction) or not is_arithmetic

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether one trial meets it. A sum over a batch is not a single trial's to break."""
        return self.sums or (params.keys() >= self.names and self.formula.allows(params))


def parse_constraints(
    texts: Iterable[str], space: Mapping[str, BaseDistribution]
) -> tuple[Constraint, ...]:
    """Raises ``ValueError``, naming the text and the cause, for one that is no constraint here.

    A choice that the space lacks may have been retired. `check_spelling` tells.
    """
    constraints, size = [], 0
    for text in texts:
        with _naming(text):
            for part in parts_of(_checked(parse(text, space), space), is_any=False):
                constraints.append(constraint := Constraint(text, _with_switches(part)))
                if isinstance(part, Junction) and any(c.sums for c in part.comparisons()):
                    raise ValueError("sum(...) covers a batch, so it does not go with `or` or !=")
                size += constraint.has_logic * len(list(part.comparisons()))
            if size > MAX_COMPARISONS:
                raise ValueError(f"the logic comes to more than {MAX_COMPARISONS} comparisons")
    return tuple(constraints)


def check_spelling(
    constraints: Iterable[Constraint],
    space: Mapping[str, BaseDistribution],
    retired: Mapping[str, Iterable[Any]],
) -> None:
    """Raise ``ValueError`` for a choice that is neither in the space nor retired from it."""
    for constraint in constraints:
        with _naming(constraint.text):
            for term in constraint.terms:
                if isinstance(term, Among):
                    offered = getattr(space[term.name], "choices", ())
                    check_choices(term, offered, retired.get(term.name, ()))


@contextmanager
def _naming(text: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        stop = "" if str(error).endswith("?") else "."
        raise ValueError(f"Constraint {text[:200]!r}: {error}{stop}") from None


def _checked(formula: Formula, space: Mapping[str, BaseDistribution]) -> Formula:
    """The formula with each comparison's scale, and with ``<`` or ``>`` for each ``!=``."""
    if isinstance(formula, Junction):
        return joined((_checked(part, space) for part in formula.parts), is_any=formula.is_any)
    if not formula.names:
        raise ValueError("it names no parameter")
    if any(isinstance(term, Among) for term in formula.terms):
        return formula
    less = _scaled(formula, space)
    if formula.sign == "==" and not formula.is_linear:
        raise ValueError("an equality must be linear")
    if formula.sign != "!=":
        return less
    less = replace(less, sign="<")
    return Junction(True, (less, replace(less, small=less.large, large=less.small)))


def _with_switches(formula: Formula, is_alternative: bool = False) -> Formula:
    """Among alternatives, ``a > 0`` means that an amount is on, and a mere trace will not do."""
    if isinstance(formula, Junction):
        return replace(formula, parts=tuple(_with_switches(part, True) for part in formula.parts))
    match formula.small.steps, formula.sign, formula.large.steps:
        case [0], "<", [Amount(name)] if is_alternative:
            return indicates(Switch((name,)))
    return formula


def _scaled(comparison: Comparison, space: Mapping[str, BaseDistribution]) -> Comparison:
    rng, shape = np.random.default_rng(0), (65, 1)
    amounts = {name: _amounts(name, space, rng.random(shape)) for name in sorted(comparison.names)}
    values = {}
    for term in comparison.terms:
        total = sum(amounts[name] for name in term.names)
        values[term] = np.heaviside(total, 0) if isinstance(term, Switch) else total
    sizes = np.abs(comparison.small(values, shape)) + np.abs(comparison.large(values, shape))
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    if comparison.is_linear and not np.isfinite(comparison.excess(values, shape)).all():
        raise ValueError("its value is not a finite number")
    return replace(comparison, scale=float(sizes[len(sizes) // 2]) if len(sizes) else 1.0)


def _amounts(name: str, space: Mapping[str, BaseDistribution], shares: Any) -> Any:
    """A parameter's values at these shares of its range or list."""
    distribution = space.get(name)
    if isinstance(distribution, NumericDistribution):
        return distribution.from_unit(shares)
    if not isinstance(distribution, CategoricalDistribution):
        raise ValueError(unknown_name(name, space))
    if others := [c for c in distribution.choices if not math.isfinite(as_number(c))]:
        raise ValueError(
            f"{name!r} is categorical, and its choice {others[0]!r} is no number, so it has no "
            "arithmetic. Compare it with a choice by ==, != or in [...]"
        )
    return np.array(distribution.choices, float)[(shares * len(distribution.choices)).astype(int)]
