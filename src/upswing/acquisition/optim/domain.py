"""Where the search may go: for each coordinate an interval, a grid or a set of categories."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from upswing.acquisition.optim.activation import Activation
from upswing.numerics import Array, Indices

_BLOCK = 512


@dataclass(frozen=True)
class Interval:
    """Any number from ``low`` to ``high``. If they are equal, the coordinate is pinned."""

    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class Categories:
    """Distinct whole-number codes, in no order."""

    codes: tuple[int, ...]


class Grid(Protocol):
    """Ordered levels, each inside its own cell of the unit interval.

    Upswing's integer and stepped distributions are grids.
    """

    @property
    def size(self) -> int | float: ...

    def index_at(self, shares: Array) -> Array:
        """The index of the cell that holds each coordinate."""

    def share_at(self, index: Array) -> Array:
        """The coordinate of each level."""


Axis = Interval | Categories | Grid


class _Levels(NamedTuple):
    """The part of a grid inside a window, by coordinate and by index."""

    grid: Grid
    low: float
    high: float
    first: float
    last: float

    def nearest(self, shares: Array) -> Array:
        return self.grid.share_at(self.grid.index_at(shares))

    def moved(self, shares: Array, strides: Sequence[int]) -> Array:
        index = self.grid.index_at(shares)[:, None] + strides
        return self.grid.share_at(np.minimum(np.maximum(index, self.first), self.last))


class DependentAxis(NamedTuple):
    """A coordinate whose allowed values are those listed for the nearest values of its parents."""

    child: int
    parents: list[int]
    keys: Array
    """Values of the parents. (k, parents)"""
    indices: Indices
    """For each key, which of the axes holds. (k,)"""
    axes: Sequence[Axis]

    def lookup(self, points: Array) -> Indices:
        """Which of the axes holds at each point (m, d)."""
        gaps = np.minimum(np.abs(points[:, None, self.parents] - self.keys), 1)
        return self.indices[(gaps**2).sum(axis=2).argmin(axis=1)]

    def restrict(self, points: Array) -> None:
        """Move the child of each point (m, d) to an allowed value."""
        found = self.lookup(points)
        for index in np.unique(found).tolist():
            axis = self.axes[index]
            values = points[found == index, self.child]
            if isinstance(axis, Categories):
                others = np.take(axis.codes, values.astype(int), mode="wrap")
                values = np.where(np.isin(values, axis.codes), values, others)
            elif isinstance(axis, Interval):
                values = np.clip(values, axis.low, axis.high)
            else:
                values = axis.share_at(axis.index_at(values))
            points[found == index, self.child] = values


class Domain:
    """The product of some axes. Points are the rows of arrays (m, d).

    A ``window`` (2, d) of lower and upper coordinates narrows each axis, except for
    categories of which it would leave none.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        window: Array | None = None,
        activation: Activation | None = None,
        dependents: Sequence[DependentAxis] = (),
    ) -> None:
        self.axes = tuple(axes)
        self.activation = activation
        self._dependents = dependents
        self._window = np.full((2, len(axes)), [[-np.inf], [np.inf]]) if window is None else window
        self._grids: dict[int, _Levels] = {}
        self._categories: dict[int, Array] = {}
        bounds = []
        sizes = []
        for k, (axis, ends) in enumerate(zip(axes, self._window.T.tolist(), strict=True)):
            if isinstance(axis, Interval):
                bounds.append([min(max(end, axis.low), axis.high) for end in ends])
                sizes.append(1 if bounds[k][0] == bounds[k][1] else math.inf)
            elif isinstance(axis, Categories):
                codes = [code for code in axis.codes if ends[0] <= code <= ends[1]] or axis.codes
                self._categories[k] = np.array(codes, float)
                bounds.append([min(codes), max(codes)])
                sizes.append(len(codes))
            else:
                low, high = (min(max(end, 0.0), 1.0) for end in ends)
                indices = axis.index_at(np.array([low, high]))
                self._grids[k] = _Levels(axis, low, high, *indices.tolist())
                bounds.append(axis.share_at(indices).tolist())
                sizes.append(indices[1] - indices[0] + 1)
        self.bounds = np.array(bounds, float).T.copy()
        """The lowest and highest of each coordinate. (2, d)"""
        self.size = math.prod(map(float, sizes))
        """The number of points, which may be infinite. With activation rules, there are fewer."""
        self.categorical = np.array([k in self._categories for k in range(len(axes))])
        self.continuous = np.isinf(np.array(sizes, float))
        self.ordered = ~self.categorical & (self.bounds[0] < self.bounds[1])
        """The coordinates that have a gradient: continuous ones, and grids."""

    def repeated(self, count: int) -> "Domain":
        """The domain of flattened batches of this many points."""
        if count == 1:
            return self
        dependents = [
            each._replace(child=each.child + start, parents=[k + start for k in each.parents])
            for start in range(0, count * len(self.axes), len(self.axes))
            for each in self._dependents
        ]
        return Domain(self.axes * count, np.tile(self._window, count), self.activation, dependents)

    def within(self, window: Array) -> "Domain":
        return Domain(self.axes, window, self.activation, self._dependents)

    def codes(self, k: int) -> list[int]:
        """The categories that coordinate k may take."""
        return [int(code) for code in self._categories[k]]

    @cached_property
    def has_discrete(self) -> bool:
        """Whether any grid or set of categories offers a choice."""
        return bool(np.any(~self.continuous & (self.bounds[0] < self.bounds[1])))

    def spread(self, shares: Array) -> Array:
        """Points of the domain, evenly spread if ``shares`` are so in the unit cube."""
        points: Array = self.bounds[0] + shares * (self.bounds[1] - self.bounds[0])
        for k, grid in self._grids.items():
            points[:, k] = grid.nearest(grid.low + shares[:, k] * (grid.high - grid.low))
        for k, codes in self._categories.items():
            points[:, k] = codes[(shares[:, k] * len(codes)).astype(int) % len(codes)]
        return self._canonical(points)

    def snap(self, points: Array) -> Array:
        """The nearest points of the domain. A code that it lacks becomes its first."""
        points = np.minimum(np.maximum(points, self.bounds[0]), self.bounds[1])
        for k, grid in self._grids.items():
            points[:, k] = grid.nearest(points[:, k])
        for k, codes in self._categories.items():
            has_gaps = len(codes) <= self.bounds[1, k] - self.bounds[0, k]
            if has_gaps:
                points[~np.isin(points[:, k], codes), k] = codes[0]
        return self._canonical(points)

    def every_point(self) -> Array:
        """All points of a finite domain."""
        points = self.bounds[:1]
        levels = {
            k: g.grid.share_at(np.arange(g.first, g.last + 1)) for k, g in self._grids.items()
        }
        for k, values in (levels | self._categories).items():
            points = np.repeat(points, len(values), axis=0)
            points[:, k] = np.tile(values, len(points) // len(values))
        return np.unique(self._canonical(points), axis=0) if self._is_linked else points

    def neighbours(self, points: Array, strides: Sequence[int] = (1, 2, 4, 8)) -> Array:
        """The points that differ from each in one category, or by a stride on a grid. (m, c, d)"""
        moves = {k: np.tile(codes, (len(points), 1)) for k, codes in self._categories.items()}
        for k, grid in self._grids.items():
            steps = [sign * s for s in strides if s <= grid.last - grid.first for sign in (-1, 1)]
            moves[k] = grid.moved(points[:, k], steps)
        total = sum(values.shape[1] for values in moves.values())
        result = np.repeat(points[:, None], total, axis=1)
        start = 0
        for k, values in moves.items():
            result[:, start : start + values.shape[1], k] = values
            start += values.shape[1]
        if not self._is_linked:
            return result
        # A move may make coordinates active, which then need real values.
        return self.snap(result.reshape(-1, points.shape[1])).reshape(result.shape)

    @property
    def _is_linked(self) -> bool:
        """Whether what some coordinate may be depends on another."""
        return self.activation is not None or bool(self._dependents)

    def _canonical(self, points: Array) -> Array:
        """The points with dependent coordinates in their ranges, and inactive ones at rest."""
        for dependent in self._dependents:
            dependent.restrict(points)
        return points if self.activation is None else self.activation.canonical(points)


def in_blocks(function: Callable[[Array], Array], points: Array) -> Array:
    """A function's values at the points, computed a few hundred at a time to bound the memory."""
    if len(points) <= _BLOCK:
        return function(points)
    blocks = (points[i : i + _BLOCK] for i in range(0, len(points), _BLOCK))
    return np.concatenate([function(block) for block in blocks])
