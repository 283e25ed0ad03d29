"""The nearest batch that meets known constraints, by mixed-integer linear programming.

Each choice, each counted amount and each alternative of an ``or`` gets a binary unknown. A
comparison that depends on one is relaxed by its largest possible excess (big M), so the program
grows only as the text does.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upswing.constraints.expression import (
    Amount,
    Call,
    Expression,
    Input,
    Switch,
    apply,
    batch_sum,
    names_in,
    single,
    total,
)
from upswing.constraints.formula import SLACK, Comparison, Formula
from upswing.constraints.known import Constraint
from upswing.constraints.rows import Rows

_LIMITS: Any = {"time_limit": 10, "mip_rel_gap": 0.5}
_LIMITS_OF_SMALL_MOVES: Any = {"node_limit": 2000, "mip_rel_gap": 0.05}
_INFEASIBLE = 2
_GAP = 1e-5
"""What ``<`` keeps from equality, as a share of a row's largest slope. A solver forgives less."""
_CURVATURE = 0.05
"""The same for a tangent, which is not quite its curve."""
_ZERO = Expression(0.0)
_ONE = Expression(1.0)


class Leeway(NamedTuple):
    """Where a number may move from its ``value``."""

    value: float
    low: float
    high: float
    step: float | None
    scale: float | None = None
    """The move that costs as much as a change of choice. By default, from low to high."""


Member = Mapping[str, Leeway | Sequence[Any]]
"""For each parameter, its leeway or a list of the values that it may take, the preferred first."""


@dataclass(frozen=True, eq=False)
class _Unknown:
    """By default, a binary one."""

    lowest: float = 0.0
    highest: float = 1.0
    is_whole: bool = True
    cost: float = 0.0


