"""A measured quantity: its goal, its limits, and the one conversion from values to scores."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from upswing.distributions.numeric import finite
from upswing.history.observation import Measured
from upswing.history.validation import as_range
from upswing.numerics import Array, Mask

Values = TypeVar("Values", float, Array)

CONSTRAINT_SUFFIX = " (constraint)"
"""It ends the name of an outcome constraint whose key is the name of another metric."""
_ORDINARY_ERROR = 0.1
"""The share of its range by which a sound measurement may overshoot that range."""


class StudyDirection(enum.IntEnum):
    """Which way is better. Each member also equals its name in lower case."""

    MINIMIZE = 1
    MAXIMIZE = 2

    def __eq__(self, other: object) -> bool:
        return other == (self.name.lower() if isinstance(other, str) else self.value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name.lower())

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


@dataclass(frozen=True)
class Target:
    """In place of a direction: the value is to be as close to this one as possible.

    Examples:
        >>> import upswing
        >>> study = upswing.create_study(direction=upswing.Target(7.0))
        >>> for ph in (5.2, 6.9, 7.4):
        ...     _ = study.tell(study.ask(), ph)
        >>> study.best_value
        6.9
    """

    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", finite("A target", self.value))

    def __str__(self) -> str:
        return f"closest to {self.value:g}"


Direction = StudyDirection | Target


def as_direction(direction: str | Direction) -> Direction:
    if isinstance(direction, Target):
        return direction
    for member in StudyDirection:
        if member == direction:
            return member
    raise ValueError(f"A direction is 'minimize', 'maximize' or Target(value), not {direction!r}.")


class Limit(NamedTuple):
    """One side of a metric's limits. It is met where ``sign * (value - at)`` is at most 0."""

    key: str
    """Its name in ``FrozenTrial.constraints``."""
    sign: int
    at: float


