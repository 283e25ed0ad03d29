"""The encoding of one parameter: numbers in the unit interval, and choices by code."""

from typing import Any, cast

import numpy as np

from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution
from upswing.history import History, Setting
from upswing.history.columns import ParameterColumn
from upswing.numerics import Array


class Codec:
    """Translates between one parameter's values and its coordinate, for this distribution."""

    def __init__(self, history: History, name: str, distribution: BaseDistribution) -> None:
        self.distribution = distribution
        self._count = len(history.trials)
        self._column = history.columns.get(name) or ParameterColumn(distribution)
        self.codes: list[int] = []
        """The code of each choice. A choice keeps its code when the list changes."""
        if self._column.is_choice and isinstance(distribution, CategoricalDistribution):
            self.codes = self._column.codes(distribution)

    def all_choices(self) -> tuple[CategoricalDistribution, list[int]]:
        """The choices together with those that only earlier trials have, and their codes."""
        choices = self._column.with_retired(cast(CategoricalDistribution, self.distribution))
        return choices, self._column.codes(choices)

    def past(self) -> Array:
        """Each trial's coordinate, or NaN. A number that is out of range lies beyond 0 or 1."""
        cells = self._column.head(self._count)
        return cells if self.codes else self._shares(cells)

    def past_by_index(self) -> Array:
        """Like `past`, with each choice as its place in the list, or -1 if it has left that."""
        if not self.codes:
            return self.past()
        cells = np.nan_to_num(self.past(), nan=-1).astype(int)
        indices = np.full(max(cells.max(initial=0), *self.codes) + 2, -1.0)
        indices[self.codes] = np.arange(len(self.codes))
        indices[-1] = np.nan
        return indices[cells]

    def encode(self, value: Any) -> float:
        """A value's coordinate. One of another kind, or an unknown choice, is a ``ValueError``."""
        if not self.codes:
            cell = float(self._range.cast(value) - self._column.origin)
            return float(self._shares(np.array(cell)))
        code = self._column.code(value)
        if code is not None:
            return code
        return self.codes[int(self.distribution.to_internal_repr(value))]

    def decode(self, coordinate: float) -> Setting:
        place = self.codes.index(int(coordinate)) if self.codes else coordinate
        return Setting(self.distribution.value_at(place), self.distribution)

    def _shares(self, cells: Array) -> Array:
        """Numbers as coordinates. One on a grid gets exactly its level's, so repeats are equal."""
        grid = self._range
        shares = grid.to_unit(cells, self._column.origin)
        if grid.step is None:
            return shares
        levels = grid.share_at(grid.index_at(shares))
        return np.where(np.abs(levels - shares) * float(grid.size) < 1e-6, levels, shares)

    @property
    def _range(self) -> NumericDistribution:
        return cast(NumericDistribution, self.distribution)