class IntegerProgram:
    """The constraints on a batch, as linear inequalities in some unknowns.

    Args:
        members: What may be chosen in each member of the batch.
        others: The settings of further members, which count only towards sums.
        copies: How many times each of ``members`` counts in a sum.
        small_moves: Whether the leeways are narrow. A curve then stands as its tangent, and the
            move is closer to the least. Otherwise what is not linear is taken to hold.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        members: Sequence[Member],
        others: Sequence[Mapping[str, Any]] = (),
        copies: int = 1,
        small_moves: bool = False,
    ) -> None:
        self._copies = copies
        self._small_moves = small_moves
        self._rows: list[Expression] = []
        """Each must be at most zero."""
        self._terms: dict[tuple[Any, int], Expression] = {}
        """Each term of each member in the unknowns, once it has been needed."""
        self._size = len(members)
        batch = [*members, *({name: [value] for name, value in each.items()} for each in others)]
        self._batch = [{name: self._declare(name, each[name]) for name in each} for each in batch]
        """By member and name: a number, or for each option ``{name: value}`` and its indicator."""
        for constraint in constraints:
            size = len(batch) if constraint.sums else len(members)
            for member in range(1 if constraint.is_collective else size):
                rows = self._rows_of(constraint.formula, member, _ZERO)
                self._rows += rows

    def is_impossible(self, ignoring_steps: bool = False) -> bool:
        """True only if there is surely no solution."""
        return bool(self._solve(ignoring_steps)[0] == _INFEASIBLE)

    def nearest(self) -> list[dict[str, Any]] | None:
        """The members' settings after about the cheapest move, or None if none is found."""
        _, solution = self._solve()
        if solution is None:
            return None

        def value_of(expression: Expression) -> float:
            moves = (slope * solution.get(each, 0.0) for each, slope in expression.slopes.items())
            return expression.constant + sum(moves)

        settings: list[dict[str, Any]] = [{} for _ in range(self._size)]
        for setting, member in zip(settings, self._batch, strict=False):
            for name, parameter in member.items():
                if isinstance(parameter, Expression):
                    setting[name] = value_of(parameter)
                else:
                    setting |= max(parameter, key=lambda option: value_of(option[1]))[0]
        return settings

    def _declare(self, name: str, options: Leeway | Sequence[Any]) -> Any:
        """A number, or else a binary for each value of a list but the preferred one."""
        if isinstance(options, Leeway):
            return self._number(*options)
        changes = [single(_Unknown(cost=1.0)) for _ in options[1:]]
        stays = _ONE - total(changes)
        if changes:
            self._rows.append(stays * -1.0)
        return [({name: value}, on) for value, on in zip(options, [stays, *changes], strict=True)]

    def _number(
        self, value: float, low: float, high: float, step: float | None, scale: float | None
    ) -> Expression:
        """The value plus a move, which counts steps and costs its length.

        The solver is quickest if a small move is two unknowns, up and down, and a large one is one.
        """
        scale = scale or high - low or 1.0
        unit = step or scale
        room = [(value - low) / unit, (high - value) / unit]
        down, up = (math.floor(each + 1e-6) for each in room) if step else room
        if down + up <= 0:
            return Expression(value)
        if self._small_moves:
            rise, fall = (_Unknown(0.0, most, bool(step), unit / scale) for most in (up, down))
            return Expression(value, {rise: unit, fall: -unit})
        move = single(_Unknown(-down, up, bool(step)))
        length = single(_Unknown(0.0, math.inf, is_whole=False, cost=unit / scale))
        self._rows += [move - length, move * -1.0 - length]
        return Expression(value) + move * unit

    def _rows_of(self, formula: Formula, member: int, excused: Expression) -> list[Expression]:
        """The rows by which a member meets the formula, unless ``excused`` is 1 and not 0."""
        if isinstance(formula, Comparison):
            return self._rows_of_comparison(formula, member, excused)
        if not formula.is_any:
            return [row for part in formula.parts for row in self._rows_of(part, member, excused)]
        picks = [single(_Unknown()) for _ in formula.parts]
        rows = [_ONE - excused - total(picks)]
        for part, pick in zip(formula.parts, picks, strict=True):
            own = self._rows_of(part, member, _ONE - pick)
            if not own:  # This alternative always holds.
                return []
            rows += own
        return rows

    def _rows_of_comparison(
        self, comparison: Comparison, member: int, excused: Expression
    ) -> list[Expression]:
        options = self._options(comparison.excess.inputs, member)
        if options and not comparison.excess.sums:
            # Choices may differ by less than a solver can tell, so each is tried by itself.
            rows = Rows([comparison])
            misses = rows.misses(rows.excess(rows.values([setting for setting, _ in options])))
            return _big_m(total(options[k][1] for k in np.flatnonzero(misses > SLACK)), excused)
        excess = self._in_unknowns(comparison.excess, member)
        if excess.calls:
            return []
        if comparison.sign == "==":
            return _big_m(excess, excused) + _big_m(excess * -1.0, excused)
        if self._small_moves and not comparison.excess.is_linear and excess.constant > 0:
            return _big_m(excess, excused, _CURVATURE)
        return _big_m(excess, excused, _GAP if comparison.sign == "<" else 0.0)

    def _in_unknowns(self, expression: Expression, member: int) -> Expression:
        parts = [Expression(expression.constant)]
        for term, slope in expression.slopes.items():
            key = term, 0 if isinstance(term, Call) and term.function is batch_sum else member
            if key not in self._terms:
                self._terms[key] = self._term(term, member)
            parts.append(self._terms[key] * slope)
        return total(parts)

    def _term(self, term: Input | Call, member: int) -> Expression:
        if isinstance(term, Call):
            return self._call(term, member)
        options = self._options([term], member)
        if options:
            return total(indicator * term.at(setting) for setting, indicator in options)
        if isinstance(term, Switch):
            return self._switch(total(self._term(Amount(name), member) for name in term.names))
        number: Expression = self._batch[member][term.name]
        return number

    def _options(self, inputs: Sequence[Input], member: int) -> list[tuple[Any, Expression]]:
        """If the inputs are all of one parameter that has a list: its options, and else none."""
        parameters = [self._batch[member][name] for name in names_in(inputs)]
        return parameters[0] if len(parameters) == 1 and isinstance(parameters[0], list) else []

    def _call(self, call: Call, member: int) -> Expression:
        if call.function is batch_sum:
            shares = [self._in_unknowns(call.arguments[0], j) for j in range(len(self._batch))]
            return total(shares[: self._size]) * self._copies + total(shares[self._size :])
        arguments = [self._in_unknowns(argument, member) for argument in call.arguments]
        return _tangent(call, arguments) if self._small_moves else apply(call.function, *arguments)

    def _switch(self, amount: Expression) -> Expression:
        least, most = _extremes(amount)
        if least > 0 or most <= 1e-12 * -least:
            return _ONE if least > 0 else _ZERO
        is_on = single(_Unknown())
        self._rows += _big_m(amount, excused=is_on)
        self._rows += _big_m(amount * -1.0, excused=_ONE - is_on, gap=_GAP)
        return is_on

    def _solve(self, ignoring_steps: bool = False) -> tuple[int, dict[_Unknown, float] | None]:
        """The solver's status, and the value of each unknown that a row holds."""
        from scipy import optimize, sparse

        # The solver refuses a program without unknowns or rows, so there is one idle of each.
        rows = [*self._rows, single(_Unknown(is_whole=False))]
        unknowns = list(dict.fromkeys(each for row in rows for each in row.slopes))
        columns = {each: k for k, each in enumerate(unknowns)}
        cells = [(s, i, columns[u]) for i, row in enumerate(rows) for u, s in row.slopes.items()]
        slopes, *indices = zip(*cells, strict=True)
        matrix: Any = sparse.csr_array((slopes, np.array(indices, np.int32)))
        costs = np.array([each.cost for each in unknowns])
        is_whole = [each.is_whole and not ignoring_steps for each in unknowns]
        result = optimize.milp(
            costs,
            integrality=np.array(is_whole, int),
            bounds=optimize.Bounds([u.lowest for u in unknowns], [u.highest for u in unknowns]),
            constraints=optimize.LinearConstraint(matrix, ub=[-row.constant for row in rows]),
            options=(_LIMITS_OF_SMALL_MOVES if self._small_moves else _LIMITS).copy(),
        )
        if result.x is None:
            return result.status, None
        values = np.where(is_whole, result.x.round(), result.x).tolist()
        return result.status, dict(zip(unknowns, values, strict=True))


