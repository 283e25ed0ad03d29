"""The parameters that are planned together, and the study's trials as points in their space."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from upswing.acquisition import Axis, Categories, Domain, Interval, Tried
from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution
from upswing.distributions.categorical import choice_key
from upswing.history import FrozenTrial, History, Setting, TrialState
from upswing.history.columns import ParameterColumn
from upswing.numerics import Array, Mask
from upswing.samplers.base import Request

_RECENT = 64
"""How many trials to look back for a sample of the space, while none has completed."""


class Stage:
    """What a trial has asked for, and all that has always come with that.

    A fixed space is one stage. In a conditional space, the shared parameters are planned first,
    from all trials, and then those of the branch, from the trials that took that branch.

    Numbers are encoded so that their current range is the unit interval, and choices by code.
    """

    def __init__(
        self,
        history: History,
        space: Mapping[str, BaseDistribution],
        pinned: Mapping[str, Setting],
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
        self.numbers = np.flatnonzero(~np.isnan(x).any(axis=1))
        """The trials that have, or are planned to have, every parameter of the stage."""
        self.x = x[self.numbers]
        """Those trials as points. (n, d)"""

    @classmethod
    def of(cls, history: History, request: Request) -> Self:
        asked = {n: s.distribution for n, s in request.pinned.items()} | dict(request.wanted)
        expected = _expected(history, set(asked))
        known = {n: c.distribution for n, c in history.columns.items() if n in expected}
        return cls(history, known | asked, request.pinned, [request.number])

    def in_state(self, state: TrialState) -> Mask:
        """Which of the points are of trials in this state."""
        return self._history.in_state(state)[self.numbers]

    @cached_property
    def domain(self) -> Domain:
        return Domain([codec.axis(self.pinned.get(name)) for name, codec in self._codecs.items()])

    @cached_property
    def tried(self) -> Tried:
        """The points that leave nothing to try: not even among the parameters of later stages."""
        history = self._history
        done = ~history.interrupted[self.numbers]
        if all(branch <= self.space.keys() for branch in history.branches):
            return Tried(self.x[done])
        groups: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(done).tolist():
            groups.setdefault(self.x[row].tobytes(), []).append(row)
        spent = [
            rows[0]
            for rows in groups.values()
            if _is_spent([history.trials[n] for n in self.numbers[rows]], set(self.space))
        ]
        return Tried(self.x[spent])

    def encode(self, settings: Mapping[str, Setting]) -> Array:
        """The point (d,) with these values."""
        return np.array([codec.encode(settings[name]) for name, codec in self._codecs.items()])

    def decode(self, point: Array) -> dict[str, Setting]:
        """The values of the free parameters at a point of the domain."""
        pairs = zip(self._codecs.items(), point.tolist(), strict=True)
        return {name: codec.decode(u) for (name, codec), u in pairs if name in self.free}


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
            return Setting(distribution.quantile(coordinate), distribution)
        index = self._codes.index(int(coordinate))
        return Setting(distribution.to_external_repr(index), distribution)


def _expected(history: History, asked: set[str]) -> frozenset[str]:
    """The names that every complete trial with the asked names has had."""
    if branches := [branch for branch in history.branches if branch >= asked]:
        return frozenset.intersection(*branches)
    recent = (frozenset(trial.params) for trial in history.trials[-_RECENT:])
    return max((names for names in recent if names >= asked), key=len, default=frozenset())


def _is_spent(trials: list[FrozenTrial], settled: set[str]) -> bool:
    """Whether trials that agree on the settled parameters cover every choice of the later ones."""
    if any(trial.params.keys() <= settled for trial in trials):
        return True
    name, distribution = next(i for i in trials[-1].distributions.items() if i[0] not in settled)
    by_value: dict[object, list[FrozenTrial]] = {}
    for trial in trials:
        if name in trial.params:
            by_value.setdefault(choice_key(trial.params[name]), []).append(trial)
    return len(by_value) >= distribution.size and all(
        _is_spent(group, settled | {name}) for group in by_value.values()
    )
