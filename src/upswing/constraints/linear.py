"""Linear constraints and their logic as an integer program, which decides if they can be met.

Each choice, each counted amount and each alternative of an ``or`` gets a binary unknown, and
a comparison that depends on one is relaxed by its largest possible excess (big M). So the program
grows only as the text does. Comparisons that are not linear are taken to hold.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from upswing.constraints.expression import Amount, Switch, Term, as_number
from upswing.constraints.formula import Comparison, Formula
from upswing.constraints.known import Constraint, check_spelling
from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution
from upswing.distributions.numeric import Array

_SECONDS = 10
_INFEASIBLE = 2
_BATCH_SIZES = 100
_MOST_LISTED = 2000
_GAP = 1e-5
"""What ``<`` keeps from equality, as a share of a row's largest term. A solver forgives less."""


class Span(NamedTuple):
    """The numbers that a parameter may take."""

    low: float
    high: float
    step: float | None = None


Options = Span | list[Any]
"""The numbers or the choices that a parameter may take."""


def check_satisfiable(
    constraints: Sequence[Constraint],
    space: Mapping[str, BaseDistribution],
    retired: Mapping[str, Iterable[Any]] | None = None,
) -> None:
    """Raise ``ValueError`` for a misspelt choice, or if no trial can meet the constraints.

    A trial may be in a batch of any likely size. ``retired`` holds the former choices by name.
    """
    check_spelling(constraints, space, retired or {})
    options: dict[str, Options] = {}
    for name, d in space.items():
        if isinstance(d, NumericDistribution):
            options[name] = Span(d.low, d.high, d.step)
        elif isinstance(d, CategoricalDistribution):
            options[name] = list(d.choices)

    def is_possible(texts: Sequence[str]) -> bool:
        own = [c for c in constraints if c.text in texts]
        return (
            not any(_fails_everywhere(c, space) for c in own)
            and IntegerProgram(own, options).is_feasible()
        )

    if is_possible(texts := list(dict.fromkeys(c.text for c in constraints))):
        return
    for text in texts.copy() if 1 < len(texts) <= 30 else ():  # Name only those that conflict.
        if (others := [each for each in texts if each != text]) and not is_possible(others):
            texts = others
    raise ValueError(f"No values within the ranges, steps and choices meet all of {texts}.")


def _fails_everywhere(constraint: Constraint, space: Mapping[str, BaseDistribution]) -> bool:
    """Whether it is not linear, has few enough settings to try them all, and allows none."""
    own: dict[str, Any] = {name: space[name] for name in constraint.names}
    is_linear = all(c.is_linear for c in constraint.formula.comparisons())
    if is_linear or math.prod(float(d.size) for d in own.values()) > _MOST_LISTED:
        return False
    settings = itertools.product(*(getattr(d, "choices", None) or d.levels() for d in own.values()))
    return not any(constraint.allows(dict(zip(own, each, strict=True))) for each in settings)


