"""Trials as columns of floats, so that a sampler reads the whole study without a Python loop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    IntDistribution,
)
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.distributions.union import union
from upswing.history.trial import Setting


class Column:
    """One float per trial number, or ``blank`` where none was set. A write takes constant time."""

    def __init__(self, blank: float = np.nan) -> None:
        self.blank = blank
        self._cells: NDArray[np.float64] = np.empty(0)

    def __setitem__(self, number: int, value: float) -> None:
        if number >= len(self._cells):
            self._reserve(number + 1)
        self._cells[number] = value

    def head(self, count: int) -> NDArray[np.float64]:
        """A view of the first ``count`` cells."""
        if count > len(self._cells):
            self._reserve(count)
        return self._cells[:count]

    def _reserve(self, count: int) -> None:
        self._cells = np.concatenate([self._cells, np.full(count, self.blank)])


class ParameterColumn(Column):
    """One parameter over all trials: numbers as they are, and choices by code.

    A choice keeps its code when the list of choices changes, so past trials stay comparable.
    """

    def __init__(self, distribution: BaseDistribution, position: int = 0) -> None:
        super().__init__()
        self.position = position
        """How many parameters appeared before it."""
        self.distribution = distribution
        """The distribution that was last asked for."""
        self.is_choice = isinstance(distribution, CategoricalDistribution)
        self.origin = 0
        """What is taken off each number, so that a float can tell huge integers apart."""
        if isinstance(distribution, IntDistribution) and not distribution.log:
            self.origin = distribution.low if abs(distribution.low) > 2**52 else 0
        self.is_withdrawn = False
        """Whether it has left the declared space, and not been asked for since."""
        self.variants = {distribution: 0}
        """Each distribution that it has had, with its index."""
        self._variant = Column(0)
        self._latest = distribution, 0
        self._codes: dict[ChoiceKey, int] = {}

    def put(self, number: int, setting: Setting) -> None:
        value, distribution = setting
        if distribution is not self._latest[0]:
            index = self.variants.setdefault(distribution, len(self.variants))
            self._latest = distribution, index
        if len(self.variants) > 1:
            self._variant[number] = self._latest[1]
        if self.is_choice:
            value = self._codes.setdefault(choice_key(value), len(self._codes))
        self[number] = value - self.origin

    def variant_indices(self, count: int) -> NDArray[np.intp]:
        """Which of the `variants` each of the first trials has."""
        return self._variant.head(count).astype(np.intp)

    def code(self, choice: Any) -> int | None:
        """The code of a choice, if any trial has had it."""
        return self._codes.get(choice_key(choice))

    def codes(self, distribution: CategoricalDistribution) -> list[int]:
        """The code of each choice. Those that no trial has had get codes that no trial has."""
        codes = dict(self._codes)
        return [codes.setdefault(key, len(codes)) for key in distribution.keys]

    def with_retired(self, distribution: CategoricalDistribution) -> CategoricalDistribution:
        """The distribution, widened by the choices that trials have had and it no longer lists."""
        parts = [distribution]
        retired = self._codes.keys() - distribution.keys
        for variant in reversed(self.variants) if retired else ():
            if isinstance(variant, CategoricalDistribution) and not retired.isdisjoint(
                variant.keys
            ):
                parts.append(variant)
                retired.difference_update(variant.keys)
        return union(*parts) if len(parts) > 1 else distribution
