"""Comparisons, joined by and and or. A formula holds no ``not``: negation goes to its leaves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from upswing.constraints.expression import (
    Among,
    Expression,
    Switch,
    apply,
    greatest,
    least,
    names_in,
    product,
)

STRICT = 1e-8
"""How far ``<`` stays from equality, as a share of the usual size of the two sides."""
SLACK = STRICT / 2
"""By how much a setting from a user may miss a comparison."""

_OPPOSITE = {"<=": "<", "<": "<=", "==": "!=", "!=": "=="}
_TESTS: dict[str, Any] = {
    "<=": lambda excess: 1.0 * (excess <= SLACK),
    "<": lambda excess: 1.0 * (excess < -SLACK),
    "==": lambda excess: 1.0 * (abs(excess) <= SLACK),
    "!=": lambda excess: 1.0 * (abs(excess) > SLACK),
}


@dataclass(frozen=True)
class Comparison:
    """``excess <= 0``, or the same with ``<``, ``==`` or ``!=``.

    The excess is the difference of the two sides, as a share of their usual size.
    `parse_constraints` leaves no ``!=``, and adds `STRICT` to the excess of each ``<``.
    """

    excess: Expression
    sign: str

    def negated(self) -> "Comparison":
        return Comparison(self.excess * -1.0, _OPPOSITE[self.sign])

    def comparisons(self) -> Iterator["Comparison"]:
        yield self


@dataclass(frozen=True)
class Junction:
    """Any of the parts (a disjunction), or all of them (a conjunction)."""

    is_any: bool
    parts: tuple["Formula", ...]

    def negated(self) -> "Junction":
        return Junction(not self.is_any, tuple(part.negated() for part in self.parts))

    def comparisons(self) -> Iterator[Comparison]:
        for part in self.parts:
            yield from part.comparisons()


Formula = Comparison | Junction


def indicates(indicator: Among | Switch) -> Comparison:
    """That a term which is 0 or 1 is 1."""
    return Comparison(Expression(1.0, {indicator: -2.0}), "<=")


def indicator(formula: Formula, applies: Mapping[str, Expression]) -> Expression:
    """1 where the formula holds, and else 0.

    ``applies`` has the indicator of each parameter that applies only sometimes. A comparison is
    false if it names one that does not.
    """
    if isinstance(formula, Junction):
        parts = (indicator(part, applies) for part in formula.parts)
        return apply(greatest if formula.is_any else least, *parts)
    is_met = apply(_TESTS[formula.sign], formula.excess)
    gates = [applies[name] for name in names_in(formula.excess.inputs) if name in applies]
    return apply(product, is_met, *gates)


def parts_of(formula: Formula, *, is_any: bool) -> tuple[Formula, ...]:
    """Its parts if it is a junction of this kind, and else the formula itself."""
    if isinstance(formula, Junction) and formula.is_any == is_any:
        return formula.parts
    return (formula,)


def joined(parts: Iterable[Formula], *, is_any: bool) -> Formula:
    """A junction of the parts, with no needless level."""
    flat = tuple(each for part in parts for each in parts_of(part, is_any=is_any))
    return flat[0] if len(flat) == 1 else Junction(is_any, flat)
