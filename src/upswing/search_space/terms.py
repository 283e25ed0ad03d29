"""The terms of known constraints as functions of an encoder's coordinates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from upswing.acquisition import Domain
from upswing.constraints.expression import Amount, Switch, Term
from upswing.constraints.formula import Comparison
from upswing.constraints.linear import Options, Span
from upswing.distributions import NumericDistribution
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder


class Terms:
    """Gives the values of t terms at many points at once, as the last axis of an array."""

    def __init__(self, terms: Iterable[Term], encoder: Encoder) -> None:
        terms = list(dict.fromkeys(terms))
        names = list(dict.fromkeys(name for term in terms for name in term.names))
        self.columns = {name: list(encoder.space).index(name) for name in names}
        """The coordinate of each parameter."""
        self.pinned = {name: encoder.pinned[name].value for name in names if name in encoder.pinned}
        self.ranges = {
            n: d for n in names if isinstance(d := encoder.space[n], NumericDistribution)
        }
        self._choices = {
            name: {
                code: self.pinned[name] if name in self.pinned else encoder.value_of(name, code)
                for code in encoder.domain.codes(self.columns[name])
            }
            for name in names
            if name not in self.ranges
        }
        switches = [term for term in terms if isinstance(term, Switch)]
        listed: list[Term] = [Amount(name) for name in self.ranges]
        self._tables = []
        for name, choices in self._choices.items():
            own = [t for t in terms if t.names == (name,) and not isinstance(t, Switch)]
            own = list(dict.fromkeys([Amount(name), *own]))
            table = np.zeros((max(choices) + 1, len(own)))
            table[list(choices)] = [[t.at({name: c}) for t in own] for c in choices.values()]
            # The amount of a choice that is no number is never used, but NaN would spread.
            self._tables.append((self.columns[name], np.nan_to_num(table)))
            listed += own
        self.places = {term: k for k, term in enumerate([*listed, *switches])}
        self._totals = np.zeros((len(listed), len(switches)))
        for k, switch in enumerate(switches):
            np.add.at(self._totals[:, k], [self.places[Amount(n)] for n in switch.names], 1)
        scales = [
            (self.pinned[n], 0, False, 0, 0)
            if n in self.pinned
            else (*d.edges, d.log, d.low, d.step or 0)
            for n, d in self.ranges.items()
        ]
        self._start, self._length, log, low, step = np.array(scales, float).reshape(-1, 5).T
        self._numeric = np.array([self.columns[name] for name in self.ranges], int)
        self._logs, self._grids = log > 0, step > 0
        self._low, self._step = low, np.where(self._grids, step, 1.0)
        self._rounding = 4 * np.spacing(np.maximum(-low, 0)) * (low < 0)
        """What rounding may leave of a zero inside a range."""

    def at(self, points: Array) -> Array:
        """From (..., d) to (..., t). On a level of a grid, and so at zero, a value is exact."""
        values = self._start + points.take(self._numeric, -1) * self._length
        if self._logs.any():
            np.exp(values, out=values, where=self._logs)
        if self._grids.any():
            steps = (values - self._low) / self._step
            on_level = self._grids & (np.abs(steps - (levels := np.rint(steps))) < 1e-9)
            values = np.where(on_level, self._low + levels * self._step, values)
        if self._rounding.any():
            values *= np.abs(values) > self._rounding
        if self._tables:
            rows = [t.take(points[..., k].astype(int), 0, mode="clip") for k, t in self._tables]
            values = np.concatenate([values, *rows], axis=-1)
        if self._totals.size:
            values = np.concatenate([values, values @ self._totals > 0], axis=-1)
        return values

    def of(self, params: Sequence[Mapping[str, Any]]) -> Array:
        """The terms (m, t) of some settings."""
        values = [[term.at(each) for term in self.places] for each in params]
        return np.nan_to_num(np.reshape(values, (len(params), len(self.places))))

    def params(self, point: Array) -> dict[str, Any]:
        """The value of each parameter at a point (d,)."""
        numbers = dict(zip(self.ranges, self.at(point).tolist(), strict=False))
        return numbers | {n: each[int(point[self.columns[n]])] for n, each in self._choices.items()}

    def options(self, domain: Domain) -> dict[str, Options]:
        """What each parameter may take in a domain, which may be narrowed or pinned."""
        low, high = self.at(domain.bounds).tolist()
        options: dict[str, Options] = {
            name: Span(low[k], high[k], d.step) for k, (name, d) in enumerate(self.ranges.items())
        }
        for name, choices in self._choices.items():
            options[name] = [choices[code] for code in domain.codes(self.columns[name])]
        return options

    def coordinate(self, name: str, value: Any) -> float:
        if name in self.ranges:
            return float(self.ranges[name].to_unit(np.array(value)))
        return next(code for code, choice in self._choices[name].items() if choice is value)

    def bound(self, name: str, value: float, side: int) -> float:
        """The coordinate of the last value up to this one (side 1), or down to it (side -1)."""
        d = self.ranges[name]
        if d.step is not None:
            index = side * math.floor(side * (value - d.low) / d.step + 1e-9)
            return float(d.share_at(np.array(float(index))))
        share = self.coordinate(name, value)
        shares = share + side * np.arange(4, -60, -1) * max(math.ulp(share), 1e-17)
        inside = shares[side * d.from_unit(shares) <= side * value]
        return float(inside[0]) if len(inside) and d.from_unit(np.array(share)) != value else share


class Comparisons:
    """The excesses of k comparisons without sums. Linear ones take one matrix product."""

    def __init__(self, comparisons: Sequence[Comparison], terms: Terms) -> None:
        self.comparisons, self._places = comparisons, terms.places
        self.equal = np.array([c.sign == "==" for c in comparisons], bool)
        self.slopes = np.zeros((len(terms.places), len(comparisons)))
        """Of each term in each comparison that is linear. (t, k)"""
        self.constants = np.zeros(len(comparisons))
        self._curved = [(k, c) for k, c in enumerate(comparisons) if not c.is_linear]
        for k, comparison in enumerate(comparisons):
            if comparison.is_linear:  # Imaginary steps keep the slopes apart from the constant.
                steps = dict(zip(comparison.terms, 1j * np.eye(len(comparison.terms)), strict=True))
                excess = comparison.excess(steps, (1, 1))
                self.slopes[[terms.places[term] for term in steps], k] = excess.imag
                self.constants[k] = excess[0].real

    def excess(self, values: Array) -> Array:
        """From the terms (m, t) to (m, k)."""
        excess = values @ self.slopes + self.constants
        for k, comparison in self._curved:
            own = {term: values[:, self._places[term]] for term in comparison.terms}
            excess[:, k] = comparison.excess(own, (len(values), 1))
        return excess
