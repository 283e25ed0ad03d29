"""Comparisons, joined by and and or. A formula holds no ``not``: negation goes to its leaves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from upswing.constraints.expression import Expression, Term

STRICT = 1e-8
"""How far ``<`` stays from equality, as a share of the sides' usual size."""


@dataclass(frozen=True)
class Comparison:
    """``small <= large``, or with ``<``, ``==`` or, until `parse_constraints` splits it, ``!=``."""

    small: Expression
    sign: str
    large: Expression
    scale: float = 1.0
    """The usual size of the two sides, which every tolerance is a share of."""

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(dict.fromkeys(self.small.terms + self.large.terms))

    @cached_property
    def names(self) -> set[str]:
        return {name for term in self.terms for name in term.names}

    @property
    def sums(self) -> bool:
        return self.small.sums or self.large.sums

    @property
    def is_linear(self) -> bool:
        return self.small.is_linear and self.large.is_linear

    def excess(self, values: Mapping[Term, Any], shape: tuple[int, int]) -> Any:
        """By how much m batches of q trials miss it: (m, q), or (m, 1) if only as a whole."""
        with np.errstate(all="ignore"):
            excess = (self.small(values, shape) - self.large(values, shape)) / self.scale
        return excess + STRICT if self.sign == "<" else excess

    def is_met_at(self, excess: Any) -> Any:
        return (abs(excess) if self.sign == "==" else excess) <= STRICT / 2

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether one trial meets it. A sum over a batch is not a single trial's to break."""
        values = {term: term.at(params) for term in self.terms}
        return self.sums or bool(self.is_met_at(self.excess(values, (1, 1))))

    def negated(self) -> "Comparison":
        sign = {"<=": "<", "<": "<=", "==": "!=", "!=": "=="}[self.sign]
        return replace(self, small=self.large, sign=sign, large=self.small)

    def comparisons(self) -> Iterator["Comparison"]:
        yield self

    def nearest(self, cost: Callable[["Comparison"], float]) -> tuple[float, list["Comparison"]]:
        return cost(self), [self]


@dataclass(frozen=True)
class Junction:
    """Any of the parts (a disjunction), or all of them (a conjunction)."""

    is_any: bool
    parts: tuple["Formula", ...]

    def allows(self, params: Mapping[str, Any]) -> bool:
        return (any if self.is_any else all)(part.allows(params) for part in self.parts)

    def negated(self) -> "Junction":
        return Junction(not self.is_any, tuple(part.negated() for part in self.parts))

    def comparisons(self) -> Iterator[Comparison]:
        for part in self.parts:
            yield from part.comparisons()

    def nearest(self, cost: Callable[[Comparison], float]) -> tuple[float, list[Comparison]]:
        """The comparisons that together meet it at the least total cost, after that cost."""
        options = [part.nearest(cost) for part in self.parts]
        if self.is_any:
            return min(options, key=lambda option: option[0])
        return sum(total for total, _ in options), [c for _, each in options for c in each]


Formula = Comparison | Junction


def indicates(indicator: Term) -> Comparison:
    """That a term which is 0 or 1 is 1."""
    return Comparison(Expression((0.5,)), "<=", Expression((indicator,)))


def parts_of(formula: Formula, *, is_any: bool) -> tuple[Formula, ...]:
    """Its parts if it is a junction of this kind, and else the formula itself."""
    if isinstance(formula, Junction) and formula.is_any == is_any:
        return formula.parts
    return (formula,)


def joined(parts: Iterable[Formula], *, is_any: bool) -> Formula:
    """A junction of the parts, with no needless level."""
    flat = tuple(each for part in parts for each in parts_of(part, is_any=is_any))
    return flat[0] if len(flat) == 1 else Junction(is_any, flat)
