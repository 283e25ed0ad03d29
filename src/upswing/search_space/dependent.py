"""Ranges and lists of choices that depend on earlier parameters, inferred from the trials.

An edit changes a distribution once, and a dependence changes it back and forth. So a parameter is
dependent if its distribution varies less along some earlier parameter than it does over time.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from upswing.distributions import BaseDistribution, FloatDistribution, IntDistribution
from upswing.distributions.union import union
from upswing.history import History, TrialState
from upswing.history.columns import ParameterColumn
from upswing.numerics import Array, Indices, Mask

_MOST_PARENTS = 2
_MOST_KEYS = 256
_MANY_VARIANTS = 5


@dataclass(frozen=True)
class Dependence:
    """How one parameter's distribution follows from its parents."""

    column: ParameterColumn
    parents: list[str]
    variants: list[Any]
    """Each distribution that the parameter has had."""
    current: Indices
    """For each trial, the variant of the latest complete trial with the same parents' values."""
    examples: Indices
    """Those latest trials, up to a limit, latest first."""

    @classmethod
    def infer(cls, history: History, name: str) -> Self | None:
        """The parameter's dependence, or None if the trials show none."""
        column = history.columns.get(name)
        if column is None or len(column.variants) < 2 or name in history.space:
            return None
        count = len(history.trials)
        has = history.roster.in_state(TrialState.COMPLETE) & ~np.isnan(column.head(count))
        numbers = np.flatnonzero(has)
        own = column.variant_indices(count)
        parents = _parents(history, column, numbers, own[numbers])
        if not parents:
            return None
        keys = np.nan_to_num([history.columns[n].head(count) for n in parents], nan=np.inf)
        groups = np.unique(keys.T, axis=0, return_inverse=True)[1].ravel()
        latest = np.full(groups.max() + 1, -1)
        np.maximum.at(latest, groups[numbers], numbers)
        current = np.where(latest[groups] < 0, own, own[latest[groups]])
        examples = np.sort(latest[latest >= 0])[::-1][:_MOST_KEYS]
        return cls(column, parents, list(column.variants), current, examples)

    @cached_property
    def in_use(self) -> list[Any]:
        """The distributions of the `examples`, each once."""
        return [self.variants[k] for k in np.unique(self.current[self.examples]).tolist()]

    def hull(self) -> BaseDistribution:
        """A distribution that holds every value in use."""
        if self.column.is_choice:
            return union(*sorted(self.in_use, key=lambda each: each.descriptors is None))
        low = min(each.low for each in self.in_use)
        high = max(each.high for each in self.in_use)
        kind = IntDistribution if isinstance(low, int) else FloatDistribution
        return kind(low, high, self.in_use[0].log)

    @cached_property
    def shares(self) -> Array:
        """For a number, each trial's place within its own range, or NaN.

        In these coordinates every point of the unit cube can run, whatever the ranges' formula.
        """
        cells = self.column.head(len(self.current)) + self.column.origin
        ranges = np.array([(*v.edges, v.low, v.high) for v in self.variants], float)
        start, length, low, high = ranges[self.current].T
        shares = ((np.log(cells) if self.variants[0].log else cells) - start) / length
        return np.where((low == high) & (cells == low), 0.5, shares)

    def reachable(self) -> Mask:
        """Which trials have a value that their parents still allow."""
        if not self.column.is_choice:
            return np.abs(self.shares - 0.5) <= 0.5 + 1e-9
        cells = self.column.head(len(self.current))
        reachable = np.zeros(len(cells), bool)
        for k in np.unique(self.current).tolist():
            reachable |= (self.current == k) & np.isin(cells, self.column.codes(self.variants[k]))
        return reachable


def _parents(
    history: History, column: ParameterColumn, numbers: Indices, own: Indices
) -> list[str]:
    """The earlier parameters that explain which variant each of these trials has, if any do."""
    if len(numbers) < 3:
        return []
    # Lists differ or not, and ranges differ by how far their ends move. `least` is what a single
    # pass through all the variants would come to.
    if column.is_choice:
        features = own[:, None].astype(float)
        cap = 1.0
        least = len(np.unique(own)) - 1.0
    else:
        ranges: list[Any] = list(column.variants)
        features = np.cumsum([each.edges for each in ranges], axis=1)[own]
        cap = math.inf
        least = np.ptp(features, axis=0).sum()

    def variation(keys: list[Array]) -> float:
        """The total change from trial to trial, when they are sorted by these keys and by time."""
        order = np.lexsort([numbers, *reversed(keys)])
        return float(np.minimum(np.abs(np.diff(features[order], axis=0)), cap).sum())

    over_time = variation([])
    if over_time <= 1.001 * least:
        return []
    columns = {
        n: c.head(len(history.trials))[numbers]
        for n, c in history.columns.items()
        if c.position < column.position
    }
    earlier = {name: cells for name, cells in columns.items() if not np.isnan(cells).any()}
    parents: list[str] = []
    left = over_time
    while earlier and len(parents) < _MOST_PARENTS:
        keys = [earlier[name] for name in parents]
        # Of parents that explain as much, one with few values is likelier.
        share, _, name = min(
            (round(variation([*keys, cells]) / over_time, 6), len(np.unique(cells)), name)
            for name, cells in earlier.items()
        )
        if share * over_time > 0.9 * left or left <= 1.001 * least:
            break
        parents.append(name)
        left = share * over_time
    # A bound such as 1 - a - b - c follows no one parameter, but changes too often for an edit.
    is_restless = len(np.unique(own)) >= _MANY_VARIANTS and left > 3 * least
    return list(earlier) if is_restless else parents
