"""The parameters that a plan covers, and the study's trials as points in their space."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from upswing.acquisition import Axis, Categories, Domain, Interval, Tried
from upswing.acquisition.conditions import Conditions
from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    NormalDistribution,
    NumericDistribution,
)
from upswing.history import History, Setting, TrialState
from upswing.history.columns import ParameterColumn
from upswing.numerics import Array, Mask
from upswing.samplers import structure
from upswing.samplers.base import Request

_RECENT = 64
"""How many trials to look back for a sample of the space, while none has completed."""


class Stage:
    """Some parameters, of which some may be pinned, and the trials that bear on them.

    Numbers are encoded so that their current range is the unit interval, and choices by code. With
    ``asked``, the names that a trial is known to have, the others may be conditional. Where a trial
    lacks one, a number rests in the middle of its range, and a choice at a code of its own.
    """

    def __init__(
        self,
        history: History,
        space: Mapping[str, BaseDistribution],
        pinned: Mapping[str, Setting],
        asked: Collection[str] | None = None,
        excluded: Sequence[int] = (),
    ) -> None:
        self._history = history
        self.space = space
        self.pinned = pinned
        self.free = {name: d for name, d in space.items() if name not in pinned}
        self._codecs = {
            name: _Codec(d, history.columns.get(name) or ParameterColumn(d))
            for name, d in space.items()
        }
        count = len(history.trials)
        x = np.column_stack([codec.past(count) for codec in self._codecs.values()])
        x[list(excluded)] = np.nan
        conditions = None
        if asked is not None and any(len(branch) < len(space) for branch in history.branches):
            conditions, x = self._embedded(x, asked)
        axes = [codec.axis(pinned.get(name)) for name, codec in self._codecs.items()]
        self.domain = Domain(axes, conditions=conditions)
        self.numbers = np.flatnonzero(~np.isnan(x).any(axis=1))
        """The trials that have, or are planned to have, a place in the domain."""
        self.x = x[self.numbers]
        """Those trials as points. (n, d)"""

    @classmethod
    def of(cls, history: History, request: Request) -> Self:
        """All that the trial has asked for or may come to ask for."""
        asked = {n: s.distribution for n, s in request.pinned.items()} | dict(request.wanted)
        expected = _expected(history, set(asked))
        known = {n: c.distribution for n, c in history.columns.items() if n in expected}
        return cls(history, known | asked, request.pinned, asked, [request.number])

    @classmethod
    def whole(cls, history: History) -> Self:
        """Every parameter that a complete trial has had."""
        names = frozenset().union(*history.branches)
        space = {n: c.distribution for n, c in history.columns.items() if n in names}
        return cls(history, space, {}, asked=())

    def in_state(self, state: TrialState) -> Mask:
        """Which of the points are of trials in this state."""
        return self._history.roster.in_state(state)[self.numbers]

    @cached_property
    def tried(self) -> Tried:
        return Tried(self.x[~self._history.roster.ignored[self.numbers]])

    @cached_property
    def dimensions(self) -> float | None:
        """In a conditional space, how many parameters a trial has on average."""
        if (conditions := self.domain.conditions) is None:
            return None
        return float((self.x != conditions.resting).sum(axis=1).mean())

    @property
    def believed(self) -> list[int]:
        """The coordinates that have a normal prior."""
        return [k for k, d in enumerate(self.space.values()) if isinstance(d, NormalDistribution)]

    def encode(self, settings: Mapping[str, Setting]) -> Array:
        """The point (d,) with these values."""
        return np.array([codec.encode(settings[name]) for name, codec in self._codecs.items()])

    def encode_all(self, rows: Sequence[Mapping[str, Any]]) -> Array:
        """The points (m, d) with these values."""
        if missing := self.space.keys() - rows[0].keys():
            raise ValueError(f"The candidates lack {sorted(missing)}, which earlier trials have.")
        return np.array(
            [self.encode({n: Setting(row[n], d) for n, d in self.space.items()}) for row in rows]
        )

    def value_of(self, name: str, coordinate: float) -> Any:
        return self._codecs[name].decode(coordinate).value

    def spread_as_believed(self, shares: Array) -> Array:
        """Even shares (m, d), gathered where the user believes the best values to be."""
        for k in self.believed:
            distribution = list(self.space.values())[k]
            assert isinstance(distribution, NormalDistribution)
            shares[:, k] = list(map(distribution.coordinate, shares[:, k]))
        return shares

    def decode(self, point: Array) -> dict[str, Setting]:
        """The values of the free parameters that are in play at a point of the domain."""
        conditions = self.domain.conditions
        active = conditions.active(point) if conditions else np.ones(len(point), bool)
        columns = zip(self._codecs.items(), point.tolist(), active, strict=True)
        return {n: codec.decode(u) for (n, codec), u, used in columns if used and n in self.free}

    def _embedded(self, x: Array, asked: Collection[str]) -> tuple[Conditions, Array]:
        """The conditions that the trials suggest, and the trials with their gaps filled."""
        complete = x[self._history.roster.in_state(TrialState.COMPLETE)]
        categorical = np.array(
            [isinstance(d, CategoricalDistribution) for d in self.space.values()]
        )
        sizes = [distribution.size for distribution in self.space.values()]
        known = [k for k, name in enumerate(self.space) if name in asked]
        resting = np.where(categorical, -1.0, 0.5)
        gaps = np.isnan(x)
        gaps &= np.isnan(complete).any(axis=0) & ~gaps.all(axis=1, keepdims=True)
        rules = structure.rules(complete, categorical, sizes, known)
        return Conditions(rules, resting), np.where(gaps, resting, x)


class _Codec:
    """Translates between one parameter's values and its coordinate."""

    def __init__(self, distribution: BaseDistribution, column: ParameterColumn) -> None:
        self._distribution = distribution
        self._column = column
        if isinstance(distribution, CategoricalDistribution):
            self._codes = column.codes(distribution)

    def past(self, count: int) -> Array:
        cells = self._column.head(count)
        if isinstance(self._distribution, NumericDistribution):
            return self._distribution.to_unit(cells, self._column.origin)
        return cells

    def axis(self, pinned: Setting | None) -> Axis:
        distribution = self._distribution
        if not isinstance(distribution, NumericDistribution):
            codes = self._codes if pinned is None else [int(self.encode(pinned))]
            return Categories(tuple(dict.fromkeys(codes)))
        if pinned is not None:
            return Interval(self.encode(pinned), self.encode(pinned))
        if distribution.step is not None:
            return distribution
        return Interval(0.0, 0.0 if distribution.single() else 1.0)

    def encode(self, setting: Setting) -> float:
        if isinstance(self._distribution, NumericDistribution):
            origin = self._column.origin
            return float(
                self._distribution.to_unit(np.array(float(setting.value - origin)), origin)
            )
        return self._codes[int(self._distribution.to_internal_repr(setting.value))]

    def decode(self, coordinate: float) -> Setting:
        distribution = self._distribution
        if isinstance(distribution, NumericDistribution):
            return Setting(distribution.value_at(coordinate), distribution)
        index = self._codes.index(int(coordinate))
        return Setting(distribution.to_external_repr(index), distribution)


def _expected(history: History, asked: set[str]) -> frozenset[str]:
    """The names of all complete trials or, before there are any, of a recent one like this."""
    if history.branches:
        return frozenset().union(*history.branches)
    recent = (frozenset(trial.params) for trial in history.trials[-_RECENT:])
    return max((names for names in recent if names >= asked), key=len, default=frozenset())
