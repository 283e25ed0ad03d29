"""Comparisons, joined by and and or. A formula holds no ``not``: negation goes to its leaves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from upswing.constraints.expression import Among, Expression, Switch

STRICT = 1e-8
"""How far ``<`` stays from equality, as a share of the usual size of the two sides."""
SLACK = STRICT / 2
"""By how much a setting from a user may miss a comparison."""

_OPPOSITE = {"<=": "<", "<": "<=", "==": "!=", "!=": "=="}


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


def parts_of(formula: Formula, *, is_any: bool) -> tuple[Formula, ...]:
    """Its parts if it is a junction of this kind, and else the formula itself."""
    if isinstance(formula, Junction) and formula.is_any == is_any:
        return formula.parts
    return (formula,)


def joined(parts: Iterable[Formula], *, is_any: bool) -> Formula:
    """A junction of the parts, with no needless level."""
    flat = tuple(each for part in parts for each in parts_of(part, is_any=is_any))
    return flat[0] if len(flat) == 1 else Junction(is_any, flat)
