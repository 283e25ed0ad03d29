"""Validation of the numbers that users report."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Complex, Real
from typing import Any


def as_values(result: Any) -> list[float]:
    """What an objective returned, as a list of floats. Raises ``ValueError`` with the reason."""
    return [as_value(item) for item in items_of(result)]


def as_value(item: Any) -> float:
    """One result as a float. Infinity is a result; NaN, None and text are not."""
    imaginary = isinstance(item, Complex) and not isinstance(item, Real)
    try:
        value = math.nan if imaginary or isinstance(item, str | bytes) else float(item)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if math.isnan(value):
        raise ValueError(f"The result {item!r} is not a number.")
    return value


def as_constraints(reported: Any) -> dict[str, float]:
    """Constraints by name, given by name or as a list, whose names are then "0", "1", ..."""
    if not isinstance(reported, Mapping):
        reported = {str(k): item for k, item in enumerate(items_of(reported))}
    constraints = {}
    for key, item in reported.items():
        if not isinstance(key, str):
            raise TypeError(f"A constraint's name must be a string, not {key!r}.")
        try:
            constraints[key] = as_value(item)
        except ValueError:
            raise ValueError(f"Constraint {key!r}: {item!r} is not a number.") from None
    return constraints


def as_standard_errors(errors: Any, count: int) -> tuple[float | None, ...] | None:
    """One standard error for each of so many values, or None where it is unknown."""
    if errors is None:
        return None
    with suppress(ValueError):
        parsed = tuple(None if item is None else as_value(item) for item in items_of(errors))
        if len(parsed) == count and all(0 <= (error or 0) < math.inf for error in parsed):
            return parsed
    raise ValueError(f"Give {count} finite standard error(s) from 0 up, not {errors!r}.")


def as_constraint_errors(errors: Any) -> dict[str, float]:
    """The standard errors of constraints, named as `as_constraints` names those."""
    if not isinstance(errors, Mapping):
        errors = {} if errors is None else {str(k): item for k, item in enumerate(items_of(errors))}
    known = as_constraints({key: error for key, error in errors.items() if error is not None})
    as_standard_errors(list(known.values()), len(known))
    return known


def as_cost(cost: Any) -> float:
    with suppress(ValueError):
        number = as_value(cost)
        if 0 <= number < math.inf:
            return number
    raise ValueError(f"A cost must be a finite number from 0 up, not {cost!r}.")


def as_range(ends: Any) -> tuple[float, float]:
    """A low and a high end. None is no limit, in place of one end or of both."""
    with suppress(TypeError, ValueError):
        low, high = (None, None) if ends is None else ends
        low = -math.inf if low is None else as_value(low)
        high = math.inf if high is None else as_value(high)
        if low < high:
            return low, high
    raise ValueError(f"A range is (low, high), with low below high, not {ends!r}.")


def as_report(reported: Any) -> tuple[float, ...]:
    """Intermediate values as floats. NaN is one: it is how a training that diverges shows."""
    try:
        return tuple(map(float, items_of(reported)))
    except (TypeError, ValueError):
        raise TypeError(f"The reported value {reported!r} is not a number.") from None


def as_step(step: Any) -> int:
    try:
        whole = int(step)
    except (TypeError, ValueError):
        raise TypeError(f"step must be an integer, not {step!r}.") from None
    if whole < 0:
        raise ValueError(f"step must be 0 or more, not {step}.")
    return whole


def items_of(result: Any) -> Any:
    """The items of a list or an array, or a list of the one item that is given."""
    several = isinstance(result, Sequence) or getattr(result, "ndim", 0) > 0
    return result if several and not isinstance(result, str | bytes) else [result]
