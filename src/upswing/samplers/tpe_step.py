"""One step of TPE, from a history's columns to the chosen values."""

from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from upswing import parzen
from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    NormalDistribution,
    NumericDistribution,
)
from upswing.distributions.normal import REACH, confidence
from upswing.history import History, Setting
from upswing.numerics import Array, Indices
from upswing.parzen import Mixture
from upswing.search_space.codec import Codec


class Step:
    """Some parameters of all trials: numbers in the unit interval, and choices by index."""

    def __init__(
        self,
        history: History,
        space: Mapping[str, BaseDistribution],
        smoothing: tuple[float, bool, bool],
    ) -> None:
        self._space, self._smoothing = space, parzen.Smoothing(*smoothing)
        self._axes = parzen.Axes(np.zeros(len(space)), np.ones(len(space)))
        self._columns = np.empty((len(space), count := len(history.trials)))
        self._grids: dict[int, NumericDistribution] = {}
        with_prior = []
        for k, (name, distribution) in enumerate(space.items()):
            self._columns[k] = Codec(history, name, distribution).past_by_index()
            # Exact types, because `isinstance` is slow on abstract classes.
            if type(distribution) is NormalDistribution:
                self._axes.prior_widths[k] = 1 / (2 * REACH)
                with_prior.append(k)
            elif type(distribution) is CategoricalDistribution:
                self._axes.choices[k] = len(distribution.choices)
            elif getattr(distribution, "step", None) is not None:
                self._grids[k] = cast(NumericDistribution, distribution)
        self._prior_precisions = None
        if with_prior:
            self._prior_precisions = np.zeros(len(space))
            self._prior_precisions[with_prior] = (2 * REACH) ** 2 * confidence(count)
        self._known = ~np.isnan(np.add.reduce(self._columns))

    def mixture(self, numbers: Indices, weigh: Callable[[int], Array]) -> Mixture:
        columns = self._columns.take(numbers[self._known[numbers]], axis=1)
        return Mixture(columns, weigh(columns.shape[1]), self._axes, self._smoothing)

    def choose(
        self, good: Mixture, bad: Mixture, count: int, rng: np.random.Generator, jointly: bool
    ) -> dict[str, Setting]:
        points = good.sample(count, rng, jointly)
        low, high = (points.copy(), points.copy()) if self._grids else (points, points)
        for k, grid in self._grids.items():
            low[k], high[k] = grid.cell_at(points[k])
        chosen = np.empty(len(points))
        for rows in [slice(None)] if jointly else [slice(k, k + 1) for k in range(len(points))]:
            ratios = good.log_density(low, high, rows) - bad.log_density(low, high, rows)
            # The ratio alone is drawn to a normal prior's tails, where no trial is.
            if self._prior_precisions is not None:
                ratios -= 0.5 * self._prior_precisions[rows] @ np.square(points[rows] - 0.5)
            chosen[rows] = points[rows, ratios.argmax()]
        pairs = zip(self._space.items(), chosen.tolist(), strict=True)
        return {name: Setting(d.value_at(coordinate), d) for (name, d), coordinate in pairs}
