"""Multi-objective joint entropy search, and the sampled Pareto fronts that it needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.fantasies import Goal
from upswing.acquisition.optim import initializers
from upswing.acquisition.optim.search import Search
from upswing.gp import GaussianProcess, Path
from upswing.numerics import Array
from upswing.numerics.normal import log_cdf, truncated_variance
from upswing.numerics.pareto import largest_hypervolume, undominated
from upswing.numerics.smooth import log_sum_exp

_ROUNDS = 5
_CANDIDATES = 128
"""In each round of the search for a sample's Pareto set."""
_MOST_OF_A_POOL = 1024
_ROUGH_SAMPLES = 2
_UNBOUNDED = 1e6
"""Stands for infinity among standardised values, and leaves the slopes finite."""


class ParetoSample(NamedTuple):
    """Some Pareto optimal points of one draw from the posterior."""

    x: Array
    """(p, d)"""
    front: Array
    """The drawn objectives there. (p, M)"""

    @classmethod
    def draw(cls, goal: Goal, search: Search, size: int = 10) -> Self:
        """Up to ``size`` points that are feasible in the draw and exceed the reference point.

        They are chosen for their hypervolume: first among the baseline and points from all over
        the domain, and then, in rounds, among the neighbours of those chosen.
        """
        paths = [Path(model, search.rng) for model in goal.models]
        count = len(goal.objectives)
        x = goal.baseline[:0]
        front = np.empty((0, count))
        for step in range(_ROUNDS if search.pool is None else 1):
            new = _candidates(search, x)
            new = new if step else np.vstack([goal.baseline, new])
            values = np.column_stack([path.value(new) for path in paths])
            kept = goal.feasible(values) & (values[:, :count] > goal.reference).all(axis=1)
            x = np.vstack([x, new[kept]])
            front = np.vstack([front, values[kept, :count]])
            rows = np.flatnonzero(undominated(front[None], np.ones((1, len(front)), bool))[0])
            if len(rows) > size:
                rows = rows[largest_hypervolume(front[rows], goal.reference, size)]
            x = x[rows]
            front = front[rows]
        return cls(x, front)


def pareto_jes(
    models: Sequence[GaussianProcess],
    samples: Sequence[ParetoSample],
    reference: Array,
    exactness: float = 1e-4,
) -> Acquisition:
    """Joint entropy search for several objectives, by its lower bound JES-LB (Tu et al. 2022).

    It measures what a point tells about the Pareto set and its front. Each sample is taken as
    observed, with the variance ``exactness``, and as dominating every other point. The value is
    ``(log det C - mean log det C_s) / 2``, where C is the covariance of an observation's M
    objectives, and C_s the same given sample s. The samples say nothing of values that fail to
    exceed the ``reference`` point (M,), which may be minus infinity.
    """
    informed = [
        model.observing(sample.x, sample.front[:, m], exactness)
        for sample in samples
        for m, model in enumerate(models)
    ]
    free = np.where(np.eye(len(models)), np.maximum(reference, -_UNBOUNDED), _UNBOUNDED)
    regions = [_orthants(np.vstack([free, sample.front])) for sample in samples]
    most = max(len(weights) for _, weights in regions)
    corners = [np.pad(each, [(0, most - len(each)), (0, 0)], "edge") for each, _ in regions]
    weights = [np.pad(each, (0, most - len(each))) for _, each in regions]
    return _ParetoEntropy([*models, *informed], np.array(corners), np.array(weights))


