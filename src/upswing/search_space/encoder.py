"""The parameters that a plan covers, and the study's trials as points in their space."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from upswing.acquisition import Axis, Categories, Domain, Interval, Tried
from upswing.acquisition.optim.conditions import Conditions
from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    NormalDistribution,
    NumericDistribution,
)
from upswing.distributions.base import naming
from upswing.history import History, Setting, TrialState
from upswing.numerics import Array, Mask
from upswing.search_space import conditional
from upswing.search_space.codec import Codec

_RECENT = 64
"""How many trials to look back for a sample of the space, while none has completed."""


class Encoder:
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
        self._codecs = {name: Codec(history, name, d) for name, d in space.items()}
        x = np.column_stack([codec.past() for codec in self._codecs.values()])
        x[list(excluded)] = np.nan
        conditions = None
        if asked is not None and any(len(branch) < len(space) for branch in history.branches):
            conditions, x = self._embedded(x, asked)
        axes = [_axis(codec, pinned.get(name)) for name, codec in self._codecs.items()]
        self.domain = Domain(axes, conditions=conditions)
        self.numbers = np.flatnonzero(~np.isnan(x).any(axis=1))
        """The trials that have, or are planned to have, a place in the domain."""
        self.x = x[self.numbers]
        """Those trials as points. (n, d)"""

    @classmethod
    def for_trial(
        cls,
        history: History,
        number: int,
        asked: Mapping[str, BaseDistribution],
        pinned: Mapping[str, Setting],
    ) -> Self:
        """All that a trial has asked for or may come to ask for."""
        expected = _expected(history, set(asked))
        columns = sorted(expected, key=lambda name: history.columns[name].position)
        known = {name: history.columns[name].distribution for name in columns}
        return cls(history, known | dict(asked), pinned, asked, [number])

    @classmethod
    def whole(cls, history: History) -> Self:
        """Every parameter that a complete trial has had."""
        names = frozenset().union(*history.branches)
        space = {
            n: history.space.get(n, c.distribution)
            for n, c in history.columns.items()
            if n in names
        }
        return cls(history, space, {}, asked=())

    def in_state(self, state: TrialState) -> Mask:
        """Which of the points are of trials in this state."""
        return self._history.roster.in_state(state)[self.numbers]

    @cached_property
    def tried(self) -> Tried:
        return Tried(self.x[~self._history.roster.discarded[self.numbers]])

    @cached_property
    def reachable(self) -> Mask:
        """Which of the points could be suggested now."""
        trials = [self._history.trials[number].params for number in self.numbers]
        return np.array(
            [all(self.space[n].spans(v) for n, v in t.items() if n in self.space) for t in trials],
            bool,
        )

    @cached_property
    def dimensions(self) -> float | None:
        """In a conditional space, how many parameters a trial has on average."""
        if (conditions := self.domain.conditions) is None:
            return None
        return float((self.x != conditions.resting).sum(axis=1).mean())

    @property
    def with_prior(self) -> list[int]:
        """The coordinates that have a normal prior."""
        return [k for k, d in enumerate(self.space.values()) if isinstance(d, NormalDistribution)]

    def encode(self, rows: Sequence[Mapping[str, Any]]) -> Array:
        """The points (m, d) with these values. A parameter that one lacks is inactive."""
        conditions = self.domain.conditions
        x = np.tile(conditions.resting if conditions else np.zeros(len(self.space)), (len(rows), 1))
        for k, (name, codec) in enumerate(self._codecs.items()):
            with naming(name):
                having = [j for j, row in enumerate(rows) if name in row]
                x[having, k] = [codec.encode(rows[j][name]) for j in having]
        return x

    def value_of(self, name: str, coordinate: float) -> Any:
        return self._codecs[name].decode(coordinate).value

    def spread_by_prior(self, shares: Array) -> Array:
        """Even shares (m, d), gathered where the user believes the best values to be."""
        for k in self.with_prior:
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
        rules = conditional.rules(complete, categorical, sizes, known)
        return Conditions(rules, resting), np.where(gaps, resting, x)


def reachable_trials(history: History) -> Mask:
    """By trial number, which settings could be suggested now."""
    reachable = np.ones(len(history.trials), bool)
    if any(history.branches):
        encoder = Encoder.whole(history)
        reachable[:] = False
        reachable[encoder.numbers] = encoder.reachable
    return reachable


def _axis(codec: Codec, pinned: Setting | None) -> Axis:
    distribution = codec.distribution
    if not isinstance(distribution, NumericDistribution):
        codes = codec.codes if pinned is None else [int(codec.encode(pinned.value))]
        return Categories(tuple(dict.fromkeys(codes)))
    if pinned is not None:
        return Interval(codec.encode(pinned.value), codec.encode(pinned.value))
    if distribution.step is not None:
        return distribution
    return Interval(0.0, 0.0 if distribution.single() else 1.0)


def _expected(history: History, asked: set[str]) -> frozenset[str]:
    """The names of all complete trials or, before there are any, of a recent one like this."""
    if history.branches:
        return frozenset().union(*history.branches)
    recent = (trial.params.keys() for trial in history.trials[-_RECENT:])
    return frozenset(max((names for names in recent if names >= asked), key=len, default=()))