class IntegerProgram:
    """The constraints on a batch. Its unknowns count steps, or are shares of a range, or binary.

    Something linear in one member's unknowns is held as a complex vector, with the constant as each
    entry's real part and the slopes as the imaginary parts. Arithmetic on it keeps both exact.
    """

    def __init__(self, constraints: Sequence[Constraint], options: Mapping[str, Options]) -> None:
        self._highest: list[float] = []
        self._whole: list[bool] = []
        self._rows: list[tuple[dict[int, float], float, float]] = []
        """One member's: the coefficients, and the least and the most that they may come to."""
        terms = list(dict.fromkeys(term for c in constraints for term in c.terms))
        self._options = {name: options[name] for term in terms for name in term.names}
        self._places = {name: self._place(each) for name, each in self._options.items()}
        self._named = len(self._highest)
        binaries = {term: self._unknown() for term in terms if isinstance(term, Switch)}
        self._size = len(self._highest)
        self._values: dict[Term, Any] = {s: self._switch(s, k) for s, k in binaries.items()}
        self._values |= {t: self._amount(t.names) for t in terms if isinstance(t, Amount)}
        comparisons = [c.formula for c in constraints if isinstance(c.formula, Comparison)]
        self._sums = [c for c in comparisons if c.sums and c.is_linear]
        for constraint in constraints:
            if not constraint.sums:
                self._require(constraint.formula, None)

    def is_feasible(self) -> bool:
        """False only if there is surely no solution, in a batch of any likely size."""
        if self._solve(1, [], self._whole).status == _INFEASIBLE:
            return False
        # Without steps, a batch can meet the sums only if copies of its average trial can.
        return not self._sums or any(
            self._solve(1, self._sum_rows(1, (), copies), False).status != _INFEASIBLE
            for copies in range(1, _BATCH_SIZES + 1)
        )

    def nearest(
        self, wishes: Sequence[Mapping[str, Any]], others: Sequence[Mapping[str, Any]]
    ) -> list[dict[str, Any]] | None:
        """Members near these that meet the constraints beside the others, if any are found."""
        members, width = len(wishes), len(self._highest)
        wish = np.concatenate([self._encode(each) for each in wishes])
        result = self._solve(members, self._sum_rows(members, others), self._whole, wish)
        if result.x is None:
            return None
        return [self._decode(row) for row in result.x[: members * width].reshape(members, width)]

    def _unknown(self, highest: float = 1, whole: bool = True) -> int:
        self._highest.append(highest)
        self._whole.append(whole)
        return len(self._highest) - 1

    def _place(self, options: Options) -> list[int]:
        """A parameter's unknowns: one for a number, or one for each choice."""
        if isinstance(options, list):
            places = [self._unknown() for _ in options]
            self._rows.append((dict.fromkeys(places, 1.0), 1, 1))
            return places
        unit = _unit(options)
        return [
            self._unknown(unit and round((options.high - options.low) / unit), bool(options.step))
        ]

    def _vector(self, constant: float, places: Sequence[int], slopes: Any) -> Any:
        vector = np.full(self._size, constant, complex)
        vector.imag[list(places)] = slopes
        return vector

    def _amount(self, names: Sequence[str]) -> Any:
        """The total of some parameters."""
        total = self._vector(0, [], 0)
        for name in names:
            if isinstance(options := self._options[name], Span):
                total += self._vector(options.low, self._places[name], _unit(options))
            else:
                total += self._vector(0, self._places[name], list(map(as_number, options)))
        return total

    def _switch(self, switch: Switch, binary: int) -> Any:
        name, total = switch.names[0], self._amount(switch.names)
        if len(switch.names) == 1 and isinstance(choices := self._options[name], list):
            return self._vector(0, self._places[name], [as_number(c) > 0 for c in choices])
        least, most = self._extremes(total)
        if least > 0 or most <= 1e-12 * -least:
            return self._vector(least > 0, [], 0)
        off = self._unknown()
        self._rows.append(({binary: 1.0, off: 1.0}, 1, 1))
        self._add(total, "<=", off)
        self._add(-total, "<", binary)
        return self._vector(0, [binary], 1)

    def _require(self, formula: Formula, guard: int | None) -> None:
        """Make the formula hold: always, or where a binary unknown is 1."""
        if not isinstance(formula, Comparison):
            guards = [self._unknown() if formula.is_any else guard for _ in formula.parts]
            for part, own in zip(formula.parts, guards, strict=True):
                self._require(part, own)
            if formula.is_any:
                row = {own: 1.0 for own in guards if own is not None}
                self._rows.append((row, 1, 1) if guard is None else (row | {guard: -1.0}, 0, 0))
        elif isinstance(choices := self._options[name := min(formula.names)], list) and (
            len(formula.names) == 1
        ):
            values = {t: np.array([t.at({name: each}) for each in choices]) for t in formula.terms}
            broken = ~formula.is_met_at(formula.excess(values, (1, len(choices))))
            self._add(self._vector(0, self._places[name], broken), "<=", guard)
        elif formula.is_linear:
            excess = formula.excess(self._values, (1, 1))
            if excess.imag.any():
                self._add(excess, formula.sign, guard)
            elif not formula.is_met_at(excess[0].real):
                self._add(self._vector(1, [], 0), "<=", guard)

    def _add(self, excess: Any, sign: str, guard: int | None) -> None:
        excess = excess / (np.abs(excess.imag).max() or 1.0)
        if sign == "<":
            least = self._extremes(excess)[0]
            excess = excess + (min(_GAP, -least / 2) if least < 0 else _GAP)
        for side in (excess, -excess) if sign == "==" and guard is not None else (excess,):
            row = {k: side[k].imag for k in np.flatnonzero(side.imag).tolist()}
            limit = -side[0].real
            if guard is None:
                self._rows.append((row, limit if sign == "==" else -math.inf, limit))
            elif (most := self._extremes(side)[1]) > 0:
                self._rows.append((row | {guard: most}, -math.inf, limit + most))

    def _extremes(self, vector: Any) -> tuple[float, float]:
        reaches = vector.imag * self._highest[: self._size]
        return vector[0].real + reaches.clip(max=0).sum(), vector[0].real + reaches.clip(0).sum()

    def _sum_rows(
        self, members: int, others: Sequence[Mapping[str, Any]], copies: int = 1
    ) -> list[tuple[Any, Array, Array]]:
        """The sums over these members, each so many times, and the others: (matrix, limits)."""
        rows, size = [], members * copies + len(others)
        for comparison in self._sums:
            values = {}
            for term in comparison.terms:
                # Members are alike, so it is enough to see what the first one does to each row.
                values[term] = np.full((self._size, size), self._values[term][0].real, complex)
                values[term][:, :copies] = self._values[term][:, None]
                values[term][:, members * copies :] = [term.at(each) for each in others]
            excess = comparison.excess(values, (self._size, size))
            excess = excess / (np.abs(excess.imag).max() or 1.0)
            slopes = np.pad(excess.imag.T, [(0, 0), (0, len(self._highest) - self._size)])
            count = len(slopes)
            matrix: Any = sparse.kron(np.ones((count, members)), slopes[-1:])
            matrix += sparse.kron(sparse.eye_array(count, members), slopes[:1] - slopes[-1:])
            if copies > 1:
                matrix, excess = sparse.csr_array(slopes[:1]), excess[:, :1]
            upper = -excess[0].real - _GAP * (comparison.sign == "<")
            rows.append((matrix, np.where(comparison.sign == "==", upper, -np.inf), upper))
        return rows

    def _solve(
        self, members: int, sums: Sequence[tuple[Any, Array, Array]], whole: Any, wish: Any = None
    ) -> Any:
        """Any solution or, given values of the parameters' unknowns, one near them."""
        width, each = len(self._highest), sparse.eye_array(members)
        own = sparse.dok_array((len(self._rows), width))
        for i, (row, _, _) in enumerate(self._rows):
            for k, coefficient in row.items():
                own[i, k] = coefficient
        limits = np.tile(np.reshape([row[1:] for row in self._rows], (-1, 2)), (members, 1))
        blocks, lower, upper = zip((sparse.kron(each, own), *limits.T), *sums, strict=True)
        matrix, highest = sparse.vstack(blocks), np.tile(self._highest, members)
        whole, costs = np.tile(np.broadcast_to(whole, width), members), np.zeros(len(highest))
        if wish is not None:  # Each of them gets a partner that bounds its distance from the wish.
            named = sparse.kron(each, sparse.eye_array(self._named, width))
            partners = -sparse.eye_array(len(wish))
            grid: Any = [[matrix, None], [named, partners], [-named, partners]]
            matrix = sparse.block_array(grid)
            lower, upper = (*lower, np.full(2 * len(wish), -np.inf)), (*upper, wish, -wish)
            costs = np.append(costs, 1 / np.maximum(named @ highest, 1))
            highest = np.append(highest, np.full(len(wish), np.inf))
        return optimize.milp(
            costs,
            integrality=np.pad(whole, (0, len(costs) - len(whole))).astype(int),
            bounds=optimize.Bounds(0, highest),
            constraints=optimize.LinearConstraint(
                sparse.csr_array(matrix), np.concatenate(lower), np.concatenate(upper)
            ),
            options={"time_limit": _SECONDS, "mip_rel_gap": 0.5},
        )

    def _encode(self, params: Mapping[str, Any]) -> Array:
        unknowns = np.zeros(self._named)
        for name, options in self._options.items():
            if isinstance(options, Span):
                unknowns[self._places[name]] = (params[name] - options.low) / (_unit(options) or 1)
            else:
                unknowns[self._places[name]] = [choice is params[name] for choice in options]
        return unknowns

    def _decode(self, unknowns: Array) -> dict[str, Any]:
        params = {}
        for name, options in self._options.items():
            own = unknowns[self._places[name]]
            if isinstance(options, Span):
                params[name] = options.low + own[0] * _unit(options)
            else:
                params[name] = options[own.argmax()]
        return params


def _unit(span: Span) -> float:
    """What one of a number's unknown stands for. Zero if the number is pinned."""
    return float(span.step or span.high - span.low) if span.low < span.high else 0.0
