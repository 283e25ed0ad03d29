"""Local steps: a model and a search of only the best point's surroundings."""

from dataclasses import replace

import numpy as np

from upswing.acquisition import Search
from upswing.numerics import Array, Mask

MOST_NOISE = 0.1
"""With more of the variance in noise, a closer look would see only that."""
_RADII = (1e-6, 0.4)


def rows(dimensions: int) -> int:
    """How many trials a local model holds."""
    return max(40, 8 * dimensions)


def narrowed(search: Search, x: Array) -> Search:
    """The search in a box around the centre that reaches its 2d + 2 nearest trials among x.

    The box shrinks as trials gather, and is wide again when the best point moves elsewhere. Choices
    keep their values. If there is nothing but choices, one of them changes.
    """
    domain, centre = search.domain, search.centre
    if not domain.ordered.any():
        return replace(search, pool=domain.neighbours(domain.snap(centre[None]))[0])
    shape = proportions(search.scales, domain.ordered)
    reaches = np.sort((np.abs(x - centre) / shape)[:, domain.ordered].max(axis=1))
    radius = min(max(reaches[: 2 * domain.ordered.sum() + 3][-1], _RADII[0]), _RADII[1])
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
