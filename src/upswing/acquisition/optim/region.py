"""The part of a domain that meets known constraints, and how to get into it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from scipy.optimize import Bounds, minimize

from upswing.acquisition.optim import initializers
from upswing.acquisition.optim.domain import Domain
from upswing.acquisition.optim.logic import ROUNDING, Logic, Piece, misses
from upswing.numerics import Array, Mask
from upswing.numerics.lbfgs import ValueAndGrad

_MARGIN = 1e-9
"""Points are put this far inside, so that a user's own check in floating point passes too."""
_NEWTON_STEPS = 30


class Impossible(ValueError):
    """No point of a region was found."""


@dataclass(frozen=True)
class Region:
    """The points (m, d) whose excesses (m, k) are at most zero or, where ``equal``, just zero.

    Excesses should be of order 1 over the domain. NaN counts as a violation.
    """

    domain: Domain
    excess: Callable[[Array], Array]
    equal: Mask
    involved: Mask
    """The coordinates that the excesses, and the smooth ones of the logic, depend on."""
    solve: Callable[[Array], Array] = lambda points: points[:0]
    """A slow but sure way to points of the region near these, for when the quick way fails."""
    description: str = "the constraints"
    logic: Logic | None = None
    """Alternatives and counts that the points must meet as well."""

    def holds(self, points: Array) -> Mask:
        return self._violation(points) == 0

    def with_fallback(self, inside: Array) -> "Region":
        """The region, with some of its points to fall back on when it is too thin to sample."""
        return replace(self, solve=lambda points: inside)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to ``count`` points spread over the region. Raises `Impossible` if it finds none."""
        # Rejection would favour the points that have most amounts off.
        surplus = 1 if self.logic is not None and len(self.logic.landings) else 8
        for tries in (count, 8 * count):
            points = self.scatter(initializers.everywhere(self.domain, surplus * tries, rng), rng)
            inside = points[held := self.holds(points)]
            if len(inside) < count:
                moved = self.repair(points[~held][:tries], rng=rng)
                inside = np.vstack([inside, self._inward(moved[self.holds(moved)], rng)])
            if not len(inside):
                inside = self.feasible(self.solve(points[:8]))
            if len(inside):
                return inside[:count]
        raise self.impossible()

    def scatter(self, points: Array, rng: np.random.Generator) -> Array:
        """The points, with some amounts at values that only the logic singles out, such as 0."""
        return points if self.logic is None else self.logic.scatter(points, rng)

    def impossible(self) -> Impossible:
        return Impossible(f"No point was found that meets {self.description}.")

    def feasible(self, points: Array) -> Array:
        """Those of the points that can be repaired, repaired."""
        points = self.repair(points)
        return points[self.holds(points)]

    def repair(
        self, points: Array, frozen: Mask | None = None, rng: np.random.Generator | None = None
    ) -> Array:
        """Nearby points of the domain that are, if all goes well, in the region.

        ``frozen`` (m, d) marks coordinates that must stay as they are. With an ``rng``, the choice
        among the logic's alternatives is random.
        """
        free = np.ones(points.shape, bool) if frozen is None else ~frozen
        points = self.domain.snap(points)
        if self.logic is not None:
            points = self.domain.snap(self.logic.mend(points, free, rng))
        return self._onto_pieces(points, self._piece(points, free), free)

    def neighbours(self, points: Array, rng: np.random.Generator) -> Array:
        """The domain's neighbours and the logic's, repaired as far as they can be. (m, c, d)"""
        options = self.domain.neighbours(points)
        frozen = options != points[:, None]
        if self.logic is not None:
            # Only the logic's own jumps leave a piece, so other moves that would are left out.
            piece = self.logic.piece(points, np.ones(points.shape, bool))
            leaves = (options < piece.low[:, None]) | (options > piece.high[:, None])
            options = np.where(leaves & self.domain.ordered, points[:, None], options)
            jumps, kept = self.logic.neighbours(points, rng)
            options, frozen = np.hstack([options, jumps]), np.hstack([frozen, kept])
        moved = (options != points[:, None]).any(axis=2)
        options[moved] = self.domain.snap(options[moved])
        # In a mixture, one share can rise only if others give way.
        moved[moved.copy()] = ~self.holds(options[moved])
        if moved.any():
            options[moved] = self.repair(options[moved], frozen[moved])
        return options

    def ascend(
        self, function: ValueAndGrad, starts: Array, free: Mask, tolerance: float, steps: int
    ) -> Array:
        """Climb by SLSQP from each point (m, d), on its piece. An end may lie outside."""
        piece = self._piece(starts, anywhere := np.ones(starts.shape, bool))
        ends = piece.clip(starts)
        for j, movable in enumerate(free & (piece.low < piece.high)):
            if movable.any():
                own = piece.of(slice(j, j + 1))
                ends[j] = self._slsqp(function, ends[j], own, movable, tolerance, steps)
        # An optimum on a bound, such as a mixture without some part, should stay exactly there.
        ends = _onto_bounds(ends, piece, _MARGIN)
        ends = self._onto_pieces(ends, piece, (piece.low < ends) & (ends < piece.high))
        if (rows := ~self.holds(ends)).any():
            ends[rows] = self._onto_pieces(ends[rows], piece.of(rows), anywhere[rows])
        return ends

    def _slsqp(
        self,
        function: ValueAndGrad,
        start: Array,
        piece: Piece,
        free: Mask,
        tolerance: float,
        steps: int,
    ) -> Array:
        def at(moved: bytes) -> Array:
            point = start[None].copy()
            point[0, free] = np.frombuffer(moved)
            return point

        @lru_cache(1)
        def height(moved: bytes) -> tuple[float, Array]:
            value, gradient = function(at(moved))
            return value[0], gradient[0, free]

        @lru_cache(1)
        def slack(moved: bytes) -> tuple[Array, Array]:
            excess, jacobian = self._linearised(at(moved), piece.enforced, free[None])
            bounded = np.where(np.isnan(excess[0]), 1.0, excess[0].clip(-1e6, 1e6))
            return -bounded, -jacobian[0][:, free]

        # SLSQP's first step is the gradient itself, and LogEI's can be in the thousands.
        scale = 1 + 10 * float(np.linalg.norm(height(first := start[free].tobytes())[1]))
        live, equal = slack(first)[1].any(axis=1), self._equal
        result = minimize(  # type: ignore[call-overload]
            lambda moved: tuple(-each / scale for each in height(moved.tobytes())),
            start[free],
            jac=True,
            method="SLSQP",
            bounds=Bounds(piece.low[0, free], piece.high[0, free]),
            constraints=[
                {
                    "type": kind,
                    "fun": lambda moved, rows=rows: slack(moved.tobytes())[0][rows],
                    "jac": lambda moved, rows=rows: slack(moved.tobytes())[1][rows],
                }
                for kind, rows in (("eq", live & equal), ("ineq", live & ~equal))
                if rows.any()
            ],
            options={"maxiter": steps, "ftol": 0.01 * tolerance / scale},
        )
        return at(result.x.tobytes())[0] if np.isfinite(result.x).all() else start

    @cached_property
    def _equal(self) -> Mask:
        """`equal`, and then the same for the logic's smooth comparisons in each member."""
        if self.logic is None:
            return self.equal
        members = len(self.domain.axes) // len(self.logic.domain.axes)
        return np.append(self.equal, np.tile(self.logic.equal[self.logic.smooth], members))

    def _piece(self, points: Array, free: Mask) -> Piece:
        if self.logic is not None:
            return self.logic.piece(points, free)
        low, high = (np.broadcast_to(end, points.shape) for end in self.domain.bounds)
        return Piece(low, high, np.empty((len(points), 0), bool))

    def _violation(self, points: Array) -> Array:
        total = misses(self.excess(points), self.equal).clip(0).sum(axis=1)
        return total if self.logic is None else total + self.logic.violation(points)

    def _piece_violation(self, points: Array, enforced: Mask) -> Array:
        """The violation of points that lie within the bounds of their pieces."""
        return misses(self._excess(points, enforced), self._equal).clip(0).sum(axis=1)

    def _excess(self, points: Array, enforced: Mask) -> Array:
        """On the pieces that enforce these of the logic's comparisons."""
        if self.logic is None or not enforced.shape[1]:
            return self.excess(points)
        return np.hstack([self.excess(points), self.logic.smooth_excess(points, enforced)])

    def _linearised(self, points: Array, enforced: Mask, free: Mask) -> tuple[Array, Array]:
        """The excess (m, k), and its Jacobian (m, k, d) by differences towards the middle."""
        rows, columns = np.nonzero(free & self.involved)
        steps = np.where(points[rows, columns] > 0.5, -1e-7, 1e-7)
        origins, count = np.append(np.arange(len(points)), rows), len(points)
        probes = points[origins]
        probes[np.arange(count, len(probes)), columns] += steps
        excess = self._excess(probes, enforced[origins])
        with np.errstate(invalid="ignore"):
            slopes = (excess[count:] - excess[rows]) / steps[:, None]
        jacobian = np.zeros((count, excess.shape[1], points.shape[1]))
        jacobian[rows, :, columns] = np.where(np.isfinite(slopes), slopes, 0.0)
        return excess[:count], jacobian

    def _onto_pieces(self, points: Array, piece: Piece, free: Mask) -> Array:
        """Nearby points of the domain that are, if all goes well, on their pieces."""
        domain, points = self.domain, self.domain.snap(piece.clip(points))
        free = free & self.involved & (piece.low < piece.high)
        sliding = free & domain.continuous
        if (stepped := free & ~domain.continuous).any():
            outside = self._piece_violation(points, piece.enforced)[:, None] > 0
            points = domain.snap(self._project(points, piece, free & domain.ordered & outside, 0))
            points = self._mend_levels(self._project(points, piece, sliding, 0), piece, stepped)
        if not sliding.any():
            return points
        points = self._project(points, piece, sliding, _MARGIN)
        # There may be no inside: a <= b and b <= a.
        outside = self._piece_violation(points, piece.enforced)[:, None] > 0
        return self._project(points, piece, sliding & outside, 0)

    def _project(self, points: Array, piece: Piece, free: Mask, margin: float) -> Array:
        """Newton steps of least length, on the constraints that are broken or nearly so."""
        points, rows, equal = points.copy(), np.flatnonzero(free.any(axis=1)), self._equal
        for _ in range(_NEWTON_STEPS if len(rows) else 0):
            excess = self._excess(points[rows], piece.enforced[rows])
            miss = np.where(equal, np.abs(excess), excess + margin / 2)
            rows = rows[(miss > ROUNDING / 10).any(axis=1) & np.isfinite(excess).all(axis=1)]
            if not len(rows):
                break
            here, movable, own = points[rows], free[rows], piece.of(rows)
            excess, jacobian = self._linearised(here, own.enforced, movable)
            active = equal | (excess > -2 * margin - ROUNDING)
            used = active.any(axis=0)
            wanted = (-1.0 * active * (excess + margin * ~equal))[:, used]
            jacobian = jacobian[:, used] * active[:, used, None]
            for _ in range(2):
                step = _shortest_step(jacobian * movable[:, None], wanted)
                movable = movable & ~np.where(step < 0, here <= own.low, here >= own.high)
            step /= np.maximum(2 * np.abs(step).max(axis=1, keepdims=True), 1)
            points[rows] = own.clip(here + step)
            rows = rows[np.abs(points[rows] - here).max(axis=1) > 1e-16]
        return np.where(free, _onto_bounds(points, piece, ROUNDING), points)

    def _mend_levels(self, points: Array, piece: Piece, stepped: Mask) -> Array:
        """Rounding breaks sums. Change one level or choice at a time, while that mends them."""
        violation = self._piece_violation(points, piece.enforced)
        rows = np.flatnonzero((violation > 0) & stepped.any(axis=1))
        for _ in range(10 + 2 * int(stepped.sum(axis=1).max())):
            if not len(rows):
                break
            options = self.domain.neighbours(points[rows], strides=[1])
            changed = options != points[rows, None]
            i, j = np.nonzero(changed.any(axis=2) & ~(changed & ~stepped[rows, None]).any(axis=2))
            own = piece.of(rows[i])
            inside = (own.clip(options[i, j]) == options[i, j]).all(axis=1)
            scores = np.full(options.shape[:2], np.inf)
            scores[i, j] = np.where(
                inside, self._piece_violation(options[i, j], own.enforced), np.inf
            )
            picks = np.arange(len(rows)), scores.argmin(axis=1)
            better = scores[picks] < violation[rows]
            rows = rows[better]
            points[rows], violation[rows] = options[picks][better], scores[picks][better]
            rows = rows[violation[rows] > 0]
        return points

    def _inward(self, points: Array, rng: np.random.Generator) -> Array:
        """Repairs end on the boundary. Blending most of them with a few others fills the inside."""
        partners = points[rng.integers(len(points) or 1, size=(len(points), 5))]
        weights = rng.dirichlet([0.6, 0.2, 0.2, 0.2, 0.2, 0.2], len(points))[:, 1:, None]
        pull = (weights * (partners - points[:, None])).sum(axis=1)
        pull *= self.involved & self.domain.ordered & (rng.random((len(points), 1)) > 0.15)
        free = np.ones(points.shape, bool)
        mixed = self._onto_pieces(points + pull, self._piece(points, free), free)
        return np.where(self.holds(mixed)[:, None], mixed, points)


class BatchConstraints(Protocol):
    """Known constraints, which may tie the members of a batch together."""

    @property
    def couples(self) -> bool:
        """Whether what one member may do depends on the others."""

    def of_one_member(self, domain: Domain) -> Region | None:
        """Where a member may lie by those constraints that tie it to no other, if there are any."""

    def region(self, domain: Domain, members: int, others: Array) -> Region:
        """Where this many members may lie, flattened, when the rest of the batch is ``others``."""


def _shortest_step(jacobian: Array, wanted: Array) -> Array:
    """The least-squares solution of ``jacobian step = wanted`` for each point."""
    norms = np.maximum(np.linalg.norm(jacobian, axis=2), 1e-100)
    jacobian = jacobian / norms[..., None]
    gram = jacobian @ jacobian.mT + 1e-9 * np.eye(wanted.shape[1])
    return (jacobian.mT @ np.linalg.solve(gram, (wanted / norms)[..., None]))[..., 0]


def _onto_bounds(points: Array, piece: Piece, reach: float) -> Array:
    """The points, with each coordinate that is this near to a bound exactly on it."""
    points = np.where(piece.high - points < reach, piece.high, points)
    return np.where(points - piece.low < reach, piece.low, points)