@dataclass(frozen=True)
class _ParetoEntropy(Acquisition):
    models: Sequence[GaussianProcess]
    """The M objectives, and then the same given each of the S samples."""
    corners: Array
    """What each sample dominates, as `_orthants`. (S, J, M)"""
    weights: Array
    """(S, J)"""
    logarithmic = False

    def value(self, x: Array) -> Array:
        return self._gain(*np.transpose([model.predict(x) for model in self.models], (1, 2, 0)))[0]

    def rough(self, x: Array) -> Array:
        models = self.models[: (1 + _ROUGH_SAMPLES) * self.corners.shape[2]]
        few = slice(_ROUGH_SAMPLES)
        return _ParetoEntropy(models, self.corners[few], self.weights[few]).value(x)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        means, sds, pullbacks = zip(*(m.predict_with_pullback(x) for m in self.models), strict=True)
        value, by_mean, by_sd = self._gain(np.transpose(means), np.transpose(sds))
        slopes = zip(pullbacks, by_mean.T.copy(), by_sd.T.copy(), strict=True)
        return value, np.sum([pullback(*by_moments) for pullback, *by_moments in slopes], axis=0)

    def _gain(self, means: Array, sds: Array) -> tuple[Array, Array, Array]:
        """From every model's moments (m, models): the value (m,), and its slopes in them."""
        samples, _, count = self.corners.shape
        noise = np.array([model.noise for model in self.models[:count]])
        mean, sd = (each[:, count:].reshape(-1, samples, 1, count) for each in (means, sds))
        after, *slopes = _truncated_entropy(mean, sd, noise, self.corners, self.weights)
        by_mean, by_sd = (-each.reshape(len(means), -1) / samples for each in slopes)
        before = sds[:, :count] ** 2 + noise
        return (
            0.5 * np.log(before).sum(axis=1) - after.mean(axis=1),
            np.hstack([np.zeros_like(before), by_mean]),
            np.hstack([sds[:, :count] / before, by_sd]),
        )


def _truncated_entropy(
    mean: Array, sd: Array, noise: Array, corners: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Half the log determinant of the covariance of truncated normals plus noise, and its slopes.

    The independent normals (..., 1, M) are confined to a weighted sum of orthants. Within one
    orthant they stay independent, with moments that are accurate however far out it lies, so the
    covariance is that of a mixture, some of whose shares are negative.
    """
    z = (corners - mean) / sd
    log_mass, ratio = log_cdf(z)
    narrowing, by_narrowing = truncated_variance(z)
    shares = log_sum_exp(log_mass.sum(axis=-1))[1] * weights
    shares = (shares / shares.sum(axis=-1, keepdims=True))[..., None]
    variances = sd * sd * narrowing
    offsets = -sd * ratio
    offsets -= shares.mT @ offsets
    within = (shares.mT @ variances + noise) * np.eye(len(noise))
    covariance = within + offsets.mT @ (shares * offsets)

    by_covariance = 0.5 * np.linalg.inv(covariance)
    diagonal = by_covariance.diagonal(0, -2, -1)[..., None, :]
    pulls = offsets @ by_covariance
    by_share = (pulls * offsets + diagonal * variances).sum(axis=-1, keepdims=True)
    by_share -= shares.mT @ by_share
    by_z = by_share * ratio + 2 * pulls * sd * (1 - narrowing) + diagonal * sd * sd * by_narrowing
    by_sd = 2 * (diagonal * sd * narrowing - pulls * ratio) - by_z * z / sd
    return 0.5 * np.linalg.slogdet(covariance)[1], -shares.mT @ by_z / sd, shares.mT @ by_sd


def _orthants(points: Array) -> tuple[Array, Array]:
    """What the points (p, M) dominate, by inclusion and exclusion of all that lies below corners.

    Returns the corners (J, M) and their whole-number weights (J,).
    """
    weights: Counter[tuple[float, ...]] = Counter()
    for point in map(tuple, points.tolist()):
        for corner, weight in list(weights.items()):
            if weight:
                weights[tuple(map(min, corner, point))] -= weight
        weights[point] += 1
    table = np.array([(*corner, weight) for corner, weight in weights.items() if weight])
    return table[:, :-1], table[:, -1]


def _candidates(search: Search, centres: Array) -> Array:
    """Points that the search may choose: near the centres if there are any, or else anywhere."""
    domain = search.domain
    region = search.region
    rng = search.rng
    if search.pool is not None:
        return rng.permutation(search.pool)[:_MOST_OF_A_POOL]
    if len(centres):
        scales = np.ones(centres.shape[1]) if search.scales is None else search.scales
        near = initializers.nearby(rng.permutation(centres), domain, scales, _CANDIDATES, rng)
        return near if region is None else np.vstack([centres, region.feasible(near)])
    if region is None:
        return initializers.everywhere(domain, _CANDIDATES, rng)
    return region.sample(_CANDIDATES, rng)
