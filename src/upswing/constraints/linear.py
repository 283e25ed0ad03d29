"""Linear constraints as an integer program, which decides for sure whether they can be met."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import optimize, sparse

from upswing.constraints.known import Constraint
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.distributions.numeric import Array

_SECONDS = 10
_INFEASIBLE = 2
_BATCH_SIZES = 100


def check_satisfiable(
    constraints: Sequence[Constraint], space: Mapping[str, BaseDistribution]
) -> None:
    """Raise ``ValueError`` if no trial, in a batch of any likely size, can meet the linear ones."""
    linear = [c for c in constraints if c.is_linear]
    ranges = {n: d for n, d in space.items() if isinstance(d, NumericDistribution)}
    alone = [c for c in linear if not c.sums]
    possible = not alone or IntegerProgram(alone, ranges).is_feasible(relaxed=False)
    if possible and len(alone) < len(linear):
        # Without steps, a batch can meet them only if copies of its average trial can.
        sizes = range(1, _BATCH_SIZES + 1)
        possible = any(
            IntegerProgram(linear, ranges, copies=q).is_feasible(relaxed=True) for q in sizes
        )
    if not possible:
        texts = list(dict.fromkeys(c.text for c in linear))
        raise ValueError(f"No values within the ranges and steps of the space meet all of {texts}.")


class IntegerProgram:
    """Linear constraints on a batch. Its unknowns count steps, or shares of a continuous range.

    Args:
        constraints: All linear.
        space: At least the parameters that they name.
        fixed: Each parameter's value in each member (q,), or NaN where it is free. By default the
            batch has one free member.
        copies: How many times the batch is repeated.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        space: Mapping[str, NumericDistribution],
        fixed: Mapping[str, Array] | None = None,
        copies: int = 1,
    ) -> None:
        self.names = sorted(set().union(*(c.names for c in constraints)))
        given = np.array([[np.nan] if fixed is None else fixed[n] for n in self.names]).T
        ranges = [space[name] for name in self.names]
        self._free = np.isnan(given)
        self._origin = np.where(self._free, [float(d.low) for d in ranges], given)
        self._units = self._unknowns([d.step or d.high - d.low for d in ranges])
        self._stepped = self._unknowns([d.step is not None for d in ranges])
        self._highest = self._unknowns([1 if d.step is None else d.size - 1 for d in ranges])

        probes = self._values(np.eye(len(self._units) + 1)[:, 1:])
        probes = np.tile(probes, (1, copies, 1))
        values = {name: probes[..., k] for k, name in enumerate(self.names)}
        blocks = [c.excess(values, probes.shape[:2]) for c in constraints]
        # A member that is wholly fixed has been accepted as it is.
        blocks = [
            block if c.sums else block[:, : len(given)][:, self._free.any(axis=1)]
            for c, block in zip(constraints, blocks, strict=True)
        ]
        excess = np.hstack(blocks)
        signs = np.repeat([c.sign for c in constraints], [block.shape[1] for block in blocks])
        # Rows are scaled to their largest term, and `<` gets a gap that the solver cannot forgive.
        sizes = np.abs(excess[1:] - excess[0]).max(axis=0, initial=0.0)
        excess /= np.where(sizes > 0, sizes, 1.0)
        upper = -excess[0] - 1e-5 * (signs == "<")
        self._matrix = (excess[1:] - excess[0]).T
        self._limits = np.where(signs == "==", upper, -np.inf), upper

    def is_feasible(self, relaxed: bool) -> bool:
        """False only if there is surely no solution; ``relaxed`` ignores the steps."""
        result = optimize.milp(
            np.zeros(len(self._units)),
            integrality=np.zeros_like(self._stepped, int) if relaxed else self._stepped.astype(int),
            bounds=optimize.Bounds(0, self._highest),
            constraints=optimize.LinearConstraint(self._matrix, *self._limits),
            options={"time_limit": _SECONDS},
        )
        return result.status != _INFEASIBLE

    def nearest(self, target: Array) -> Array | None:
        """A solution (q, names) that is near these values, if any is found."""
        size = len(self._units)
        wish = (target - self._origin)[self._free] / np.where(self._units, self._units, 1)
        # Each unknown gets a partner that bounds its distance from the wish.
        distances = sparse.kron(np.array([[1.0, -1.0], [-1.0, -1.0]]), sparse.eye_array(size))
        padded = sparse.coo_array(np.pad(self._matrix, [(0, 0), (0, size)]))
        matrix = sparse.vstack([padded, distances])
        lower = np.concatenate([self._limits[0], np.full(2 * size, -np.inf)])
        result = optimize.milp(
            np.concatenate([np.zeros(size), 1 / np.maximum(self._highest, 1)]),
            integrality=np.concatenate([self._stepped, np.zeros(size)]).astype(int),
            bounds=optimize.Bounds(0, np.concatenate([self._highest, np.full(size, np.inf)])),
            constraints=optimize.LinearConstraint(
                sparse.csr_array(matrix), lower, np.concatenate([self._limits[1], wish, -wish])
            ),
            options={"time_limit": _SECONDS, "mip_rel_gap": 0.5},
        )
        return None if result.x is None else self._values(result.x[None, :size])[0]

    def _unknowns(self, by_name: Sequence[float]) -> Array:
        return np.broadcast_to(np.array(by_name, float), self._free.shape)[self._free]

    def _values(self, unknowns: Array) -> Array:
        values = np.tile(self._origin, (len(unknowns), 1, 1))
        values[:, self._free] += unknowns * self._units
        return values
