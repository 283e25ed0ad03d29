"""What was measured: in one trial, and over all the trials of a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from upswing.history.validation import as_standard_errors, as_value
from upswing.numerics import Array

BOUND_SIGNS = {None: 0, "at least": 1, "at most": -1}


@dataclass(frozen=True, slots=True)
class Measurement:
    """One raw result, in its metric's own units.

    Args:
        value: What was measured.
        error: Its standard error, if that is known.
        bound: ``"at least"`` or ``"at most"``, if the true value is only known to lie on that side
            of ``value``, as when an instrument reads ``>600``.
    """

    value: float
    error: float | None = None
    bound: Literal["at least", "at most"] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", as_value(self.value))
        if self.error is not None:
            as_standard_errors([self.error], 1)
            object.__setattr__(self, "error", as_value(self.error))
        if self.bound not in BOUND_SIGNS:
            raise ValueError(f'A bound is "at least", "at most" or None, not {self.bound!r}.')


Results = Mapping[str, float | Measurement | None]
"""Results by metric name, as users give them. None and NaN mean that one was not measured."""


def as_measurements(results: Mapping[str, Any]) -> dict[str, Measurement]:
    """Those of the `Results` that were measured."""
    measurements = {}
    for name, result in results.items():
        if isinstance(result, Measurement):
            measurements[name] = result
        elif result is not None and result == result:  # NaN equals nothing.
            try:
                measurements[name] = Measurement(result)
            except ValueError:
                raise ValueError(f"Metric {name!r}: {result!r} is not a number.") from None
    return measurements


@dataclass(frozen=True, slots=True)
class Observation:
    """The result of one trial, and how far it counts.

    `measurements` holds results by name. Optuna's calls have no names: they give objectives by
    position and constraints by key. A study names those when it takes them in.
    """

    values: tuple[float | None, ...] | None = None
    """One for each objective. Only a partial observation has None among them."""
    constraints: Mapping[str, float] = field(default_factory=dict)
    """Outcome constraints, which are met at 0 and below."""
    standard_errors: tuple[float | None, ...] | None = None
    """The known noise of each value, in its units."""
    cost: float | None = None
    """What the trial cost, in any unit that the whole study shares."""
    partial: bool = False
    """Whether some measurement is missing or failed. The rest teach the model, but never win."""
    discarded: bool = False
    """Whether it says nothing about the parameters, as when the trial was cut short."""
    constraint_errors: Mapping[str, float] = field(default_factory=dict)
    """The known noise of those constraints that have any."""
    measurements: Mapping[str, Measurement] = field(default_factory=dict)
    """Raw results by metric name."""


class Measured(NamedTuple):
    """The measurements of one metric, as arrays by trial number."""

    values: Array
    """In the metric's own units, and NaN where there is none."""
    errors: Array
    """Standard errors, and 0 where none is known."""
    bounds: Array
    """1 where the true value is at least this one, -1 where it is at most this one, and else 0."""
