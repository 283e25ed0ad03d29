"""The part of a domain that meets known constraints: how to get into it, and to climb within it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from upswing.acquisition.optim import initializers
from upswing.acquisition.optim.domain import Domain, in_blocks
from upswing.numerics import Array, Indices, Mask
from upswing.numerics.lbfgs import ValueAndGrad

ROUNDING = 1e-12
"""An excess this small is rounding, as when 0.1 + 0.2 exceeds 0.3."""
_MARGIN = 1e-9
"""Points are put this far inside, so that a user's own check in floating point passes too."""
_FAR = 1e6
_NEWTON_STEPS = 30
_MOST_STALLS = 3
"""After this many Newton steps that get no nearer, a point is given up."""
_SWEEPS = 6


class Impossible(ValueError):
    """No point of a region was found."""


class Piece(NamedTuple):
    """For each of m points, the smooth part of a region that it moves on."""

    low: Array
    """(m, d)"""
    high: Array
    enforced: Mask
    """Which of the region's excesses count there. (m, k)"""

    def of(self, rows: Indices | Mask | slice) -> "Piece":
        return Piece(self.low[rows], self.high[rows], self.enforced[rows])

    def clip(self, points: Array, reach: float = 0.0) -> Array:
        """The points within the bounds. A coordinate this near to a bound goes exactly on it."""
        points = np.where(self.high - points <= reach, self.high, points)
        return np.where(points - self.low <= reach, self.low, points)


