"""One step of TPE, from a history's columns to the chosen values."""

from collections.abc import Callable
from typing import cast

import numpy as np

from upswing.distributions import CategoricalDistribution, NormalDistribution, NumericDistribution
from upswing.distributions.normal import confidence
from upswing.history import History, Setting
from upswing.numerics import Array, Indices
from upswing.parzen import Axes, Mixture, Smoothing
from upswing.samplers.base import Space
from upswing.search_space.codec import Codec


class Step:
    """Some parameters of all trials: numbers in the unit interval, and choices by index."""

    def __init__(self, history: History, space: Space, smoothing: Smoothing) -> None:
        self._space = space
        self._smoothing = smoothing
        self._axes = Axes(np.zeros(len(space)), np.full(len(space), 0.5), np.ones(len(space)))
        self._columns = np.empty((len(space), len(history.trials)))
        self._grids: dict[int, NumericDistribution] = {}
        self._beliefs: dict[int, NormalDistribution] = {}
        for k, (name, distribution) in enumerate(space.items()):
            self._columns[k] = Codec(history, name, distribution).past_by_index()
            # Exact types, because `isinstance` is slow on abstract classes.
            if type(distribution) is NormalDistribution:
                self._axes.prior_means[k] = min(max(distribution.centre, 0), 1)
                self._axes.prior_widths[k] = min(distribution.spread, 1)
                self._beliefs[k] = distribution
            elif type(distribution) is CategoricalDistribution:
                self._axes.choices[k] = len(distribution.choices)
            elif getattr(distribution, "step", None):
                self._grids[k] = cast(NumericDistribution, distribution)
        self._known = ~np.isnan(np.add.reduce(self._columns))

    def mixture(self, numbers: Indices, weigh: Callable[[int], Array]) -> Mixture:
        """The Parzen estimator of those of these trials that have all the parameters."""
        columns = self._columns.take(numbers[self._known[numbers]], axis=1)
        return Mixture(columns, weigh(columns.shape[1]), self._axes, self._smoothing)

    def choose(
        self, good: Mixture, bad: Mixture, count: int, rng: np.random.Generator, jointly: bool
    ) -> dict[str, Setting]:
        """Of so many candidates from the good estimator, the one with the largest ratio."""
        points = good.sample(count, rng, jointly)
        low = points.copy()
        high = points.copy()
        for k, grid in self._grids.items():
            low[k], high[k] = grid.cell_at(points[k])
        chosen = np.empty(len(points))
        width = len(points) if jointly else 1
        for start in range(0, len(points), width):
            rows = slice(start, start + width)
            ratios = good.log_density(low, high, rows) - bad.log_density(low, high, rows)
            # The ratio alone is drawn to a normal prior's tails, where no trial is.
            for k, belief in self._beliefs.items():
                if jointly or k == start:
                    deviations = (points[k] - belief.centre) / belief.spread
                    ratios -= 0.5 * confidence(len(self._known)) * deviations**2
            chosen[rows] = points[rows, ratios.argmax()]
        pairs = zip(self._space.items(), chosen.tolist(), strict=True)
        return {name: Setting(d.value_at(coordinate), d) for (name, d), coordinate in pairs}