@dataclass(frozen=True, init=False)
class Metric:
    """A quantity that trials measure. With a goal, it is an objective.

    Args:
        name: The name under which trials report it.
        goal: ``"minimize"``, ``"maximize"``, a `Target` to come close to, or None.
        min: The least that a feasible trial may measure.
        max: The most that a feasible trial may measure.
        range: The values that are physically possible. A result far outside is no evidence.
        optional: Whether a trial that does not report it is free of its limits. Otherwise, such a
            trial is not known to be feasible.
        weight: How much an objective counts beside the others, which have 1 unless they say. With
            any weight, the search goes to the most desirable part of the Pareto front.
        log: Whether it is positive and spans decades, and so is modelled and judged by its log.
        formula: Arithmetic on the declared parameters that gives it exactly, as ``"3 * a + b"``.
            Trials then need not report it.

    Examples:
        >>> Metric("loss", "minimize").score(3.0), Metric("pH", Target(7)).score(9.0)
        (-3.0, -2.0)
    """

    name: str
    goal: Direction | None
    min: float
    max: float
    range: tuple[float, float]
    optional: bool
    weight: float | None
    log: bool
    formula: str | None

    def __init__(
        self,
        name: str,
        goal: str | Direction | None = None,
        min: float | None = -math.inf,
        max: float | None = math.inf,
        range: Sequence[float | None] | None = (-math.inf, math.inf),
        optional: bool = False,
        weight: float | None = None,
        log: bool = False,
        formula: str | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"A metric's name must be a string, not {name!r}.")
        try:
            least, most = as_range((min, max))
        except ValueError:
            raise ValueError(f"Metric {name!r}: min must be a number below max.") from None
        low, high = as_range(range)
        if least > high or most < low:
            raise ValueError(f"Metric {name!r}: no value within its range meets its limits.")
        if optional and goal is not None:
            raise ValueError(f"Metric {name!r}: an objective cannot be optional.")
        goal = None if goal is None else as_direction(goal)
        vars(self).update(name=name, goal=goal, min=least, max=most, range=(low, high))
        vars(self).update(optional=optional, weight=weight, log=bool(log), formula=formula)
        self._check_scale()

    def _check_scale(self) -> None:
        if self.weight is not None and not (self.goal and finite("A weight", self.weight) > 0):
            raise ValueError(f"Metric {self.name!r}: a weight is above 0, and needs a goal.")
        if not isinstance(self.formula, str | None):
            raise TypeError(f"Metric {self.name!r}: a formula is a text, not {self.formula!r}.")
        target = math.inf if self.target is None else self.target
        if self.log and min(target, self.max, self.range[1]) <= 0:
            raise ValueError(f"Metric {self.name!r}: on a log scale, a target or max is above 0.")

    @property
    def direction(self) -> Direction:
        """The goal of an objective."""
        assert self.goal is not None
        return self.goal

    @property
    def maximises(self) -> bool:
        """Whether larger values are better."""
        return self.goal is StudyDirection.MAXIMIZE

    @property
    def is_high_poor(self) -> bool:
        """Whether a very high value is a poor one: by its goal or, without one, by a maximum."""
        return self.max < math.inf if self.goal is None else not self.maximises

    @property
    def target(self) -> float | None:
        """The value to come close to, if there is one."""
        return self.goal.value if isinstance(self.goal, Target) else None

    @property
    def is_constraint(self) -> bool:
        """Whether it has the form of Optuna's constraints: no goal, and just a maximum of 0."""
        return self.goal is None and self.min == -math.inf and self.max == 0

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        """Its minimum and its maximum, as far as it has them."""
        if self.is_constraint:
            return (Limit(self.name.removesuffix(CONSTRAINT_SUFFIX), 1, 0.0),)
        lower = Limit(f"{self.name} >= {self.min}", -1, self.min)
        upper = Limit(f"{self.name} <= {self.max}", 1, self.max)
        return tuple(limit for limit in (lower, upper) if math.isfinite(limit.at))

    def score(self, values: Values) -> Values:
        """Values in a form where larger is better. For a target, that is minus the distance."""
        signed = self.signed_score(values)
        return signed if self.target is None else -abs(signed)

    def signed_score(self, values: Values) -> Values:
        """The score or, for a target, the value less the target. Both are as `scaled`."""
        scaled = self.scaled(values)
        if self.target is not None:
            return scaled - self.scaled(self.target)
        return scaled if self.maximises else -scaled

    def value(self, scores: Values) -> Values:
        """The inverse of `signed_score`."""
        if self.target is not None:
            return self.unscaled(scores + self.scaled(self.target))
        return self.unscaled(scores if self.maximises else -scores)

    def scaled(self, values: Values) -> Values:
        """The values or, with ``log``, their logs. That of 0 or less is minus infinity."""
        if not self.log:
            return values
        with np.errstate(divide="ignore"):
            return cast(Values, np.log(np.maximum(values, 0.0)))

    def unscaled(self, scaled: Values) -> Values:
        """The inverse of `scaled`."""
        if not self.log:
            return scaled
        with np.errstate(over="ignore"):
            return cast(Values, np.exp(scaled))

    def modelled(self, values: Array) -> Array:
        """The values, fit for `scaled`: with ``log``, 0 or less is half the least positive one."""
        if not self.log:
            return values
        is_positive = values > 0
        floor = values[is_positive].min() / 2 if is_positive.any() else 1.0
        return np.where(values <= 0, min(floor, self.max / 2), values)

    def may_be_worse(self, bounds: Array) -> Mask:
        """Which of these `Measured.bounds` leave an objective open to be worse than its value."""
        if self.target is not None:
            return np.not_equal(bounds, 0)
        return bounds < 0 if self.maximises else bounds > 0

    def slack(self, measured: Measured) -> Array:
        """How far each measurement lies inside the limits. Below 0, it misses them.

        It is NaN where a value is lacking, or is a bound that leaves room to miss a limit. For an
        optional metric, a value that is lacking has infinite slack.
        """
        slack = np.full(len(measured.values), np.inf)
        for _, sign, at in self.limits:
            side = sign * (at - measured.values)
            is_unproven = (measured.bounds == sign) & (side >= 0)
            slack = np.minimum(slack, np.where(is_unproven, np.nan, side))
        if self.optional:
            slack[np.isnan(measured.values)] = np.inf
        return slack

    def impossible(self, measured: Measured) -> Mask:
        """Which values lie further outside the range than an error of measurement would put them.

        That is by over a tenth of the range, and by over three standard errors. If the range has
        one end, its width is taken to be the reach of the values that lie within it.
        """
        values, errors, bounds = measured
        low, high = self.range
        if low == -math.inf and high == math.inf:
            return np.zeros(len(values), bool)
        width = high - low
        if width == math.inf:
            within = values[np.isfinite(values) & (values >= low) & (values <= high)]
            end = low if math.isfinite(low) else high
            width = np.abs(within - end).max() if len(within) else math.inf
        margin = np.maximum(_ORDINARY_ERROR * width, 3 * errors)
        too_low = (values < low - margin) & (bounds <= 0)
        too_high = (values > high + margin) & (bounds >= 0)
        return np.logical_or(too_low, too_high)


class Objective(Metric):
    """A metric of which only the direction is known, as in ``Objective(study.direction)``."""

    def __init__(self, direction: Direction, range: Sequence[float] | None = None) -> None:
        super().__init__("value", direction, range=range)


def scores_of(objectives: Sequence[Metric], values: object) -> Array:
    """`Metric.score` of values (..., objectives). None becomes NaN."""
    scores = np.array(values, float)
    for k, objective in enumerate(objectives):
        scores[..., k] = objective.score(scores[..., k])
    return scores
