"""Parzen estimators on arrays, and the step of TPE that compares two (Bergstra et al. 2011).

A set of k points is a mixture of k components and a prior one. Each is a product over coordinates
of normals truncated to the unit interval and, for choices, of distributions that favour one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from upswing.numerics import Array, Indices
from upswing.numerics.jit import compiled, helper

_SQRT_HALF = math.sqrt(0.5)


class Axes(NamedTuple):
    """What is known of each of d coordinates beforehand. Each field is (d,)."""

    choices: Array
    """How many choices there are, whose coordinates are their indices. Zero for a number."""
    prior_means: Array
    prior_widths: Array


class Smoothing(NamedTuple):
    """How far an estimator spreads beyond its points."""

    prior_weight: float = 1.0
    magic_clip: bool = True
    """Keep every width above ``1 / min(100, k + 2)``."""
    endpoints: bool = False
    """Count the bounds as neighbours of the outermost points."""


class Mixture:
    """A Parzen estimator, from k points as columns (d, k) and their weights (k,)."""

    def __init__(self, columns: Array, weights: Array, axes: Axes, smoothing: Smoothing) -> None:
        dimensions, count = columns.shape
        self._choices = axes.choices
        self._doubt = smoothing.prior_weight / (count + 1)
        """The weight that a component gives to every choice, beside 1 more for its own."""
        self._weights = np.concatenate([weights, [smoothing.prior_weight]])
        self._weights /= np.add.reduce(self._weights)
        self._shapes = np.empty((3, dimensions, count + 1))
        """The mean, the width and the mass of each component. The prior one is last."""
        least = 1 / min(100, count + 2) if smoothing.magic_clip else 1e-12
        _shape(columns, columns.argsort(axis=1), *axes, least, smoothing.endpoints, self._shapes)

    def sample(self, count: int, rng: np.random.Generator, jointly: bool) -> Array:
        """Points as columns (d, count). Unless ``jointly``, each coordinate is drawn by itself."""
        edges = self._weights.cumsum()[:-1]
        dimensions = len(self._choices)
        if jointly:
            means, widths, masses = self._shapes.take(edges.searchsorted(rng.random(count)), axis=2)
        else:
            parts = edges.searchsorted(rng.random((dimensions, count)))
            means, widths, masses = self._shapes[:, np.arange(dimensions)[:, None], parts]
        shares = rng.random(means.shape)
        points = means + widths * ndtri(ndtr(-means / widths) + shares * masses)
        np.minimum(np.maximum(points, 0, out=points), 1, out=points)
        if np.count_nonzero(self._choices):
            choices = self._choices[:, None]
            keeps = (means >= 0) & (rng.random(means.shape) < 1 / (1 + choices * self._doubt))
            picks = np.where(keeps, means, np.floor(shares * choices))
            points = np.where(choices > 0, picks, points)
        return points

    def log_density(self, low: Array, high: Array, rows: slice) -> Array:
        """The log density (m,), in these coordinates, over cells given by their edges (d, m).

        Edges that coincide are a point. A constant factor is left out.
        """
        terms = np.zeros((low.shape[1], len(self._weights)))
        tops = np.empty(len(terms))
        work = np.empty((2, len(self._weights)))
        _log_terms(
            low,
            high,
            rows.start,
            rows.stop,
            self._shapes,
            self._choices,
            self._doubt,
            work,
            terms,
            tops,
        )
        # Each row has had its top taken off, and NumPy's exponential is the quick one.
        return tops + np.log(np.exp(terms, out=terms) @ self._weights + 1e-300)


@helper
def _tail(z: float) -> float:
    """The chance that a standard normal lies above z."""
    return 0.5 * math.erfc(z * _SQRT_HALF) if z < 7.0 else 0.0


@compiled
def _shape(
    columns: Array,
    order: Indices,
    choices: Array,
    prior_means: Array,
    prior_widths: Array,
    least: float,
    endpoints: bool,
    shapes: Array,
) -> None:
    """Each width is the larger gap to a neighbour. A mass is what lies inside the unit interval."""
    count = columns.shape[1]
    edge = 1.0 if endpoints or count == 1 else 0.0
    for k in range(len(choices)):
        column = columns[k]
        means = shapes[0, k]
        widths = shapes[1, k]
        means[count] = -1.0 if choices[k] else prior_means[k]
        widths[count] = prior_widths[k]
        for rank, j in enumerate(order[k]):
            own = column[j]
            # A point from a wider range counts as on its edge.
            means[j] = own if choices[k] else min(max(own, 0.0), 1.0)
            below = own - column[order[k, rank - 1]] if rank else edge * own
            above = column[order[k, rank + 1]] - own if rank + 1 < count else edge * (1 - own)
            widths[j] = min(max(below, above, least), prior_widths[k])
        for j, mean in enumerate(means):
            inside = 1 - _tail(mean / widths[j]) - _tail((1 - mean) / widths[j])
            shapes[2, k, j] = 1.0 if choices[k] else inside


@compiled
def _log_terms(
    low: Array,
    high: Array,
    first: int,
    stop: int,
    shapes: Array,
    choices: Array,
    doubt: float,
    work: Array,
    terms: Array,
    tops: Array,
) -> None:
    """Each component's log density over each cell (m, k + 1), less the cell's largest (m,)."""
    points, parts = terms.shape
    means = shapes[0]
    widths = shapes[1]
    masses = shapes[2]
    scale = work[0]
    sharpness = work[1]
    for j in range(parts):
        scale[j] = 1.0
    for k in range(first, stop):
        if choices[k]:
            own = math.log((1 + doubt) / (1 + choices[k] * doubt))
            other = math.log(doubt / (1 + choices[k] * doubt))
            even = -math.log(choices[k])
            for i in range(points):
                for j in range(parts):
                    mean = means[k, j]
                    terms[i, j] += even if mean < 0 else own if mean == low[k, i] else other
            continue
        for j in range(parts):
            sharpness[j] = 1 / widths[k, j]
            scale[j] *= sharpness[j] / masses[k, j]
        for i in range(points):
            middle = (low[k, i] + high[k, i]) / 2
            half = (high[k, i] - low[k, i]) / 2
            if half < 1e-4:
                for j in range(parts):
                    z = (middle - means[k, j]) * sharpness[j]
                    terms[i, j] -= 0.5 * z * z
                continue
            for j in range(parts):
                z = abs(middle - means[k, j]) * sharpness[j]
                reach = half * sharpness[j]
                mass = _tail(z - reach) - _tail(z + reach)
                terms[i, j] += math.log(mass / reach) if mass > 0 else -0.5 * (z - reach) ** 2
        # Taking logs only now and then saves most of them, and the product cannot overflow.
        if k % 16 == 15:
            _absorb(scale, terms)
    _absorb(scale, terms)
    for i in range(points):
        top = -np.inf
        for j in range(parts):
            top = terms[i, j] if terms[i, j] > top else top
        for j in range(parts):  # Underflow is slow.
            terms[i, j] = terms[i, j] - top if terms[i, j] > top - 300 else -300.0
        tops[i] = top


@helper
def _absorb(scale: Array, terms: Array) -> None:
    """Add the log of each component's scale to its terms, and set the scale back to 1."""
    for j in range(len(scale)):
        scale[j] = math.log(scale[j])
    for i in range(len(terms)):
        for j in range(len(scale)):
            terms[i, j] += scale[j]
    for j in range(len(scale)):
        scale[j] = 1.0