@dataclass(frozen=True)
class Region:
    """The points (m, d) whose excesses (m, k) are at most zero or, where ``equal``, just zero.

    Excesses should be smooth, and of order 1 over the domain. NaN counts as a violation.
    Such a region is one `Piece`. A subclass may be a union of many.
    """

    domain: Domain
    excess: Callable[[Array], Array]
    equal: Mask
    involved: Mask
    """The coordinates that the excesses depend on."""
    solve: Callable[[Array], Array] = lambda points: points[:0]
    """A slow but sure way to points of the region near these, for when the quick way fails."""
    description: str = "the constraints"
    is_linear: bool = False
    """Whether the excesses are linear in the coordinates, so that one Jacobian serves a climb."""
    rest: Array | None = None
    """Only in a union of pieces: where each coordinate is switched off, or else NaN. (d,)"""

    def violation(self, points: Array) -> Array:
        """By how much each point misses the region. Zero inside it."""
        return self._misses(self.excess(points)).sum(axis=1)

    def holds(self, points: Array) -> Mask:
        return in_blocks(self.violation, points) == 0

    def impossible(self) -> Impossible:
        return Impossible(f"No point was found that meets {self.description}.")

    def with_fallback(self, inside: Array) -> Self:
        """The region, with some of its points to fall back on when it is too thin to sample."""
        return replace(self, solve=lambda points: inside)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to ``count`` points spread over the region. Raises `Impossible` if it finds none."""
        # Rejection would favour the points that have most amounts off.
        surplus = 8 if self.rest is None or np.isnan(self.rest).all() else 1
        for tries in (count, 8 * count):
            points = self.scatter(initializers.everywhere(self.domain, surplus * tries, rng), rng)
            held = self.holds(points)
            inside = points[held]
            if len(inside) < count:
                repaired = self.feasible(points[~held][:tries], rng)
                inside = np.vstack([inside, self._inward(repaired, rng)])
            if not len(inside):
                solved = self.domain.snap(self.solve(points[:8]))
                inside = self.feasible(solved)
                # A repair gives up on an amount that has room only for a trace.
                inside = inside if len(inside) else solved[self.holds(solved)]
            if len(inside):
                return inside[:count]
        raise self.impossible()

    def scatter(self, points: Array, rng: np.random.Generator) -> Array:
        """The points, with some coordinates at exact values, such as 0, that sampling misses."""
        return points

    def feasible(self, points: Array, rng: np.random.Generator | None = None) -> Array:
        """Those of the points that can be repaired, repaired."""
        points = self.repair(points, rng=rng)
        return points[self.holds(points)]

    def repair(
        self, points: Array, frozen: Mask | None = None, rng: np.random.Generator | None = None
    ) -> Array:
        """Nearby points of the domain that are, if all goes well, in the region.

        ``frozen`` marks coordinates that must stay as they are. With an ``rng``, a point may go
        to any piece, and not only to the nearest.
        """
        free = np.ones(points.shape, bool) if frozen is None else ~frozen
        free = np.broadcast_to(free, points.shape)
        points = self._to_a_piece(self.domain.snap(points), free, rng)
        return self._settle(points, self._piece(points), free)

    def neighbours(self, points: Array, rng: np.random.Generator) -> Array:
        """The points (m, c, d) that are one move from each, repaired as far as they can be."""
        options, frozen = self._moves(points, rng)
        moved = np.nonzero((options != points[:, None]).any(axis=2))
        ends = self.domain.snap(options[moved])
        # In a mixture, one share can rise only if others give way.
        outside = ~self.holds(ends)
        if outside.any():
            ends[outside] = self.repair(ends[outside], frozen[moved][outside])
        options[moved] = ends
        return options

    def ascend(
        self, function: ValueAndGrad, starts: Array, free: Mask, tolerance: float, steps: int
    ) -> Array:
        """Climb by SLSQP from each point (m, d), on its piece. An end may lie outside."""
        piece = self._piece(starts)
        ends = piece.clip(starts)
        for j, movable in enumerate(free & (piece.low < piece.high)):
            if movable.any():
                own = piece.of(slice(j, j + 1))
                ends[j] = self._slsqp(function, ends[j], own, movable, tolerance, steps)
        # An optimum on a bound, such as a mixture without some part, should stay exactly there.
        ends = piece.clip(ends, _MARGIN)
        ends = self._settle(ends, piece, (piece.low < ends) & (ends < piece.high))
        outside = ~self.holds(ends)
        if outside.any():
            ends[outside] = self._settle(ends[outside], piece.of(outside), self.involved)
        return ends

    # A union of pieces overrides these three, as well as `violation` and `scatter`.

    def _piece(self, points: Array) -> Piece:
        """The piece that each point is on, or nearest to."""
        low, high = np.repeat(self.domain.bounds[:, None], len(points), axis=1)
        return Piece(low, high, np.ones((len(points), len(self.equal)), bool))

    def _to_a_piece(self, points: Array, free: Mask, rng: np.random.Generator | None) -> Array:
        """The points after those changes that no gradient leads to."""
        return points

    def _moves(self, points: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """Each point after one move (m, c, d), and what a repair must then leave as it is."""
        options = self.domain.neighbours(points)
        return options, options != points[:, None]

    def _misses(self, excess: Array) -> Array:
        """By how much each constraint is broken, beyond rounding. (m, k)"""
        misses = np.fmin(np.where(self.equal, np.abs(excess), excess), _FAR)
        return np.maximum(misses - ROUNDING, 0.0)

    def _settle(self, points: Array, piece: Piece, free: Mask) -> Array:
        """Nearby points of the domain that are, if all goes well, on their pieces."""
        domain = self.domain
        points = domain.snap(np.where(free, piece.clip(points), points))
        free = free & self.involved & (piece.low < piece.high)
        sliding = free & domain.continuous
        stepped = free & ~domain.continuous
        if stepped.any():
            points = domain.snap(self._project(points, piece, free & domain.ordered))
            points = self._project(points, piece, sliding)
            # Rounding to the levels breaks sums. Single steps may mend them.
            steps = partial(domain.neighbours, strides=[1])
            points = min_conflicts(points, stepped, steps, self.violation)
        points = self._project(points, piece, sliding, _MARGIN)
        # There may be no inside to keep a margin to: a <= b and b <= a.
        return self._project(points, piece, sliding)

    def _project(self, points: Array, piece: Piece, free: Mask, margin: float = 0.0) -> Array:
        """Newton steps of least length, until each inequality holds with the margin."""
        points = points.copy()
        rows = np.flatnonzero(free.any(axis=1))
        margins = np.where(self.equal, 0.0, margin)
        least = np.full(len(points), np.inf)
        stalls = np.zeros(len(points))
        for _ in range(_NEWTON_STEPS if len(rows) else 0):
            # The factor aims well within what counts as rounding.
            misses = self._misses(10 * (self.excess(points[rows]) + margins / 2))
            left = misses.sum(axis=1, where=piece.enforced[rows])
            stalls[rows[left > 0.99 * least[rows]]] += 1
            least[rows] = np.minimum(least[rows], left)
            rows = rows[(left > 0) & (stalls[rows] < _MOST_STALLS)]
            if not len(rows):
                break
            points[rows] = self._newton_step(points[rows], piece.of(rows), free[rows], margins)
        return np.where(free, piece.clip(points, ROUNDING), points)

    def _newton_step(self, points: Array, piece: Piece, free: Mask, margins: Array) -> Array:
        """The points after one step onto the constraints that they break, or nearly break."""
        excess, jacobian = self._linearised(points, free)
        active = piece.enforced & (self.equal | (excess > -2 * margins - ROUNDING))
        active &= np.isfinite(excess)
        used = active.any(axis=0)
        wanted = np.where(active, -excess - margins, 0.0)[:, used]
        jacobian = np.where(active[:, used, None], jacobian[:, used], 0.0)
        step = _shortest_step(jacobian, wanted)
        blocked = free & np.where(step < 0, points <= piece.low, points >= piece.high)
        if blocked.any():
            step = _shortest_step(np.where(blocked[:, None], 0.0, jacobian), wanted)
        step /= np.maximum(2 * np.abs(step).max(axis=1, keepdims=True), 1)
        return np.where(free, piece.clip(points + step), points)

    def _linearised(self, points: Array, free: Mask) -> tuple[Array, Array]:
        """The excess (m, k), and its Jacobian (m, k, d) by differences towards the middle."""
        rows, columns = np.nonzero(free & self.involved)
        steps = np.where(points[rows, columns] > 0.5, -1e-7, 1e-7)
        probes = points[rows]
        probes[np.arange(len(rows)), columns] += steps
        both = self.excess(np.concatenate([points, probes]))
        excess = both[: len(points)]
        with np.errstate(invalid="ignore"):
            slopes = (both[len(points) :] - excess[rows]) / steps[:, None]
        jacobian = np.zeros((*excess.shape, points.shape[1]))
        jacobian[rows, :, columns] = np.where(np.isfinite(slopes), slopes, 0.0)
        return excess, jacobian

    def _slsqp(
        self,
        function: ValueAndGrad,
        start: Array,
        piece: Piece,
        free: Mask,
        tolerance: float,
        steps: int,
    ) -> Array:
        """The peak (d,) above one start, by moving its free coordinates."""
        from scipy.optimize import Bounds, minimize  # It is slow to import, and seldom needed.

        def point_at(moved: Array) -> Array:
            point = start[None].copy()
            point[0, free] = moved
            return point

        def loss(moved: Array) -> tuple[float, Array]:
            value, gradient = function(point_at(moved))
            return -value[0] / scale, -gradient[0, free] / scale

        @lru_cache(1)
        def linearised(moved: bytes) -> tuple[Array, Array]:
            excess, jacobian = self._linearised(point_at(np.frombuffer(moved)), free[None])
            return np.fmin(excess[0], _FAR).clip(-_FAR), jacobian[0][:, free]

        def slack(moved: Array, rows: Mask) -> Array:
            anchor = first if self.is_linear else moved
            excess, jacobian = linearised(anchor.tobytes())
            return -(excess + jacobian @ (moved - anchor))[rows]

        def slopes(moved: Array, rows: Mask) -> Array:
            anchor = first if self.is_linear else moved
            return -linearised(anchor.tobytes())[1][rows]

        first = start[free]
        # SLSQP's first step is the gradient itself, and LogEI's can be in the thousands.
        scale = 1 + 10 * float(np.linalg.norm(function(start[None])[1][0, free]))
        live = piece.enforced[0] & linearised(first.tobytes())[1].any(axis=1)
        kinds = {"eq": live & self.equal, "ineq": live & ~self.equal}
        result = minimize(  # type: ignore[call-overload]
            loss,
            first,
            jac=True,
            method="SLSQP",
            bounds=Bounds(piece.low[0, free], piece.high[0, free]),
            constraints=[
                {"type": kind, "fun": slack, "jac": slopes, "args": [rows]}
                for kind, rows in kinds.items()
                if rows.any()
            ],
            options={"maxiter": steps, "ftol": 0.01 * tolerance / scale},
        )
        return point_at(result.x)[0] if np.isfinite(result.x).all() else start

    def _inward(self, points: Array, rng: np.random.Generator) -> Array:
        """Repairs end on the boundary. Blending most of them with a few others fills the inside."""
        partners = points[rng.integers(len(points) or 1, size=(len(points), 5))]
        weights = rng.dirichlet([0.6, 0.2, 0.2, 0.2, 0.2, 0.2], len(points))[:, 1:, None]
        pull = (weights * (partners - points[:, None])).sum(axis=1)
        is_blended = rng.random((len(points), 1)) > 0.15
        blends = np.where(is_blended & self.involved & self.domain.ordered, points + pull, points)
        blends = self._settle(blends, self._piece(points), self.involved)
        return np.where(self.holds(blends)[:, None], blends, points)


class BatchConstraints(Protocol):
    """Known constraints, which may tie the members of a batch together."""

    @property
    def couples(self) -> bool:
        """Whether what one member may do depends on the others."""

    def of_one_member(self, domain: Domain) -> Region | None:
        """Where a member may lie by those constraints that tie it to no other, if there are any."""

    def region(self, domain: Domain, members: int, others: Array) -> Region:
        """Where this many members may lie, flattened, when the rest of the batch is ``others``."""


def min_conflicts(
    points: Array,
    free: Mask,
    moves: Callable[[Array], Array],
    violation: Callable[[Array], Array],
    rng: np.random.Generator | None = None,
) -> Array:
    """A local search that tries moves one at a time, and keeps each that lessens the violation.

    ``moves`` gives the points (m, c, d) that are one move away. Short moves are tried first, so
    that the least amounts are the ones switched off. With an ``rng``, they come in any order.
    """
    points = points.copy()
    left = violation(points)
    rows = np.flatnonzero(left)
    for _ in range(_SWEEPS):
        if not len(rows):
            break
        options = moves(points[rows])
        gaps = np.where(free[rows, None], np.abs(options - points[rows, None]), 0.0)
        lengths = np.minimum(gaps, 1.0).sum(axis=2)
        noise = (rng or np.random.default_rng(0)).random(lengths.shape)
        keys = np.where(lengths > 0, noise if rng else lengths + 1e-9 * noise, np.inf)
        counts = np.count_nonzero(lengths, axis=1)
        before = left[rows]
        for rank, picks in enumerate(keys.argsort(axis=1).T):
            going = np.flatnonzero((left[rows] > 0) & (rank < counts))
            if not len(going):
                break
            own = rows[going]
            move = going, picks[going]
            moved = np.where(gaps[move] > 0, options[move], points[own])
            after = violation(moved)
            better = after < left[own]
            points[own[better]] = moved[better]
            left[own[better]] = after[better]
        rows = rows[(left[rows] > 0) & (left[rows] < before)]
    return points


def _shortest_step(jacobian: Array, wanted: Array) -> Array:
    """The least-squares solution of ``jacobian step = wanted`` for each point."""
    norms = np.maximum(np.linalg.norm(jacobian, axis=2), 1e-100)
    jacobian = jacobian / norms[..., None]
    gram = jacobian @ jacobian.mT + 1e-9 * np.eye(wanted.shape[1])
    return (jacobian.mT @ np.linalg.solve(gram, (wanted / norms)[..., None]))[..., 0]
