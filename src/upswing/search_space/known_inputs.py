"""The inputs of known constraints as functions of an encoder's coordinates, and the way back."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from upswing.acquisition import Domain
from upswing.constraints.expression import Among, Amount, Input, Switch, names_in
from upswing.constraints.program import Leeway, Member
from upswing.distributions import NumericDistribution
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder


class Inputs:
    """Gives the values of n inputs at many points at once.

    Their order is: the amounts of numeric ranges, the inputs of choices, and the s switches.
    """

    def __init__(self, terms: Iterable[Input], encoder: Encoder) -> None:
        distinct = dict.fromkeys(terms)
        self._encoder = encoder
        self.columns = {name: list(encoder.space).index(name) for name in names_in(distinct)}
        """The coordinate of each parameter."""
        self.pinned = {n: encoder.pinned[n].value for n in self.columns if n in encoder.pinned}
        self.ranges = {
            name: distribution
            for name, distribution in encoder.space.items()
            if name in self.columns and isinstance(distribution, NumericDistribution)
        }
        of_choices: list[Amount | Among] = [Amount(n) for n in self.columns if n not in self.ranges]
        of_choices += [term for term in distinct if isinstance(term, Among)]
        direct = [*map(Amount, self.ranges), *of_choices]
        switches = [term for term in distinct if isinstance(term, Switch)]
        self.terms: list[Input] = [*direct, *switches]
        self.is_switch = np.arange(len(self.terms)) >= len(direct)
        self.coordinates = np.zeros((len(self.terms), len(encoder.domain.axes)), bool)
        """Those that each input depends on. (n, d)"""
        for place, term in enumerate(self.terms):
            self.coordinates[place, [self.columns[name] for name in names_in([term])]] = True
        self._direct = self.coordinates[: len(direct)].argmax(axis=1)
        self._totals = np.zeros((len(direct), len(switches)))
        for k, switch in enumerate(switches):
            self._totals[[direct.index(Amount(name)) for name in switch.names], k] = 1.0

        self._table = np.zeros((int(encoder.domain.bounds.max()) + 1, len(of_choices)))
        """By code, the value of each input of a choice."""
        for k, term in enumerate(of_choices):
            for code, choice in self._choices(term.name, encoder.domain).items():
                self._table[code, k] = term.at({term.name: choice})
        # The amount of a choice that is no number is never used, but NaN would spread.
        np.nan_to_num(self._table, copy=False)

        scales = [
            (self.pinned[name], 0, False, 0, 0)
            if name in self.pinned
            else (*d.edges, d.log, d.low, d.step or 0)
            for name, d in self.ranges.items()
        ]
        self._start, self._length, log, self._low, step = np.reshape(scales, (-1, 5)).T
        self.logs = log > 0
        self._grids = step > 0
        self._step = np.where(self._grids, step, 1.0)
        self._rounding = np.where(self._low < 0, 4 * np.spacing(-self._low), 0.0)
        """What rounding may leave of a zero inside a range."""

    def at(self, points: Array) -> Array:
        """From (m, d) to (m, n). On a level of a grid, and at zero, a value is exact."""
        coordinates = points.take(self._direct, axis=1)
        count = len(self.ranges)
        values = self._start + coordinates[:, :count] * self._length
        if self.logs.any():
            np.exp(values, out=values, where=self.logs)
        if self._grids.any():
            steps = (values - self._low) / self._step
            levels = np.rint(steps)
            on_level = self._grids & (np.abs(steps - levels) < 1e-9)
            values = np.where(on_level, self._low + levels * self._step, values)
        if self._rounding.any():
            values[np.abs(values) <= self._rounding] = 0.0
        if self._table.size:
            codes = np.minimum(coordinates[:, count:].astype(int), len(self._table) - 1)
            values = np.concatenate([values, self._table[codes, np.arange(codes.shape[1])]], axis=1)
        if self._totals.size:
            values = np.concatenate([values, values @ self._totals > 0], axis=1)
        return values

    def extremes(self, domain: Domain) -> Array:
        """The least and the most (2, n) that each input may be in a domain."""
        ends = self.at(domain.bounds)[:, : len(self._direct)]
        for k, column in enumerate(self._direct[len(self.ranges) :]):
            values = self._table[domain.codes(column), k]
            ends[:, len(self.ranges) + k] = values.min(), values.max()
        return np.hstack([ends, ends @ self._totals > 0])

    def setting(self, point: Array) -> dict[str, Any]:
        """The value of each parameter at a point (d,)."""
        return {name: self._value(name, point[k]) for name, k in self.columns.items()}

    def leeway(self, point: Array, domain: Domain) -> Member:
        """Where each parameter may move from a point (d,), within a domain."""
        lows, highs = map(self.setting, domain.bounds)
        member: dict[str, Any] = {}
        for name, value in self.setting(point).items():
            if name in self.ranges:
                member[name] = Leeway(value, lows[name], highs[name], self.ranges[name].step)
            else:
                choices = self._choices(name, domain).values()
                member[name] = [value, *(choice for choice in choices if choice is not value)]
        return member

    def bound(self, name: str, value: float, side: int) -> float:
        """The coordinate of a number's last value up to this one (side 1), or down to it (-1)."""
        d = self.ranges[name]
        if d.step is not None:
            index = side * math.floor(side * (value - d.low) / d.step + 1e-9)
            return float(d.share_at(np.array(float(index))))
        share = float(d.to_unit(np.array(value)))
        if d.from_unit(np.array(share)) == value:
            return share
        # No coordinate gives the very value, so take the outermost float that does not pass it.
        shares = share + side * np.arange(4, -60, -1) * max(math.ulp(share), 1e-17)
        inside = shares[side * d.from_unit(shares) <= side * value]
        return float(inside[0]) if len(inside) else share

    def _choices(self, name: str, domain: Domain) -> dict[int, Any]:
        return {code: self._value(name, code) for code in domain.codes(self.columns[name])}

    def _value(self, name: str, coordinate: float) -> Any:
        if name in self.pinned:
            return self.pinned[name]
        return self._encoder.value_of(name, coordinate)
