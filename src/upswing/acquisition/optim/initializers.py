"""Starting points: the raw samples to score, and the choice of restarts among them."""

import math

import numpy as np
from numpy.typing import NDArray

from upswing.acquisition.optim.domain import Domain
from upswing.numerics import Array
from upswing.numerics.sequences import sobol


def everywhere(domain: Domain, count: int, rng: np.random.Generator) -> Array:
    """Sobol points of the whole domain. (count, d)"""
    return domain.spread(sobol(count, len(domain.axes), rng))


def nearby(
    centres: Array,
    domain: Domain,
    scales: Array,
    count: int,
    rng: np.random.Generator,
    rest: Array | None = None,
) -> Array:
    """Points around the centres (c, d), and most of all the first. (count, d)

    Each moves a random share of its coordinates, by anything from 0.3% of their scale to all of it.
    Of those that are at their ``rest`` (d,), such as amounts that are off, about one in d moves.
    """
    shape = count, len(scales)
    points = centres[(rng.random(count) ** 2 * len(centres)).astype(int)]
    radius = 10 ** rng.uniform(-2.5, 0, (count, 1))
    dice = rng.random(shape)
    moved = domain.ordered & (dice < rng.uniform(1 / len(scales), 1, (count, 1)))
    if rest is not None:
        moved &= (points != rest) | (dice < 1 / len(scales))
    steps = radius * np.minimum(scales, 1) * rng.uniform(-1, 1, shape)
    points = np.where(moved, points + steps, points)
    if domain.has_discrete:
        redrawn = ~domain.continuous & (dice < 1 / len(scales))
        points = np.where(redrawn, domain.spread(rng.random(shape)), points)
    return domain.snap(points)


def boltzmann(values: Array, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The top scorer, and others drawn without replacement with weight exp(standardised value)."""
    finite = values[np.isfinite(values)]
    gaps = finite - finite.sum() / max(len(finite), 1)
    spread = math.sqrt(gaps @ gaps / max(len(finite), 1))
    # Adding Gumbel noise and keeping the largest is the same as drawing one by one.
    keys = values / (spread or 1.0) + rng.gumbel(size=len(values))
    keys[values.argmax()] = np.inf
    return np.argpartition(-keys, min(count, len(keys)) - 1)[:count]
