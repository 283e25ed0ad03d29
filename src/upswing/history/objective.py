"""What a study optimises, and the one conversion between its values and scores."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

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
class Objective:
    """One quantity to optimise. Users see its values; samplers, pruners and models see scores.

    Examples:
        >>> Objective(StudyDirection.MINIMIZE).score(3.0)
        -3.0
    """

    direction: StudyDirection

    @property
    def maximises(self) -> bool:
        """Whether larger values are better."""
        return self.direction is StudyDirection.MAXIMIZE

    def score(self, values: Values) -> Values:
        """Values in a form where larger is better."""
        return values if self.maximises else -values

    def value(self, scores: Values) -> Values:
        """The inverse of `score`."""
        return self.score(scores)


def scores_of(objectives: Sequence[Objective], values: object) -> Array:
    """`Objective.score` of values (..., objectives). None becomes NaN."""
    columns = np.moveaxis(np.array(values, float), -1, 0)
    return np.stack([o.score(c) for o, c in zip(objectives, columns, strict=True)], axis=-1)
