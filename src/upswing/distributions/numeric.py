"""Ranges of floats and integers: linear or logarithmic, continuous or in steps."""

import math
import sys
import warnings
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upswing.distributions.base import BaseDistribution

Array = NDArray[np.float64]

_GRID_TOLERANCE = 1e-8
"""In steps: how far rounding may move a float before it counts as off the grid."""


class NumericDistribution(BaseDistribution):
    """A range from ``low`` to ``high``, both included, and its map to the unit interval.

    Each value of a grid owns a cell that reaches half a step to either side, so the two ends
    get as large a share as their neighbours.
    """

    low: float
    high: float
    log: bool
    step: float | None

    def _set_range(self, low: float, high: float, log: bool, step: float | None) -> None:
        """Check and set the fields. ``high`` moves down to the last value of the grid."""
        if low > high:
            raise ValueError(f"low={low} is above high={high}")
        if log and low <= 0:
            raise ValueError(f"log=True needs low above 0, but low={low}")
        if step is not None and step <= 0:
            raise ValueError(f"step must be above 0, but step={step}")
        if math.isinf((float(high) - float(low)) / (step or 1)):
            raise ValueError(f"the range from low={low} to high={high} is too wide to search")
        vars(self).update(low=low, high=high, log=bool(log), step=step)
        if step is not None and not self.contains(high):
            last = self._level(self._steps)
            warnings.warn(
                f"Steps of {step} from {low} do not reach {high}, so the range ends at {last}.",
                stacklevel=4,
            )
            vars(self).update(high=last)

    @cached_property
    def _steps(self) -> int:
        """The number of steps from ``low`` to ``high`` on a grid."""
        span = (_decimal(self.high) - _decimal(self.low)) / _decimal(self.step)
        slack = Fraction(_GRID_TOLERANCE) if isinstance(self.step, float) else 0
        return math.floor(span + slack)

    def _level(self, index: int) -> Any:
        """A value of the grid, computed in decimal so that 3 steps of 0.1 make 0.3."""
        return min(type(self.low)(_decimal(self.low) + index * _decimal(self.step)), self.high)

    @cached_property
    def edges(self) -> tuple[float, float]:
        """Where the unit interval starts and how long it is, in logs on a log scale."""
        half = (self.step or 0) / 2
        if self.log:
            start = math.log(max(self.low - half, self.low / 2))
            return start, math.log(self.high + half) - start or 1.0
        return self.low - half, self.high - self.low + 2 * half or 1.0

    @property
    def kind(self) -> str:
        number = "an integer" if isinstance(self.low, int) else "a float"
        return f"{number} on a log scale" if self.log else number

    @property
    def size(self) -> int | float:
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        return self._steps + 1

    def to_unit(self, values: Array, origin: int = 0) -> Array:
        """The place of each value in the unit interval; beyond 0 or 1 if it is out of range.

        On a linear scale, the values may be given as distances from an ``origin``.
        """
        start, length = self.edges
        if origin:
            start = self.low - origin - (self.step or 0) / 2
        return ((np.log(values) if self.log else values) - start) / length

    def from_unit(self, shares: Array) -> Array:
        """The inverse of `to_unit`, with no rounding to the grid."""
        start, length = self.edges
        values = start + shares * length
        return np.exp(values) if self.log else values

    def index_at(self, shares: Array) -> Array:
        """The index of the grid cell that holds each share, as a whole float."""
        if self.log:
            index = np.rint((self.from_unit(shares) - self.low) / (self.step or 1))
        else:
            index = np.floor(shares * float(self.size))
        return np.minimum(np.maximum(index, 0), float(self._steps))

    def share_at(self, index: Array) -> Array:
        """`to_unit` of the grid's value at each index."""
        if self.log:
            return self.to_unit(self.low + index * (self.step or 1))
        return (index + 0.5) / float(self.size)

    def cell_at(self, shares: Array) -> tuple[Array, Array]:
        """Where the grid cell that holds each share begins and ends."""
        index = self.index_at(shares)
        begins = np.where(index > 0, self.share_at(np.abs(index - 0.5)), 0.0)
        return begins, self.share_at(index + 0.5)

    def levels(self) -> list[Any]:
        return [self.low] if self.step is None else list(map(self._level, range(self._steps + 1)))

    @property
    def centre(self) -> float:
        """The place in the unit interval around which its values are expected."""
        return 0.5

    def coordinate(self, share: float) -> float:
        """The place in the unit interval that has this share of the distribution below it."""
        return share

    def quantile(self, share: float) -> Any:
        return self.value_at(self.coordinate(share))

    def value_at(self, coordinate: float) -> Any:
        if self.step is not None:
            return self._level(int(self.index_at(np.array(coordinate))))
        # exp(log(x)) is rarely x, and an optimum on a bound deserves the bound itself.
        if coordinate <= 0:
            return self.low
        if coordinate >= 1:
            return self.high
        start, length = self.edges
        value = start + float(coordinate) * length
        if not self.log and self.low < 0 and abs(value) <= 4 * math.ulp(self.low):
            value = 0.0  # An amount that is off is exactly 0, also inside a range.
        return min(max(math.exp(value) if self.log else value, self.low), self.high)

    def spans(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)

    def contains(self, value: Any) -> bool:
        if not self.spans(value):
            return False
        if self.step is None:
            return True
        if isinstance(self.step, int):
            return bool((value - self.low) % self.step == 0)
        miss = abs(math.remainder(value - self.low, self.step))
        return miss <= max(_GRID_TOLERANCE * self.step, 4 * math.ulp(abs(value) + abs(self.low)))

    def cast(self, value: Any) -> Any:
        checked = _whole if isinstance(self.low, int) else finite
        number = checked("the value", value)
        if self.log and number <= 0:
            raise ValueError(f"{value} cannot lie on a log scale")
        return number

    def to_internal_repr(self, param_value_in_external_repr: Any) -> float:
        return float(self.cast(param_value_in_external_repr))

    def to_external_repr(self, param_value_in_internal_repr: float) -> Any:
        return type(self.low)(param_value_in_internal_repr)


