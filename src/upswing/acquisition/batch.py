"""Choosing several points: one after another, and then all together."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from upswing.acquisition.region import Limits
from upswing.acquisition.search import Acquisition, Effort, Search
from upswing.numerics import Array

Pick = Callable[[Search, Array], Array]
"""Chooses a point (d,) with a search, given the points chosen before it (j, d)."""

_JOINT_EFFORT = Effort(steps=100, tolerance=1e-4)
_MOST_CONSTRAINED = 250
"""SLSQP's steps cost the cube of the number of coordinates. Past this, a batch stays greedy."""


def greedily(search: Search, size: int, pick: Pick, limits: Limits | None = None) -> Array:
    """A batch (q, d) of different points, each picked in view of those before it.

    Where limits tie the members together, it starts from some batch that meets them and replaces
    one member at a time, so that no early pick can leave the rest without room.
    """
    batch = np.empty((size, len(search.domain.axes)))
    couples = limits is not None and limits.couples and size > 1
    if limits is not None and couples:
        batch = limits.region(search.domain, size, batch[:0]).sample(2, search.rng)[-1]
        batch = batch.reshape(size, -1)
    for j in range(size):
        member = replace(search, tried=search.tried.plus(batch[:j])) if j else search
        if limits is not None:
            others = np.delete(batch, j, axis=0) if couples else batch[:0]
            region = limits.region(search.domain, 1, others)
            member = replace(member, region=region.knowing(batch[j : j + 1]) if couples else region)
        batch[j] = pick(member, batch[:j])
    return batch


def jointly(
    search: Search, acquisition: Acquisition, batch: Array, limits: Limits | None = None
) -> Array:
    """The batch (q, d) with all its members moved together, if that gains and repeats nothing.

    The acquisition takes flattened batches. Categories stay as they are.
    """
    size, start = len(batch), batch.reshape(1, -1)
    if limits is not None and size * search.domain.ordered.sum() > _MOST_CONSTRAINED:
        return batch
    whole = Search(
        search.domain.repeated(size),
        search.rng,
        scales=None if search.scales is None else np.tile(search.scales, size),
        region=None if limits is None else limits.region(search.domain, size, batch[:0]),
        effort=_JOINT_EFFORT,
    )
    end = whole.climb(acquisition, start, hop=False)
    moved = end.reshape(batch.shape)
    if search.tried.is_repeated_by(moved):
        return batch
    return moved if acquisition.value(end)[0] > acquisition.value(start)[0] else batch
