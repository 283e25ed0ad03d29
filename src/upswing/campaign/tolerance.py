"""Small moves of a setting that keep it within a campaign's ranges and constraints.

A row that misses them by a dosing or rounding error is moved inside, and a suggestion is rounded to
digits that a person can set. Both look for the least move that meets the constraints. Neither
changes a choice, or switches on or off an amount that a count or other logic is about.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from upswing.constraints import parse_constraints
from upswing.constraints.expression import Amount
from upswing.constraints.formula import Comparison
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.numerics import Array

DOSING_ERROR = 0.01
"""As a share of the amount or, if that is smaller, of its range."""
_DIGITS = (5, 6, 8, 10)
"""Of a range. No one can set a dial to more than five, but an equality may need more."""
_MOST_UNKNOWNS = 2000
_MOST_NODES = 2000

Setting = dict[str, Any]
Demand = tuple[Comparison, slice]
"""A comparison, and the members of a batch that must meet it."""


class Bounds:
    """The ranges and parameter constraints of a campaign."""

    def __init__(self, space: Mapping[str, BaseDistribution], constraints: Sequence[str]) -> None:
        self._ranges = {n: d for n, d in space.items() if isinstance(d, NumericDistribution)}
        self._constraints = parse_constraints(constraints, space)
        self._names = sorted({n for c in self._constraints for n in c.names} & self._ranges.keys())
        """The constrained numbers, in the order of every array's last axis."""
        self._switched = {n for c in self._constraints if c.has_logic for n in c.names}
        """The parameters of which it may matter whether they are above zero."""

    def violations(self, setting: Setting) -> list[str]:
        """In words, each range and constraint that the setting breaks."""
        ranges = [
            f"{name} = {setting[name]:g} is not within {d.low:g} to {d.high:g}"
            for name, d in self._ranges.items()
            if not d.spans(setting[name])
        ]
        texts = dict.fromkeys(c.text for c in self._constraints if not c.allows(setting))
        return ranges + [f"{text} is not met" for text in texts]

    def snap(self, written: Setting) -> Setting:
        """The nearest allowed setting, if this one misses it by a dosing or rounding error.

        Otherwise the setting stays as it is, except that whole-number parameters are rounded.
        """
        whole = {
            name: max(round(written[name]), 1) if d.log else round(written[name])
            for name, d in self._ranges.items()
            if isinstance(d.low, int)
        }
        setting = written | whole
        for name, d in self._ranges.items():
            if (end := min(max(setting[name], d.low), d.high)) != setting[name]:
                size = min(abs(end) or math.inf, d.high - d.low or abs(end))
                if abs(written[name] - end) > DOSING_ERROR * size * (1 + 1e-9):
                    return written | whole
                setting[name] = end
        if all(c.allows(setting) for c in self._constraints):
            return setting

        def errors_for(exact: bool) -> Array:
            return np.array(
                [[_likely_error(written[n], self._ranges[n], exact) for n in self._names]]
            )

        def miss_in_errors(comparison: Comparison, errors: Array | None = None) -> float:
            if comparison.allows(setting):
                return 0.0
            errors = errors_for(comparison.sign == "==") if errors is None else errors
            [excess], slopes = self._linearise([(comparison, slice(1))], [written], errors)
            miss = abs(excess) / (abs(slopes).sum() + 1e-12)
            return float(miss) if miss <= 1 else math.inf

        formulas = [c.formula for c in self._constraints if not c.sums]
        nearest = [c for formula in formulas for c in formula.nearest(miss_in_errors)[1]]
        errors = errors_for(any(c.sign == "==" and not c.allows(setting) for c in nearest))
        if any(miss_in_errors(c, errors) > 1 for c in nearest):
            return written | whole
        demands = [(comparison, slice(1)) for comparison in nearest]
        # An amount that was left out stays out, and the largest amount takes most of the move.
        is_whole = np.array([[name in whole for name in self._names]], bool)
        units = np.where(is_whole, errors > 0, errors)
        costs = units / np.where(errors > 0, errors, 1.0)
        moved = self._repair(demands, [setting], units, is_whole, costs, reach=10)
        return moved[0] if moved else written | whole

    def round(
        self, batch: Sequence[Setting], given: Collection[str] = (), shared: Collection[str] = ()
    ) -> list[Setting]:
        """The batch without digits that mean nothing. It still meets every constraint.

        The given values stay as they are. The shared ones are rounded for the first member and,
        if the others can be fitted around those, for all.
        """
        is_joint, fixed = any(c.sums for c in self._constraints), {*given, *shared}
        groups = [batch] if is_joint else [[setting] for setting in batch]
        if shared and (first := self._round_together(batch[:1], given, with_sums=not is_joint)):
            held = {name: first[0][name] for name in shared}
            found = [self._round_together([s | held for s in group], fixed) for group in groups]
            if all(found):
                return [setting for group in found for setting in group]
        return [s for group in groups for s in self._round_together(group, fixed) or group]

    def _round_together(
        self, batch: Sequence[Setting], fixed: Collection[str], with_sums: bool = True
    ) -> list[Setting]:
        """The rounded settings, or none if no rounding meets the constraints."""
        free = {
            name: d
            for name, d in self._ranges.items()
            if d.step is None and not d.single() and name not in fixed
        }
        loose = [name for name in free if name not in self._names]
        batch = [s | {n: _round(s[n], free[n], _DIGITS[0])[0] for n in loose} for s in batch]
        demands = [each for each in self._demands(batch) if with_sums or not each[0].sums]
        for digits in _DIGITS:
            rounded, units = [dict(s) for s in batch], np.zeros((len(batch), len(self._names)))
            for i, setting in enumerate(rounded):
                for k, name in enumerate(self._names):
                    if name in free:
                        setting[name], units[i, k] = _round(
                            value := setting[name], free[name], digits
                        )
                        if name in self._switched and value > 0 >= setting[name]:
                            setting[name] = min(float(units[i, k]), free[name].high)
            # A zero is the last to move, and only if no logic is about it.
            for each in (units * (self._array(batch) != 0), units):
                if found := self._repair(demands, rounded, each, each > 0, 1.0, reach=100):
                    return found
        return list(batch) if self._meets(demands, batch) else []

    def _demands(self, batch: Sequence[Setting]) -> list[Demand]:
        """The comparisons by which a batch meets the constraints."""
        demands: list[Demand] = []
        for constraint in self._constraints:
            if isinstance(formula := constraint.formula, Comparison):
                demands.append((formula, slice(None)))
                continue
            for i, setting in enumerate(batch):
                _, met = formula.nearest(partial(_is_broken, setting=setting))
                demands += [(comparison, slice(i, i + 1)) for comparison in met]
        return demands

    def _repair(
        self,
        demands: Sequence[Demand],
        batch: list[Setting],
        units: Array,
        is_whole: Any,
        costs: Array | float,
        reach: int,
    ) -> list[Setting] | None:
        """The batch after the cheapest move that meets the demands, if one is found.

        Each value moves by at most ``reach`` of its ``units`` (q, names), at so much cost a unit,
        and by whole units where ``is_whole``. That is a small mixed-integer linear program.
        """
        if self._meets(demands, batch):
            return batch
        if not 0 < np.count_nonzero(movable := units > 0) <= _MOST_UNKNOWNS:
            return None
        from scipy import optimize

        excess, slopes = self._linearise(demands, batch, units)
        if not (np.isfinite(excess).all() and np.isfinite(slopes).all()):
            return None
        sizes = abs(slopes).max(axis=1)
        sizes[sizes == 0] = 1.0
        x, ranges = self._array(batch), [self._ranges[name] for name in self._names]
        each = [demand[0] for demand in demands for _ in self._excess(demand, batch, x)]
        # A curve is not quite its tangent, and the solver forgives a little.
        margins = [0.0 if c.is_linear else 0.05 for c in each] * (excess > 0)
        margins += 1e-5 * np.array([c.sign == "<" for c in each])
        upper = -excess / sizes - margins
        lower = np.where([c.sign == "==" for c in each], upper, -np.inf)
        room = np.array([[d.high for d in ranges] - x, x - [d.low for d in ranges]])
        switched = np.array([name in self._switched for name in self._names])
        room[0] = np.where(switched & (x <= 0), np.minimum(room[0], -x), room[0])
        room[1] = np.where(switched & (x >= 0), np.minimum(room[1], 0.9 * x), room[1])
        # The unknowns are each value's move up, and then each one's move down.
        result = optimize.milp(
            np.tile(np.broadcast_to(costs, units.shape)[movable], 2),
            integrality=np.tile(is_whole[movable], 2).astype(int),
            bounds=optimize.Bounds(
                0, np.clip(room[:, movable] / units[movable] + 1e-9, 0, reach).ravel()
            ),
            constraints=optimize.LinearConstraint(
                np.hstack([slopes, -slopes]) / sizes[:, None], lower, upper
            ),
            options={"node_limit": _MOST_NODES, "mip_rel_gap": 0.05},
        )
        if result.x is None:
            return None
        counts = np.subtract(*result.x.reshape(2, -1))
        counts = np.where(is_whole[movable], counts.round(), counts)
        moved = [dict(setting) for setting in batch]
        for (i, k), count in zip(np.argwhere(movable), counts, strict=True):
            if count:
                d, value = ranges[k], x[i, k] + count * units[i, k]
                value = round(value, 11 - math.floor(math.log10(max(abs(value), units[i, k]))))
                moved[i][self._names[k]] = d.cast(min(max(value, d.low), d.high)) + 0
        return moved if self._meets(demands, moved) else None

    def _array(self, batch: Sequence[Setting]) -> Array:
        return np.array([[setting[name] for name in self._names] for setting in batch], float)

    def _excess(self, demand: Demand, batch: Sequence[Setting], x: Array) -> Array:
        """By how much a demand is missed, by member or as a whole, with the numbers at x.

        The choices, and which amounts are on, are those of the batch.
        """
        comparison, members = demand
        values = {
            term: x[None, members, self._names.index(term.name)]
            if isinstance(term, Amount) and term.name in self._ranges
            else np.array([[term.at(setting) for setting in batch[members]]])
            for term in comparison.terms
        }
        return np.asarray(comparison.excess(values, (1, len(batch[members])))[0])

    def _linearise(
        self, demands: Sequence[Demand], batch: Sequence[Setting], units: Array
    ) -> tuple[Array, Array]:
        """The excess (rows,), and its change for one of each unit that is not 0 (rows, moves)."""
        x, moves = self._array(batch), np.argwhere(units > 0).tolist()
        excesses, blocks = [self._excess(demand, batch, x) for demand in demands], []
        for demand, excess in zip(demands, excesses, strict=True):
            blocks.append(np.zeros((len(excess), len(moves))))
            for move, (i, k) in enumerate(moves):
                if self._names[k] in demand[0].names and i in range(len(batch))[demand[1]]:
                    (probe := x.copy())[i, k] += units[i, k]
                    blocks[-1][:, move] = self._excess(demand, batch, probe) - excess
        return np.concatenate(excesses), np.vstack(blocks)

    def _meets(self, demands: Sequence[Demand], batch: Sequence[Setting]) -> bool:
        x = self._array(batch)
        sums = [(c, self._excess((c, members), batch, x)) for c, members in demands if c.sums]
        return all(c.allows(each) for c, members in demands for each in batch[members]) and all(
            np.all((abs(excess) if c.sign == "==" else excess) <= 1e-9) for c, excess in sums
        )


def _is_broken(comparison: Comparison, setting: Setting) -> bool:
    return not comparison.allows(setting)


def _likely_error(written: float, d: NumericDistribution, exact: bool) -> float:
    """The dosing error of an amount, plus half of its last digit if that is a fine one.

    A narrow range implies fine control. But no care meets an equality, which is ``exact``.
    """
    scale = max(abs(d.low), abs(d.high)) if exact else d.high - d.low
    last_digit = 10.0 ** int(Decimal(str(written)).normalize().as_tuple().exponent)
    rounding = min(last_digit, DOSING_ERROR * scale) / 2
    return DOSING_ERROR * min(abs(written), scale) + rounding if written else 0.0


def _round(value: float, d: NumericDistribution, digits: int) -> tuple[float, float]:
    """The nearest value in the range that has so many digits of it, and the last one's unit."""
    size = min(d.high - d.low, value if d.log else math.inf)
    unit = 10.0 ** -(places := digits - 1 - math.floor(math.log10(size)))
    short = round(value, places)
    short = round(short + unit * ((short < d.low) - (short > d.high)), places)
    return (short + 0.0 if d.spans(short) else value), unit
