"""Batch optimisation: sequential greedy, and then joint."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.optim.region import BatchConstraints
from upswing.acquisition.optim.search import Effort, Search
from upswing.numerics import Array, progress

Pick = Callable[[Search, Array], Array]
"""Chooses a point (d,) with a search, given the other points chosen so far (j, d)."""

_JOINT_EFFORT = Effort(steps=100, tolerance=1e-4)
_MOST_CONSTRAINED = 250
"""SLSQP's steps cost the cube of the number of coordinates. Past this, a batch stays greedy."""


def greedily(
    search: Search, size: int, pick: Pick, constraints: BatchConstraints | None = None
) -> Array:
    """A batch (q, d) of different points, each picked in view of those before it.

    Where constraints tie the members together, it starts from some batch that meets them and
    replaces one member at a time, so that no early pick can leave the rest without room.
    """
    batch = np.empty((size, len(search.domain.axes)))
    if constraints is not None and constraints.couples and size > 1:
        batch = _any_batch(search, size, constraints).reshape(size, -1)
    for j in range(size):
        progress.report(j, size)
        batch[j] = pick(_for_member(search, batch, j, batch[:j], constraints), batch[:j])
    return batch


def jointly(
    search: Search,
    acquisition: Acquisition,
    batch: Array,
    pick: Pick,
    constraints: BatchConstraints | None = None,
) -> Array:
    """The batch (q, d) with all its members moved together, if that gains.

    The acquisition takes flattened batches. Categories stay as they are, and a member that ends
    on another, or on a tried point, is picked anew.
    """
    size = len(batch)
    start = batch.reshape(1, -1)
    if constraints is not None and size * search.domain.ordered.sum() > _MOST_CONSTRAINED:
        return batch
    whole = Search(
        search.domain.repeated(size),
        search.rng,
        scales=None if search.scales is None else np.tile(search.scales, size),
        region=None if constraints is None else constraints.region(search.domain, size, batch[:0]),
        effort=_JOINT_EFFORT,
    )
    moved = whole.climb(acquisition, start, hop=False).reshape(batch.shape)
    for j in range(size):
        if search.tried.plus(moved[:j]).holds(moved[j : j + 1])[0]:
            others = np.delete(moved, j, axis=0)
            moved[j] = pick(_for_member(search, moved, j, others, constraints), others)
    before, after = acquisition.value(np.vstack([start, moved.ravel()]))
    return moved if after > before and not search.tried.is_repeated_by(moved) else batch


def _any_batch(search: Search, size: int, constraints: BatchConstraints) -> Array:
    """A flattened batch that meets the constraints.

    Random points will hardly all meet their own constraints at once, so each is drawn by itself.
    """
    domain = search.domain
    rng = search.rng
    whole = constraints.region(domain, size, domain.bounds[:0])
    alone = constraints.of_one_member(domain)
    if alone is not None:
        members = rng.permutation(alone.sample(max(size, 64), rng))
        varied = np.resize(members, (size, len(domain.axes))).ravel()
        # Copies of one member meet a sum if anything like them does.
        starts = np.vstack([varied, np.tile(members[:64], size)])
        inside = starts[whole.holds(starts)]
        if not len(inside):
            inside = whole.feasible(starts[:4])
        if len(inside):
            return inside[0]
    return whole.sample(2, rng)[-1]


def _for_member(
    search: Search, batch: Array, j: int, avoided: Array, constraints: BatchConstraints | None
) -> Search:
    """The search for a new member j, which keeps the batch within its constraints."""
    if len(avoided):
        search = replace(search, tried=search.tried.plus(avoided))
    if constraints is None:
        return search
    if not constraints.couples or len(batch) == 1:
        return replace(search, region=constraints.region(search.domain, 1, batch[:0]))
    region = constraints.region(search.domain, 1, np.delete(batch, j, axis=0))
    return replace(search, region=region.with_fallback(batch[j : j + 1].copy()))
