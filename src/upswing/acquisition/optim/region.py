"""The part of a domain that meets known constraints, and how to get into it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.optimize import minimize

from upswing.acquisition.optim import initializers
from upswing.acquisition.optim.domain import Domain
from upswing.numerics import Array, Mask
from upswing.numerics.lbfgs import ValueAndGrad

_ROUNDING = 1e-12
"""An excess this small is rounding, as when 0.1 + 0.2 exceeds 0.3."""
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
    """The coordinates that the excesses depend on."""
    solve: Callable[[Array], Array] = lambda points: points[:0]
    """A slow but sure way to points of the region near these, for when the quick way fails."""
    description: str = "the constraints"

    def holds(self, points: Array) -> Mask:
        return self._violation(points) == 0

    def knowing(self, inside: Array) -> "Region":
        """The region, with some of its points to fall back on when it is too thin to sample."""
        return replace(self, solve=lambda points: inside)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Up to ``count`` points spread over the region. Raises `Impossible` if it finds none."""
        for tries in (count, 8 * count):
            points = initializers.everywhere(self.domain, 8 * tries, rng)
            inside = points[self.holds(points)]
            if len(inside) < count:
                inside = np.vstack([inside, self._inward(self.feasible(points[:tries]), rng)])
            if not len(inside):
                inside = self.feasible(self.solve(points[:8]))
            if len(inside):
                return inside[:count]
        raise self.impossible()

    def impossible(self) -> Impossible:
        return Impossible(f"No point was found that meets {self.description}.")

    def feasible(self, points: Array) -> Array:
        """Those of the points that can be repaired, repaired."""
        points = self.repair(points)
        return points[self.holds(points)]

    def repair(self, points: Array, frozen: Mask | None = None) -> Array:
        """Nearby points of the domain that are, if all goes well, in the region.

        ``frozen`` (m, d) marks coordinates that must stay as they are.
        """
        domain = self.domain
        free = np.broadcast_to(self.involved, points.shape) & (True if frozen is None else ~frozen)
        points = domain.snap(points)
        if (stepped := free & domain.ordered & ~domain.continuous).any():
            rows = ~self.holds(points)
            points[rows] = domain.snap(self._project(points[rows], free[rows] & domain.ordered, 0))
            points = self._step(self._project(points, free & domain.continuous, 0), stepped)
        points = self._project(points, free & domain.continuous, _MARGIN)
        rows = ~self.holds(points)  # There may be no inside: a <= b and b <= a.
        points[rows] = self._project(points[rows], free[rows] & domain.continuous, 0)
        return points

    def ascend(
        self, function: ValueAndGrad, start: Array, free: Mask, tolerance: float, steps: int
    ) -> Array:
        """Climb from one point (d,) by SLSQP. The end may still need a `repair`."""
        point = start[None].copy()

        def at(moved: Array) -> Array:
            point[0, free] = moved
            return point

        # SLSQP's first step is the gradient itself, and LogEI's can be in the thousands.
        scale = 1 + 10 * float(np.linalg.norm(function(point)[1][0, free]))
        live = self._jacobian(point, self.excess(point))[0][:, free].any(axis=1)

        def loss(moved: Array) -> tuple[float, Array]:
            value, gradient = function(at(moved))
            return -value[0] / scale, -gradient[0, free] / scale

        def limits() -> Iterator[dict[str, object]]:
            for kind, rows in (("eq", live & self.equal), ("ineq", live & ~self.equal)):

                def slack(moved: Array, rows: Mask = rows) -> Array:
                    return -np.nan_to_num(self.excess(at(moved))[0, rows], nan=1.0)

                def slopes(moved: Array, rows: Mask = rows) -> Array:
                    return -self._jacobian(at(moved), self.excess(point))[0][np.ix_(rows, free)]

                if rows.any():
                    yield {"type": kind, "fun": slack, "jac": slopes}

        result = minimize(  # type: ignore[call-overload]
            loss,
            start[free],
            jac=True,
            method="SLSQP",
            bounds=self.domain.bounds.T[free],
            constraints=list(limits()),
            options={"maxiter": steps, "ftol": 0.01 * tolerance / scale},
        )
        if not np.isfinite(result.x).all():
            return start
        # An optimum on a bound, such as a mixture without some part, should stay exactly there.
        on_bounds = np.abs(at(result.x) - self.domain.bounds) < _MARGIN
        end = np.select(on_bounds, self.domain.bounds, point[0])
        return self.repair(end[None], frozen=on_bounds.any(axis=0)[None])[0]

    def _violation(self, points: Array) -> Array:
        excess = np.nan_to_num(self.excess(points), nan=1e6, posinf=1e6, neginf=-1e6)
        excess = np.where(self.equal, np.abs(excess), excess)
        return np.where(excess > _ROUNDING, excess, 0.0).sum(axis=1)

    def _jacobian(self, points: Array, excess: Array) -> Array:
        """By differences towards the middle of the domain. (m, k, d)"""
        columns = np.flatnonzero(self.involved & self.domain.ordered)
        steps = np.where(points[:, columns] > 0.5, -1e-7, 1e-7)
        moved = np.repeat(points[:, None], len(columns), axis=1)
        moved[:, np.arange(len(columns)), columns] += steps
        changed = self.excess(moved.reshape(-1, points.shape[1]))
        jacobian = np.zeros((*excess.shape, points.shape[1]))
        with np.errstate(invalid="ignore"):
            change = changed.reshape(*steps.shape, excess.shape[1]) - excess[:, None]
        jacobian[:, :, columns] = (change / steps[..., None]).transpose(0, 2, 1)
        return np.where(np.isfinite(jacobian), jacobian, 0.0)

    def _project(self, points: Array, free: Mask, margin: float) -> Array:
        """Newton steps of least length, on the constraints that are broken or nearly so."""
        points, rows = points.copy(), np.flatnonzero(free.any(axis=1))
        low, high = self.domain.bounds
        for _ in range(_NEWTON_STEPS):
            excess = self.excess(points[rows])
            miss = np.where(self.equal, np.abs(excess), excess + margin / 2)
            going = (miss > _ROUNDING / 10).any(axis=1) & np.isfinite(excess).all(axis=1)
            rows, excess = rows[going], excess[going]
            if not len(rows):
                break
            active = self.equal | (excess > -2 * margin - _ROUNDING)
            wanted = -active.astype(float) * (excess + margin * ~self.equal)
            here, movable = points[rows], free[rows]
            jacobian = self._jacobian(here, excess) * active[..., None]
            for _ in range(2):
                step = _shortest_step(jacobian * movable[:, None], wanted)
                movable = movable & ~np.where(step < 0, here <= low, here >= high)
            step /= np.maximum(2 * np.abs(step).max(axis=1, keepdims=True), 1)
            points[rows] = np.minimum(np.maximum(here + step, low), high)
            rows = rows[np.abs(points[rows] - here).max(axis=1) > 1e-16]
        return points

    def _step(self, points: Array, stepped: Mask) -> Array:
        """Rounding breaks sums. Move one level at a time, for as long as that mends them."""
        violation = self._violation(points)
        rows = np.flatnonzero(violation)
        for _ in range(10 + 2 * int(stepped.sum(axis=1).max())):
            if not len(rows):
                break
            options = self.domain.neighbours(points[rows], strides=[1])
            scores = self._violation(options.reshape(-1, points.shape[1])).reshape(len(rows), -1)
            scores[((options != points[rows, None]) & ~stepped[rows, None]).any(axis=2)] = np.inf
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
        mixed = self.repair(points + pull * self.involved * (rng.random((len(points), 1)) > 0.15))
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
