"""Local steps: a model and a search of only the best point's surroundings."""

from dataclasses import replace

import numpy as np

from upswing.acquisition import Search
from upswing.numerics import Array, Mask

MOST_NOISE = 0.02
"""A close look takes nearly all variation as real. On a rugged objective, it is."""
RUGGED = 1e-3
"""With more noise than this, gradients lead only to the box's corners, so none are followed."""
_NARROWEST = 1e-6
WIDEST, WIDEST_WITH_SOURCES = 0.4, 0.1
"""The box's radius. Trusted related studies have found the basin, though few trials show it."""
TRUSTED = 0.7


def rows(dimensions: int) -> int:
    """How many trials a local model holds."""
    return max(40, 8 * dimensions)


def neighbours(dimensions: int) -> int:
    """How many trials the box reaches, beside its centre."""
    return 2 * dimensions + 2


def narrowed(search: Search, x: Array, widest: float = WIDEST) -> Search:
    """The search in a box around the centre that reaches the nearest trials among x.

    The box shrinks as trials gather, and is wide again when the best point moves elsewhere. Choices
    keep their values. If there is nothing but choices, one of them changes. Of a pool, the
    nearest are kept.
    """
    domain, centre = search.domain, search.centre
    if search.pool is not None:
        distances = (np.minimum(np.abs(search.pool - centre), 1) ** 2).sum(axis=1)
        distances[search.tried.holds(search.pool)] = np.inf
        return replace(search, pool=search.pool[np.argsort(distances)[: neighbours(len(centre))]])
    if not domain.ordered.any():
        return replace(search, pool=domain.neighbours(domain.snap(centre[None]))[0])
    shape = proportions(search.scales, domain.ordered)
    reaches = np.sort((np.abs(x - centre) / shape)[:, domain.ordered].max(axis=1))
    radius = min(max(reaches[: neighbours(domain.ordered.sum()) + 1][-1], _NARROWEST), widest)
    half = radius * shape * domain.ordered
    middle = np.where(domain.categorical, centre, np.clip(centre, 0, 1))
    inside = domain.within(np.array([middle - half, middle + half]))
    effort = replace(search.effort, candidates=search.effort.candidates // 2)
    return replace(search, domain=inside, effort=effort)


def proportions(lengthscales: Array | None, ordered: Mask) -> Array:
    """The sides (d,) of a box of volume 1 that is longer where the function changes slowly."""
    if lengthscales is None or not ordered.any():
        return np.ones(len(ordered))
    scales = np.minimum(lengthscales, 2.0)
    return np.asarray(scales / np.exp(np.log(scales[ordered]).mean()))