def _big_m(excess: Expression, excused: Expression, gap: float = 0.0) -> list[Expression]:
    """The row for ``excess + gap <= 0`` unless excused, or none if that always holds."""
    largest = max(map(abs, excess.slopes.values()), default=0.0)
    if not largest or not math.isfinite(largest + excess.constant):
        return [] if excess.constant <= SLACK else [_ONE - excused]
    excess *= 1 / largest
    least, most = _extremes(excess)
    if least < 0:  # The gap must not rule out all that holds.
        gap = min(gap, -least / 2)
    return [excess + Expression(gap) - excused * (most + gap)] if most + gap > 0 else []


def _extremes(expression: Expression) -> tuple[float, float]:
    """Bounds on an expression in the unknowns."""
    ends = [(slope * u.lowest, slope * u.highest) for u, slope in expression.slopes.items()]
    least = expression.constant + sum(map(min, ends))
    most = expression.constant + sum(map(max, ends))
    return least, most


def _tangent(call: Call, arguments: Sequence[Expression]) -> Expression:
    """The call's function of these arguments, linearised where all unknowns are zero."""
    here = [Expression(argument.constant) for argument in arguments]
    parts = [apply(call.function, *here)]
    for k, argument in enumerate(arguments):
        nudge = 1e-3 * max(map(abs, argument.slopes.values()), default=0.0)
        if nudge:
            there = [*here[:k], here[k] + Expression(nudge), *here[k + 1 :]]
            rise = apply(call.function, *there) - parts[0]
            parts.append((argument - here[k]) * (rise.constant / nudge))
    return total(parts)
