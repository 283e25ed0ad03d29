"""A study's known constraints, as regions of an encoder's coordinates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from upswing.acquisition import Domain, Region
from upswing.constraints import Constraint
from upswing.constraints.linear import IntegerProgram
from upswing.distributions import NumericDistribution
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder


class KnownConstraints:
    """Evaluates constraints on points, beside the members of the batch that are queued."""

    def __init__(
        self,
        constraints: Sequence[Constraint],
        encoder: Encoder,
        queued: Sequence[Mapping[str, Any]],
    ) -> None:
        self._constraints, self._encoder = constraints, encoder
        self.couples = any(constraint.sums for constraint in constraints)
        names = set().union(*(constraint.names for constraint in constraints))
        self._ranges = {
            name: distribution
            for name, distribution in encoder.space.items()
            if name in names and isinstance(distribution, NumericDistribution)
        }
        self._columns = {name: list(encoder.space).index(name) for name in self._ranges}
        self._pinned = {
            name: float(encoder.pinned[name].value) for name in names & set(encoder.pinned)
        }
        self._queued = {n: np.array([each[n] for each in queued], float) for n in names}

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        encoder: Encoder,
        queued: Sequence[Mapping[str, Any]],
    ) -> Self | None:
        """The limits from those constraints that this plan still has a say in, if any."""
        open_ones = [c for c in constraints if c.names & encoder.free.keys()]
        return cls(open_ones, encoder, queued) if open_ones else None

    def of_one_member(self, domain: Domain) -> Region | None:
        own = self.of([c for c in self._constraints if not c.sums], self._encoder, ())
        return own.region(domain, 1, np.empty((0, len(domain.axes)))) if own else None

    def region(self, domain: Domain, members: int, others: Array) -> Region:
        rest = self._values(others[None])
        rest = {name: np.append(rest[name], self._queued[name]) for name in rest}
        blocks = self._blocks(np.tile(domain.bounds[:1], members), members, rest)
        equal = [constraint.sign == "==" for constraint in self._constraints]
        involved = np.isin(np.arange(len(domain.axes)), list(self._columns.values()))
        texts = list(dict.fromkeys(constraint.text for constraint in self._constraints))
        return Region(
            domain.repeated(members),
            lambda points: np.hstack(self._blocks(points, members, rest)),
            equal=np.repeat(equal, [block.shape[1] for block in blocks]),
            involved=np.tile(involved, members),
            solve=partial(self._solve, members=members, rest=rest),
            description=f"all of {texts}" + (f", given {self._pinned}" if self._pinned else ""),
        )

    def _values(self, batches: Array) -> dict[str, Array]:
        """(m, q, d) to each parameter's values (m, q). On a level of a grid they are exact."""
        values = {}
        for name, distribution in self._ranges.items():
            shares = batches[..., self._columns[name]]
            values[name] = distribution.from_unit(shares)
            if name in self._pinned:
                values[name] = np.full_like(shares, self._pinned[name])
            elif distribution.step is not None:
                index = distribution.index_at(shares)
                on_level = distribution.share_at(index) == shares
                values[name][on_level] = distribution.low + index[on_level] * distribution.step
        return values

    def _blocks(self, points: Array, members: int, rest: Mapping[str, Array]) -> list[Array]:
        count = len(points)
        own = self._values(points.reshape(count, members, points.shape[1] // members))
        whole = own
        if self.couples:
            whole = {n: np.hstack([own[n], np.tile(rest[n], (count, 1))]) for n in own}
        size = next(iter(whole.values())).shape[1]
        return [
            c.excess(whole, (count, size)) if c.sums else c.excess(own, (count, members))
            for c in self._constraints
        ]

    def _solve(self, points: Array, members: int, rest: Mapping[str, Array]) -> Array:
        """The points moved to meet the linear constraints, by integer programming."""
        linear = [constraint for constraint in self._constraints if constraint.is_linear]
        if not any(c.names - self._pinned.keys() for c in linear):
            return points[:0]
        fixed = {n: np.append(np.full(members, self._pinned.get(n, np.nan)), rest[n]) for n in rest}
        program, solved = IntegerProgram(linear, self._ranges, fixed), []
        for batch in points.reshape(len(points), members, -1).copy():
            wish = self._values(batch[None])
            values = program.nearest(
                np.array([np.append(wish[n], rest[n]) for n in program.names]).T
            )
            if values is None:
                break
            for name, column in zip(program.names, values[:members].T, strict=True):
                batch[:, self._columns[name]] = self._ranges[name].to_unit(column)
            solved.append(batch)
        return np.reshape(solved, (-1, points.shape[1]))
