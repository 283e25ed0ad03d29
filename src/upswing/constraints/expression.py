"""Arithmetic over a batch of trials, as a list of steps for a stack machine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Expression:
    """Numbers, names of parameters and operations, in postfix order."""

    steps: tuple[float | str | Operation, ...]

    @property
    def names(self) -> set[str]:
        return {step for step in self.steps if isinstance(step, str)}

    @property
    def sums(self) -> bool:
        """Whether it adds anything up over the batch."""
        return any(step is SUM for step in self.steps)

    @property
    def is_linear(self) -> bool:
        degrees: list[int] = []
        for step in self.steps:
            if isinstance(step, Operation):
                degrees[-step.arity :] = [step.degree(*degrees[-step.arity :])]
            else:
                degrees.append(isinstance(step, str))
        return degrees[0] < _NONLINEAR

    def __call__(self, values: Mapping[str, Any], shape: tuple[int, int]) -> Any:
        """Its value for m batches of q trials, given each parameter as (m, q).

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
                    stack.append(values[step] if isinstance(step, str) else step)
        return stack[0]
