"""What a study optimises, and the one conversion between its values and scores."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from upswing.distributions.numeric import finite
from upswing.numerics import Array

Values = TypeVar("Values", float, Array)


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


@dataclass(frozen=True)
class Objective:
    """One quantity to optimise. Users see its values; samplers and pruners see scores.

    Examples:
        >>> Objective(StudyDirection.MINIMIZE).score(3.0), Objective(Target(7)).score(9.0)
        (-3.0, -2.0)
    """

    direction: Direction
    range: tuple[float, float] = (-math.inf, math.inf)
    """The values that are physically possible."""

    @property
    def maximises(self) -> bool:
        """Whether larger values are better."""
        return self.direction is StudyDirection.MAXIMIZE

    @property
    def target(self) -> float | None:
        """The value to come close to, if there is one."""
        return self.direction.value if isinstance(self.direction, Target) else None

    def score(self, values: Values) -> Values:
        """Values in a form where larger is better. For a target, that is minus the distance."""
        signed = self.signed_score(values)
        return signed if self.target is None else -abs(signed)

    def signed_score(self, values: Values) -> Values:
        """What a GP models. It is the score, but for a target it is the value less the target."""
        if self.target is not None:
            return values - self.target
        return values if self.maximises else -values

    def value(self, scores: Values) -> Values:
        """The inverse of `signed_score`."""
        return self.signed_score(scores) if self.target is None else scores + self.target


def scores_of(objectives: Sequence[Objective], values: object) -> Array:
    """`Objective.score` of values (..., objectives). None becomes NaN."""
    columns = np.moveaxis(np.array(values, float), -1, 0)
    return np.stack([o.score(c) for o, c in zip(objectives, columns, strict=True)], axis=-1)
