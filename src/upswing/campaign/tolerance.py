"""Small moves of a setting that keep it within a campaign's ranges and constraints.

A row that misses them by a dosing or rounding error is moved inside, and a suggestion is rounded to
digits that a person can set. Both look for the least move that meets the constraints.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from upswing.constraints import Constraint, parse_constraints
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.numerics import Array

DOSING_ERROR = 0.01
"""As a share of the amount or, if that is smaller, of its range."""
_DIGITS = (5, 6, 8, 10)
"""Of a range. No one can set a dial to more than five, but an equality may need more."""
_MOST_UNKNOWNS = 2000
_MOST_NODES = 2000

Setting = dict[str, Any]


class Bounds:
    """The ranges and parameter constraints of a campaign."""

    def __init__(self, space: Mapping[str, BaseDistribution], constraints: Sequence[str]) -> None:
        self._ranges = {n: d for n, d in space.items() if isinstance(d, NumericDistribution)}
        self._constraints = parse_constraints(constraints, space)
        self._names = sorted(set[str]().union(*(c.names for c in self._constraints)))
        """The constrained parameters, in the order of every array's last axis."""

    def violations(self, setting: Setting) -> list[str]:
        """In words, each range and constraint that the setting breaks."""
        ranges = [
            f"{name} = {setting[name]:g} is not within {d.low:g} to {d.high:g}"
            for name, d in self._ranges.items()
            if not d.spans(setting[name])
        ]
        return ranges + [f"{c.text} is not met" for c in self._constraints if not c.allows(setting)]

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
        if not (broken := [c for c in self._constraints if not c.allows(setting)]):
            return setting
        exact = any(c.sign == "==" for c in broken)
        errors = np.array(
            [[_likely_error(written[n], self._ranges[n], exact) for n in self._names]]
        )
        excess, slopes = self._linearise(broken, [written], errors)
        if not np.all(abs(excess) <= abs(slopes).sum(axis=1) + 1e-12):
            return written | whole
        alone = [c for c in self._constraints if not c.sums]
        # An amount that was left out stays out, and the largest amount takes most of the move.
        is_whole = np.array([[name in whole for name in self._names]])
        units = np.where(is_whole, errors > 0, errors)
        costs = units / np.where(errors > 0, errors, 1.0)
        moved = self._repair(alone, [setting], units, is_whole, costs, reach=10)
        return moved[0] if moved else written | whole

    def round(self, batch: Sequence[Setting]) -> list[Setting]:
        """The batch without digits that mean nothing. It still meets every constraint."""
        is_joint = any(c.sums for c in self._constraints)
        groups = [batch] if is_joint else [[setting] for setting in batch]
        return [setting for group in groups for setting in self._round_together(group)]

    def _round_together(self, batch: Sequence[Setting]) -> list[Setting]:
        free = {n: d for n, d in self._ranges.items() if d.step is None and not d.single()}
        loose = [name for name in free if name not in self._names]
        batch = [s | {n: _round(s[n], free[n], _DIGITS[0])[0] for n in loose} for s in batch]
        for digits in _DIGITS:
            rounded, units = [dict(s) for s in batch], np.zeros((len(batch), len(self._names)))
            for i, setting in enumerate(rounded):
                for k, name in enumerate(self._names):
                    if name in free:
                        setting[name], units[i, k] = _round(setting[name], free[name], digits)
            if found := self._repair(self._constraints, rounded, units, units > 0, 1.0, reach=100):
                return found
        return list(batch)

    def _repair(
        self,
        constraints: Sequence[Constraint],
        batch: list[Setting],
        units: Array,
        is_whole: Any,
        costs: Array | float,
        reach: int,
    ) -> list[Setting] | None:
        """The batch after the cheapest move that meets the constraints, if one is found.

        Each value moves by at most ``reach`` of its ``units`` (q, names), at so much cost a unit,
        and by whole units where ``is_whole``. That is a small mixed-integer linear program.
        """
        if self._meets(constraints, batch):
            return batch
        if not 0 < np.count_nonzero(movable := units > 0) <= _MOST_UNKNOWNS:
            return None
        from scipy import optimize

        excess, slopes = self._linearise(constraints, batch, units)
        if not (np.isfinite(excess).all() and np.isfinite(slopes).all()):
            return None
        sizes = abs(slopes).max(axis=1)
        sizes[sizes == 0] = 1.0
        x, ranges = self._array(batch), [self._ranges[name] for name in self._names]
        each = [c for c in constraints for _ in self._excess([c], x)]
        # A curve is not quite its tangent, and the solver forgives a little.
        margins = [0.0 if c.is_linear else 0.05 for c in each] * (excess > 0)
        margins += 1e-5 * np.array([c.sign == "<" for c in each])
        upper = -excess / sizes - margins
        lower = np.where([c.sign == "==" for c in each], upper, -np.inf)
        room = np.array([[d.high for d in ranges] - x, x - [d.low for d in ranges]])[:, movable]
        # The unknowns are each value's move up, and then each one's move down.
        result = optimize.milp(
            np.tile(np.broadcast_to(costs, units.shape)[movable], 2),
            integrality=np.tile(is_whole[movable], 2).astype(int),
            bounds=optimize.Bounds(0, np.clip(room / units[movable] + 1e-9, 0, reach).ravel()),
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
        return moved if self._meets(constraints, moved) else None

    def _array(self, batch: Sequence[Setting]) -> Array:
        return np.array([[setting[name] for name in self._names] for setting in batch], float)

    def _excess(self, constraints: Sequence[Constraint], x: Array) -> Array:
        """By how much a batch (q, names) misses each constraint, by member or as a whole."""
        values = {name: x[None, :, k] for k, name in enumerate(self._names)}
        return np.hstack([c.excess(values, (1, len(x)))[0] for c in constraints])

    def _linearise(
        self, constraints: Sequence[Constraint], batch: Sequence[Setting], units: Array
    ) -> tuple[Array, Array]:
        """The excess (rows,), and its change for one of each unit that is not 0 (rows, moves)."""
        x = self._array(batch)
        excess, slopes = self._excess(constraints, x), []
        for i, k in np.argwhere(units > 0):
            (probe := x.copy())[i, k] += units[i, k]
            slopes.append(self._excess(constraints, probe) - excess)
        return excess, np.reshape(slopes, (len(slopes), len(excess))).T

    def _meets(self, constraints: Sequence[Constraint], batch: Sequence[Setting]) -> bool:
        x = self._array(batch)
        sums = [(c, self._excess([c], x)) for c in constraints if c.sums]
        return all(c.allows(setting) for c in constraints for setting in batch) and all(
            np.all((abs(excess) if c.sign == "==" else excess) <= 1e-9) for c, excess in sums
        )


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
