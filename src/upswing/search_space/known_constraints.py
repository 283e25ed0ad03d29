"""A study's known constraints, as regions of an encoder's coordinates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from upswing.acquisition import Domain, Region
from upswing.acquisition.optim.logic import Logic
from upswing.constraints import Constraint
from upswing.constraints.formula import Comparison
from upswing.constraints.linear import IntegerProgram
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_logic import logic_of
from upswing.search_space.terms import Comparisons, Terms


class KnownConstraints:
    """Makes regions of constraints. A batch's ``queued`` members count towards its sums."""

    def __init__(
        self,
        constraints: Sequence[Constraint],
        encoder: Encoder,
        queued: Sequence[Mapping[str, Any]],
    ) -> None:
        self._constraints, self._encoder, self._queued = constraints, encoder, queued
        self._terms = Terms((term for c in constraints for term in c.terms), encoder)
        plain = [c.formula for c in constraints if c.sums or not c.has_logic]
        self._plain = [each for each in plain if isinstance(each, Comparison)]
        self._rows = Comparisons([c for c in self._plain if not c.sums], self._terms)
        self._sums = [c for c in self._plain if c.sums]
        self.couples = bool(self._sums)
        self._logics: dict[bytes, Logic] = {}

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        encoder: Encoder,
        queued: Sequence[Mapping[str, Any]],
    ) -> Self | None:
        """Those of the constraints that name a free parameter, or None if there are none."""
        open_ones = [c for c in constraints if c.names & encoder.free.keys()]
        return cls(open_ones, encoder, queued) if open_ones else None

    def of_one_member(self, domain: Domain) -> Region | None:
        own = self.of([c for c in self._constraints if not c.sums], self._encoder, ())
        return own.region(domain, 1, np.empty((0, len(domain.axes)))) if own else None

    def region(self, domain: Domain, members: int, others: Array) -> Region:
        terms, logic = self._terms, self._logic(domain)
        rest = np.vstack([terms.at(others), terms.of(self._queued)])
        blocks = self._blocks(np.tile(domain.bounds[:1], members), members, rest)
        equal = [np.tile(self._rows.equal, members)]
        equal += [
            np.full(b.shape[1], c.sign == "==") for c, b in zip(self._sums, blocks[1:], strict=True)
        ]
        involved = np.zeros(len(domain.axes), bool)
        involved[[terms.columns[name] for c in self._plain for name in c.names]] = True
        if logic is not None:
            involved |= logic.slides[logic.smooth].any(axis=0)
        texts = list(dict.fromkeys(constraint.text for constraint in self._constraints))
        return Region(
            domain.repeated(members),
            lambda points: np.concatenate(self._blocks(points, members, rest), axis=1),
            equal=np.concatenate(equal),
            involved=np.tile(involved, members),
            solve=partial(self._solve, domain=domain, others=others),
            description=f"all of {texts}" + (f", given {terms.pinned}" if terms.pinned else ""),
            logic=logic,
        )

    def _logic(self, domain: Domain) -> Logic | None:
        if not (logical := [c for c in self._constraints if c.has_logic]):
            return None
        if (key := domain.bounds.tobytes()) not in self._logics:
            self._logics[key] = logic_of(logical, self._rows, self._terms, domain)
        return self._logics[key]

    def _blocks(self, points: Array, members: int, rest: Array) -> list[Array]:
        """The excesses of the members' own comparisons, and then those of each sum."""
        count, values = len(points), self._terms.at(points.reshape(-1, points.shape[1] // members))
        blocks = [self._rows.excess(values).reshape(count, members * len(self._rows.equal))]
        for comparison in self._sums:
            whole = {}
            for term in comparison.terms:
                k = self._terms.places[term]
                own = values[:, k].reshape(count, members)
                whole[term] = np.hstack([own, np.tile(rest[:, k], (count, 1))])
            blocks.append(comparison.excess(whole, (count, members + len(rest))))
        return blocks

    def _solve(self, points: Array, domain: Domain, others: Array) -> Array:
        """The points moved to meet the linear constraints and the logic, by integer programming."""
        terms, solved = self._terms, []
        program = IntegerProgram(self._constraints, terms.options(domain))
        rest = [*map(terms.params, others), *self._queued]
        for batch in points.reshape(len(points), -1, len(domain.axes)).copy():
            if (found := program.nearest(list(map(terms.params, batch)), rest)) is None:
                break
            for member, params in zip(batch, found, strict=True):
                for name in params.keys() - terms.pinned.keys():
                    member[terms.columns[name]] = terms.coordinate(name, params[name])
            solved.append(batch)
        return np.reshape(solved, (-1, points.shape[1]))
