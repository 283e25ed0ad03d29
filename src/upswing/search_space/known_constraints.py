"""A study's known constraints, as regions of an encoder's coordinates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from upswing.acquisition import Domain, Region
from upswing.constraints import Constraint
from upswing.constraints.program import IntegerProgram
from upswing.constraints.rows import Rows
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_inputs import Inputs
from upswing.search_space.known_logic import Logic, UnionOfPieces


class KnownConstraints:
    """Makes regions of constraints.

    A batch's ``queued`` members count towards its sums. Each planned one counts ``copies`` times.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        encoder: Encoder,
        queued: Sequence[Mapping[str, Any]],
        copies: int = 1,
    ) -> None:
        self._constraints = constraints
        self._encoder = encoder
        self._queued = queued
        self._copies = copies
        self._inputs = Inputs((term for c in constraints for term in c.rows.inputs), encoder)
        self._own = [c for c in constraints if not c.sums]
        self._sums = [c for c in constraints if c.sums]
        self._own_rows = Rows([c.formula for c in self._own], self._inputs.terms)
        self._sum_rows = Rows([c.formula for c in self._sums])
        self._logics: dict[bytes, Logic] = {}
        self.couples = bool(self._sums)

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

    def of_one_member(self, domain: Domain, size: int = 0) -> Region | None:
        """Where a member may lie by the constraints without sums, if there are any.

        Give the batch's ``size`` for the member that decides the shared settings. Copies of it must
        then meet the sums that name one, so that its values leave room for the rest.
        """
        shared = self._encoder.free.keys() & self._encoder.history.problem.shared
        binding = self._own + [c for c in self._sums if size and c.names & shared]
        if not binding:
            return None
        alone = KnownConstraints(binding, self._encoder, self._queued, max(size, 1))
        return alone.region(domain, 1, domain.bounds[:0])

    def region(self, domain: Domain, members: int, others: Array) -> Region:
        """Where this many members may lie, flattened, when the rest of the batch is ``others``."""
        inputs = self._inputs
        own = self._own_rows
        sums = self._sum_rows
        summed = [inputs.terms.index(term) for term in sums.inputs]
        fixed = np.vstack([inputs.at(others)[:, summed], sums.values(self._queued)])
        planned = members * self._copies
        size = planned + len(fixed)
        # A sum that is the same for every member is kept only for the first.
        kept = np.ones((size, len(self._sums)), bool)
        kept[1:] = [not constraint.is_collective for constraint in self._sums]

        def excess(points: Array) -> Array:
            count = len(points)
            values = inputs.at(points.reshape(-1, len(domain.axes)))
            each = own.excess(values).reshape(count, members * len(own.equal))
            if not self.couples:
                return each
            batches = np.empty((count, size, len(summed)))
            batches[:, :planned] = values[:, summed].reshape(count, members, len(summed))
            batches[:, planned:] = fixed
            whole = sums.excess(batches.reshape(-1, len(summed)), size)
            return np.concatenate([each, whole.reshape(count, *kept.shape)[:, kept]], axis=1)

        equal = np.append(np.tile(own.equal, members), np.tile(sums.equal, (size, 1))[kept])
        is_summed = np.isin(np.arange(len(inputs.terms)), summed)
        sliding = (own.reads.any(axis=1) | is_summed) & ~inputs.is_switch
        involved = np.tile(sliding @ inputs.coordinates, members)
        solve = partial(self._solve, domain=domain, others=others)
        texts = list(dict.fromkeys(constraint.text for constraint in self._constraints))
        description = f"all of {texts}" + (f", given {inputs.pinned}" if inputs.pinned else "")
        is_linear = not inputs.logs.any() and all(c.is_linear for c in self._constraints)
        arguments = domain.repeated(members), excess, equal, involved, solve, description, is_linear
        if not any(constraint.has_logic for constraint in self._constraints):
            return Region(*arguments)
        key = domain.bounds.tobytes()
        if key not in self._logics:
            self._logics[key] = Logic(self._own, own, is_summed, inputs, domain)
        logic = self._logics[key]
        return UnionOfPieces(*arguments, logic.rest, logic=logic)

    def _solve(self, points: Array, domain: Domain, others: Array) -> Array:
        """The points moved to meet the linear constraints and the logic, by integer programming."""
        inputs = self._inputs
        fixed = [*map(inputs.setting, others), *self._queued]
        names = inputs.columns.keys() - inputs.pinned.keys()
        columns = [inputs.columns[name] for name in names]
        solved = []
        for batch in points.reshape(len(points), -1, len(domain.axes)).copy():
            members = [inputs.leeway(point, domain) for point in batch]
            found = IntegerProgram(self._constraints, members, fixed, self._copies).nearest()
            if found is None:
                break
            free = [{name: each[name] for name in names} for each in found]
            batch[:, columns] = self._encoder.encode(free)[:, columns]
            solved.append(batch)
        return np.reshape(solved, (-1, points.shape[1]))
