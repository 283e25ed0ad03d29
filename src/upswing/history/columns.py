"""Trials as columns of floats, so that a sampler reads the whole study without a Python loop."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    IntDistribution,
    NumericDistribution,
)
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history.records import Setting


class Column:
    """One float per trial number, NaN where none was set. A write takes constant time."""

    def __init__(self) -> None:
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
        self._cells = np.concatenate([self._cells, np.full(count, np.nan)])


class ParameterColumn(Column):
    """One parameter over all trials: numbers as they are, and choices by code.

    A choice keeps its code when the list of choices changes, so past trials stay comparable.
    """

    def __init__(self, distribution: BaseDistribution) -> None:
        super().__init__()
        self.distribution = distribution
        """The distribution that was last asked for."""
        self.is_choice = isinstance(distribution, CategoricalDistribution)
        self.origin = 0
        """What is taken off each number, so that a float can tell huge integers apart."""
        if isinstance(distribution, IntDistribution) and not distribution.log:
            self.origin = distribution.low if abs(distribution.low) > 2**52 else 0
        self._codes: dict[ChoiceKey, int] = {}

    def put(self, number: int, setting: Setting) -> None:
        value = setting.value
        if self.is_choice:
            value = self._codes.setdefault(choice_key(value), len(self._codes))
        self[number] = value - self.origin

    def coordinates(self, distribution: BaseDistribution, count: int) -> NDArray[np.float64]:
        """The first cells as places in this distribution: in its unit interval, or its indices.

        A choice that it lacks becomes -1.
        """
        cells = self.head(count)
        if not self.is_choice:
            return cast(NumericDistribution, distribution).to_unit(cells, self.origin)
        codes = self.codes(cast(CategoricalDistribution, distribution))
        indices = np.full(len(self._codes) + len(codes) + 1, -1.0)
        indices[codes], indices[-1] = np.arange(len(codes)), np.nan
        return indices[np.where(np.isnan(cells), -1, cells).astype(int)]

    def codes(self, distribution: CategoricalDistribution) -> list[int]:
        """The code of each choice. Those that no trial has had get codes that no trial has."""
        codes = dict(self._codes)
        return [codes.setdefault(key, len(codes)) for key in distribution.keys]
