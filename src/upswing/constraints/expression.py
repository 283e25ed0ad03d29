"""Arithmetic on parameters. Every expression is a constant plus multiples of some terms.

Whatever is not linear, such as ``a * b``, is a term of its own. So the slopes of a linear
constraint can be read off as the parser left them.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from numbers import Real
from typing import Any

import numpy as np

from upswing.distributions.numeric import Array


def as_number(value: Any) -> float:
    """A value in arithmetic: true is 1, false is 0, and text is NaN."""
    return float(value) if isinstance(value, float | Real | np.bool_) else math.nan


def match_key(choice: Any) -> tuple[str, Any]:
    """What a choice and its mention in a constraint share. 1 matches 1.0, but not true or "1"."""
    if isinstance(choice, bool | np.bool_):
        return "truth", bool(choice)
    return ("plain", choice) if isinstance(choice, str | Real) else ("other", repr(choice))


@dataclass(frozen=True)
class Amount:
    """A parameter's value as a number."""

    name: str

    def at(self, setting: Mapping[str, Any]) -> float:
        return as_number(setting[self.name])


@dataclass(frozen=True)
class Among:
    """An indicator: 1 if the parameter has one of some choices, given by their `match_key`."""

    name: str
    keys: frozenset[tuple[str, Any]]
    is_written: bool = True
    """Whether a user typed the choices, and so may have misspelt them."""

    def at(self, setting: Mapping[str, Any]) -> float:
        return float(match_key(setting[self.name]) in self.keys)


@dataclass(frozen=True)
class Switch:
    """An indicator that ``count`` adds up: 1 if the total of these parameters is above zero."""

    names: tuple[str, ...]

    def at(self, setting: Mapping[str, Any]) -> float:
        return float(sum(as_number(setting[name]) for name in self.names) > 0)


Input = Amount | Among | Switch
"""A number that one setting gives. Expressions are computed from these."""


def names_in(inputs: Iterable[Input]) -> list[str]:
    """The parameters that the inputs are read from, each once."""
    groups = (term.names if isinstance(term, Switch) else [term.name] for term in inputs)
    return list(dict.fromkeys(name for group in groups for name in group))


@dataclass(frozen=True, eq=False)
class Call:
    """A function of some expressions."""

    function: Callable[..., Any]
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, eq=False)
class Expression:
    """``constant + sum(slope * term)``."""

    constant: float = 0.0
    slopes: Mapping[Any, float] = field(default_factory=dict)
    """By term: an `Input`, a `Call`, or an unknown of the integer program."""

    def __add__(self, other: "Expression") -> "Expression":
        return total([self, other])

    def __sub__(self, other: "Expression") -> "Expression":
        return self + other * -1.0

    def __mul__(self, factor: float) -> "Expression":
        slopes = {term: slope * factor for term, slope in self.slopes.items()}
        return Expression(self.constant * factor, slopes)

    @cached_property
    def calls(self) -> list[Call]:
        """Those of its own terms that are calls."""
        return [term for term in self.slopes if isinstance(term, Call)]

    @cached_property
    def inputs(self) -> list[Input]:
        """Its other terms, and those in the arguments of its calls at any depth."""
        own = [term for term in self.slopes if not isinstance(term, Call)]
        inner = [term for call in self.calls for each in call.arguments for term in each.inputs]
        return list(dict.fromkeys(own + inner))

    @cached_property
    def sums(self) -> bool:
        """Whether it adds anything up over the batch."""
        return any(
            call.function is batch_sum or any(each.sums for each in call.arguments)
            for call in self.calls
        )

    @cached_property
    def is_collective(self) -> bool:
        """Whether it has one value for all the members of a batch."""
        return len(self.calls) == len(self.slopes) and all(
            call.function is batch_sum or all(each.is_collective for each in call.arguments)
            for call in self.calls
        )

    @cached_property
    def is_linear(self) -> bool:
        """Whether it is linear in a batch of any given size, as ``sum(a) / sum(1)`` is."""
        for call in self.calls:
            varying = [argument for argument in call.arguments if argument.inputs]
            most = 1 if call.function in (batch_sum, product) else 0
            if len(varying) > most or not all(argument.is_linear for argument in varying):
                return False
        return True

    def at(self, values: Array, places: Mapping[Input, int]) -> Array:
        """Its value (m, q) for m batches of q members, which may be NaN.

        ``values`` (m, q, n) are those of the inputs, and ``places`` index their last axis.
        """
        result = np.full(values.shape[:2], self.constant)
        with np.errstate(all="ignore"):
            for term, slope in self.slopes.items():
                if isinstance(term, Call):
                    value = term.function(*(each.at(values, places) for each in term.arguments))
                else:
                    value = values[:, :, places[term]]
                result += slope * value
        return result


def single(term: Any) -> Expression:
    """The expression that is just this term."""
    return Expression(0.0, {term: 1.0})


def total(parts: Iterable[Expression]) -> Expression:
    constant = 0.0
    slopes: dict[Any, float] = {}
    for part in parts:
        constant += part.constant
        for term, slope in part.slopes.items():
            slopes[term] = slopes.get(term, 0.0) + slope
    return Expression(constant, slopes)


def apply(function: Callable[..., Any], *arguments: Expression) -> Expression:
    """The function of the arguments: a number or a multiple where it is one, or else a `Call`."""
    varying = [argument for argument in arguments if argument.slopes]
    constants = [argument.constant for argument in arguments if not argument.slopes]
    if not varying and function is not batch_sum:
        with np.errstate(all="ignore"):
            return Expression(float(function(*constants)))
    if function is product and len(varying) == 1 and math.isfinite(math.prod(constants)):
        return varying[0] * math.prod(constants)
    return single(Call(function, arguments))


def batch_sum(values: Array) -> Any:
    """The total over each batch, from (m, q) to (m, 1)."""
    return values.sum(axis=1, keepdims=True)


def product(*factors: Any) -> Any:
    return math.prod(factors)


def greatest(*values: Any) -> Any:
    return reduce(np.maximum, values)


def least(*values: Any) -> Any:
    return reduce(np.minimum, values)