@dataclass(frozen=True, init=False)
class FloatDistribution(NumericDistribution):
    """Floats from ``low`` to ``high``; with ``step``, only ``low + k * step``."""

    low: float
    high: float
    log: bool
    step: float | None

    def __init__(
        self, low: float, high: float, log: bool = False, step: float | None = None
    ) -> None:
        step = None if step is None else finite("step", step)
        self._set_range(finite("low", low), finite("high", high), log, step)


@dataclass(frozen=True, init=False)
class IntDistribution(NumericDistribution):
    """The integers ``low + k * step`` up to ``high``.

    Examples:
        >>> sizes = IntDistribution(16, 64, step=16)
        >>> sizes.contains(48), sizes.contains(50)
        (True, False)
    """

    low: int
    high: int
    log: bool
    step: int

    def __init__(self, low: int, high: int, log: bool = False, step: int = 1) -> None:
        self._set_range(_whole("low", low), _whole("high", high), log, _whole("step", step))


def _decimal(number: float | None) -> Fraction | int:
    """A number as the user wrote it: the float 0.1 becomes exactly one tenth."""
    return number if isinstance(number, int) else Fraction(repr(number))


def finite(what: str, number: Any) -> float:
    """A user's number as a float. ``what`` names it in the error if it is not a finite one."""
    if isinstance(number, str) or not hasattr(number, "__float__"):
        raise ValueError(f"{what} must be a number, not {number!r}")
    if isinstance(number, int) and abs(number) > sys.float_info.max:
        raise ValueError(f"{what} is too large: a number must lie within ±1.8e308")
    if not math.isfinite(number):
        raise ValueError(f"{what} must be finite, not {number}")
    return float(number)


def _whole(what: str, number: Any) -> int:
    if not finite(what, number).is_integer():
        raise ValueError(f"{what} must be a whole number, not {number}")
    return int(number)
