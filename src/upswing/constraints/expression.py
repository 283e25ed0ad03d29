"""Arithmetic over a batch of trials, as a list of steps for a stack machine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

_NONLINEAR = 2


class Operation(NamedTuple):
    arity: int
    function: Callable[..., Any]
    degree: Callable[..., int] = lambda *degrees: _NONLINEAR if any(degrees) else 0
    """From the degrees of the arguments to that of the result."""


SUM = Operation(1, np.sum, lambda degree: degree)
NEGATE = Operation(1, np.negative, lambda degree: degree)
OPERATORS = {
    "+": Operation(2, np.add, max),
    "-": Operation(2, np.subtract, max),
    "*": Operation(2, np.multiply, lambda a, b: min(a + b, _NONLINEAR)),
    "/": Operation(2, np.divide, lambda a, b: _NONLINEAR if b else a),
    "**": Operation(2, np.power),
}
FUNCTIONS = {
    "abs": Operation(1, np.abs),
    "exp": Operation(1, np.exp),
    "log": Operation(1, np.log),
    "max": Operation(2, np.maximum),
    "min": Operation(2, np.minimum),
    "sqrt": Operation(1, np.sqrt),
    "sum": SUM,
}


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

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def at(self, params: Mapping[str, Any]) -> float:
        return as_number(params[self.name])


@dataclass(frozen=True)
class Switch:
    """An indicator that ``count`` adds up: 1 if the total of these parameters is above zero."""

    names: tuple[str, ...]

    def at(self, params: Mapping[str, Any]) -> float:
        return float(sum(as_number(params[name]) for name in self.names) > 0)


@dataclass(frozen=True)
class Among:
    """An indicator: 1 if the parameter has one of some choices, given by their `match_key`."""

    name: str
    keys: frozenset[tuple[str, Any]]
    is_written: bool = True
    """Whether a user typed the choices, and so may have misspelt them."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def at(self, params: Mapping[str, Any]) -> float:
        return float(match_key(params[self.name]) in self.keys)


Term = Amount | Switch | Among
"""A number that a trial's parameters determine."""
Step = float | Term | Operation


@dataclass(frozen=True)
class Expression:
    """Numbers, terms and operations, in postfix order."""

    steps: tuple[Step, ...]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(dict.fromkeys(step for step in self.steps if isinstance(step, Term)))

    @cached_property
    def sums(self) -> bool:
        """Whether it adds anything up over the batch."""
        return any(step is SUM for step in self.steps)

    @cached_property
    def is_linear(self) -> bool:
        """Whether it is linear in its terms."""
        degrees: list[int] = []
        for step in self.steps:
            if isinstance(step, Operation):
                degrees[-step.arity :] = [step.degree(*degrees[-step.arity :])]
            else:
                degrees.append(isinstance(step, Term))
        return degrees[0] < _NONLINEAR

    def __call__(self, values: Mapping[Term, Any], shape: tuple[int, int]) -> Any:
        """Its value for m batches of q trials, given each term as (m, q).

        The result is (m, q), or (m, 1) if it is one for the whole batch. It may hold NaN.
        """
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if step is SUM:
                    stack[-1] = np.broadcast_to(stack[-1], shape).sum(axis=1, keepdims=True)
                elif isinstance(step, Operation):
                    stack[-step.arity :] = [step.function(*stack[-step.arity :])]
                else:
                    stack.append(step if isinstance(step, float) else values[step])
        return stack[0]
