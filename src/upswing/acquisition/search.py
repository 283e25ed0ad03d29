"""Maximising an acquisition function over a domain."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from upswing.acquisition import candidates
from upswing.acquisition.domain import Domain
from upswing.acquisition.tried import Tried
from upswing.numerics import Array, Mask, lbfgs

_CANDIDATES = 256
"""Of each kind: spread over the domain, and near the best points."""
_STARTS = 4
"""Of each kind."""
_MAX_STEPS = 40
_MAX_HOPS = 20
_BLOCK = 512
"""Points scored at once, which bounds the memory."""


class Acquisition(Protocol):
    """What the search needs of a function. Points are rows (m, d)."""

    @property
    def logarithmic(self) -> bool:
        """Whether the values are logs of a gain, so that differences are relative."""

    def value(self, x: Array) -> Array:
        """(m,)"""

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        """(m,) and (m, d)"""


def maximize(
    acquisition: Acquisition,
    domain: Domain,
    rng: np.random.Generator,
    *,
    around: Array | None = None,
    scales: Array | None = None,
    tried: Tried | None = None,
) -> Array:
    """The best point (d,) of the domain that the search finds, exactly as it was scored.

    Args:
        acquisition: The function.
        domain: A small one is searched exhaustively.
        rng: The only source of randomness.
        around: Good points (c, d), best first, whose surroundings deserve a closer look.
        scales: The distances (d,) over which the function changes, such as lengthscales.
        tried: Points to leave out, unless there are no others.
    """
    scales = np.ones(len(domain.axes)) if scales is None else scales
    search = _Search(acquisition, domain, scales, tried or Tried(domain.bounds[:0]))
    if candidates.is_small(domain, search.tried):
        points = rng.permutation(domain.every_point())
        new = ~search.tried.holds(points)
        points = points[new] if new.any() else points
        return points[np.argmax(search.values(points))]
    pools = [candidates.everywhere(domain, _CANDIDATES, rng)]
    if around is not None:
        pools.append(candidates.nearby(around, domain, scales, _CANDIDATES, rng))
    scores = [search.score(pool) for pool in pools]
    starts = [p[candidates.boltzmann(s, _STARTS, rng)] for p, s in zip(pools, scores, strict=True)]
    ends = search.climb(np.vstack(starts))
    best = np.argmax(np.concatenate([search.score(ends), *scores]))
    return np.vstack([ends, *pools])[best]


@dataclass(frozen=True)
class _Search:
    acquisition: Acquisition
    domain: Domain
    scales: Array
    tried: Tried

    @property
    def tolerance(self) -> float:
        """A gain too small to matter."""
        return 1e-2 if self.acquisition.logarithmic else 1e-9

    def values(self, points: Array) -> Array:
        blocks = (points[i : i + _BLOCK] for i in range(0, len(points), _BLOCK))
        return np.concatenate([self.acquisition.value(block) for block in blocks])

    def score(self, points: Array) -> Array:
        """The values, with tried points ruled out."""
        return np.where(self.tried.holds(points), -np.inf, self.values(points))

    def climb(self, points: Array) -> Array:
        """Follow the gradient, grids included. Then settle on real levels, and polish the rest."""
        points = self._slide(points, self.domain.ordered)
        if self.domain.has_discrete:
            points = self._slide(self._hop(self.domain.snap(points)), self.domain.continuous)
        return points

    def _slide(self, points: Array, free: Mask) -> Array:
        if not free.any():
            return points
        function, tolerance = self.acquisition.value_and_grad, self.tolerance
        scales = np.minimum(self.scales, 2.0) * free
        return lbfgs.ascend(function, points, self.domain.bounds, scales, tolerance, _MAX_STEPS)[0]

    def _hop(self, points: Array) -> Array:
        """Move each point to its best neighbour, for as long as that is better."""
        values, active = self.score(points), np.arange(len(points))
        for _ in range(_MAX_HOPS):
            options = self.domain.neighbours(points[active])
            scores = self.score(options.reshape(-1, points.shape[1])).reshape(len(active), -1)
            picks = np.arange(len(active)), scores.argmax(axis=1)
            gained = scores[picks] > values[active] + 1e-3 * self.tolerance
            active = active[gained]
            if not len(active):
                break
            points[active], values[active] = options[picks][gained], scores[picks][gained]
        return points
