"""Settings that a whole batch shares, such as the temperature of a plate."""

from dataclasses import replace

import numpy as np

from upswing.acquisition import Search
from upswing.numerics import Array
from upswing.surrogate.training_data import squared_distances

_LISTABLE = 20_000


def with_room(search: Search, columns: list[int], size: int) -> Search:
    """The search for a batch's first member: among shared values with room for all the others."""
    points = search.pool
    if points is None and search.domain.size <= _LISTABLE:
        points = search.domain.every_point()
        points = points if search.region is None else points[search.region.holds(points)]
    if points is None or search.tried.holds(points).all():
        return search
    points = points[~search.tried.holds(points)]
    _, groups, counts = np.unique(
        points[:, columns], axis=0, return_inverse=True, return_counts=True
    )
    return replace(search, pool=points[counts[groups.ravel()] >= min(size, counts.max())])


def far_from_tried(search: Search, columns: list[int], taken: Array) -> Array:
    """Of a few allowed points, the one whose shared values are farthest from those taken."""
    wishes = search.domain.spread(search.rng.random((4 if len(taken) else 1, taken.shape[1])))
    points = np.array([search.any_new(wish, taken) for wish in wishes])
    gaps = squared_distances(points[:, None, columns], taken[:, columns])
    return np.asarray(points[gaps.min(axis=1, initial=np.inf).argmax()])


def pinned(search: Search, columns: list[int], leader: Array) -> Search:
    """The search among the points that have the leader's shared values."""
    window = search.domain.bounds.copy()
    window[:, search.domain.categorical] = [[-np.inf], [np.inf]]
    window[:, columns] = leader[columns]
    pool = search.pool
    if pool is not None:
        pool = pool[(pool[:, columns] == leader[columns]).all(axis=1)]
    return replace(search, domain=search.domain.within(window), pool=pool)
