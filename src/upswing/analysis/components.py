"""The true mean of a setting, as against the luck of its trials: a model of variance components.

A level is the sum of three parts: a smooth function of the setting, a part that is the setting's
own (the nugget), and noise. Their shares of the variance are averaged over a grid, on which "it is
all noise" has its place. So a setting that was picked for its luck is drawn back towards the others
by as much as the data call for. The constant mean and the whole variance are integrated out.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from upswing.gp.kernel import correlations
from upswing.numerics import Array, linalg
from upswing.surrogate.metric_model import MetricModel
from upswing.surrogate.training_data import squared_distances

# The grid. Each table gives a value's weight in the prior.
_ROUGH_ODDS = {odds: 1.0 if odds > -6 else 0.05 for odds in range(-12, 9)}
"""The log odds of the share of the variance that is not smooth."""
_NOISE_ODDS = {-20: 0.005, -5: 0.005, -2: 0.015, 0: 0.08, 2: 0.3, 5: 0.6}
"""Those of the share of that which is noise. Until replicates tell, it is taken to be most."""
_GROWTHS = {0.0: 0.8, 1.5: 0.2}
"""How fast the log of the noise's variance grows as the level falls."""

_MOST_SETTINGS = 60
_POOLED_RUNS = 2.0
"""In a setting's own noise, that of all settings counts as much as so many replicates."""
_TAIL_FREEDOM = 5.0
_RUNS_PER_ERROR = 3.0
"""A stated standard error says as much of the noise as so many replicates."""
_DRAWS = 4096


class Settings(NamedTuple):
    """Trials, grouped by their J distinct points."""

    x: Array
    counts: Array
    means: Array
    """Of the levels."""
    squares: Array
    """The sum of squares about each mean."""
    freedoms: Array
    """The degrees of freedom of that sum."""

    @classmethod
    def of(cls, model: MetricModel) -> Self:
        observed = model.observed
        levels = model.levels(observed.values)
        x, groups, counts = np.unique(observed.x, axis=0, return_inverse=True, return_counts=True)
        groups = groups.ravel()
        means = np.bincount(groups, levels) / counts
        ends = [model.metric.modelled(observed.values + k * observed.errors) for k in (0.5, -0.5)]
        stated = _RUNS_PER_ERROR * (model.levels(ends[0]) - model.levels(ends[1])) ** 2
        squares = np.bincount(groups, (levels - means[groups]) ** 2 + stated)
        freedoms = counts - 1 + _RUNS_PER_ERROR * np.bincount(groups, stated > 0)
        return cls(x, counts.astype(float), means, squares.astype(float), freedoms)

    def nearest(self, points: Array) -> "Settings":
        """Only those nearest to the points (m, d), if there are many."""
        distances = squared_distances(self.x[:, None], points).min(axis=1)
        rows = np.argsort(distances)[:_MOST_SETTINGS]
        return Settings._make(column[rows] for column in self)

    def relative_noises(self, growths: Array) -> Array:
        """Each one's noise variance (c, J) under each of the growths (c, 1), up to a factor.

        Its own replicates have a say too.
        """
        expected = np.exp(growths * (self.means.mean() - self.means).clip(-2, 2))
        if not self.squares.any():
            return expected
        pooled = (self.squares / expected).sum(axis=1, keepdims=True) / self.freedoms.sum()
        return (_POOLED_RUNS * expected + self.squares / pooled) / (_POOLED_RUNS + self.freedoms)


@dataclass(frozen=True)
class TrueLevels:
    """Draws from the posterior of the noise-free levels at m points."""

    levels: Array
    """(draws, m)"""
    noises: Array
    """The standard deviation of the noise at each. (draws, m)"""

    @classmethod
    def at(cls, model: MetricModel, points: Array, is_exact: bool = False) -> Self:
        """At distinct points (m, d), tried or not. ``is_exact`` rules noise out."""
        settings = Settings.of(model).nearest(points)
        count = len(settings.x)
        tables: list[Mapping[Any, float]] = [
            _ROUGH_ODDS,
            {-20: 1.0} if is_exact else _NOISE_ODDS,
            _GROWTHS,
        ]
        cells = np.array(list(itertools.product(*(table.items() for table in tables))))
        rough_odds, noise_odds, growths = cells[:, :, 0].T
        rough = special.expit(rough_odds[:, None, None])
        noise = rough * special.expit(noise_odds[:, None, None])
        noises = noise[:, 0] * settings.relative_noises(growths[:, None])

        # The prior covariance of the true levels: first the settings', and then the points'.
        x = np.vstack([settings.x, points])
        is_same = squared_distances(x[:, None], x) == 0
        prior = (1 - rough) * correlations(model.process.kernel, x, x) + (rough - noise) * is_same
        covariance = prior[:, :count, :count].copy()
        linalg.diagonal(covariance)[:] += noises / settings.counts
        cross = prior[:, :count, count:]

        # Generalised least squares, with the constant mean as its one coefficient.
        data = np.column_stack([np.ones(count), settings.means])
        columns = np.concatenate([np.broadcast_to(data, (len(prior), count, 2)), cross], axis=2)
        products = columns.mT @ np.linalg.solve(covariance, columns)
        precision = products[:, 0, 0]
        constant = products[:, 0, 1] / precision
        within = (settings.squares / noises).sum(axis=1)
        squares = np.maximum(products[:, 1, 1] - constant**2 * precision + within, 1e-300)
        freedom = max(count - 1 + settings.freedoms.sum(), 1)
        logs = -0.5 * (
            np.linalg.slogdet(covariance)[1]
            + np.log(precision)
            + np.log(noises) @ settings.freedoms
            + freedom * np.log(squares)
        )
        unexplained = 1 - products[:, 0, 2:]
        means = products[:, 1, 2:] + constant[:, None] * unexplained
        of_constant = unexplained[:, :, None] * unexplained[:, None] / precision[:, None, None]
        spreads, axes = np.linalg.eigh(prior[:, count:, count:] - products[:, 2:, 2:] + of_constant)
        roots = axes * np.sqrt(spreads.clip(min=0))[:, None]

        rng = np.random.default_rng(0)
        logs += np.log(cells[:, :, 1]).sum(axis=1)
        drawn = rng.choice(len(logs), _DRAWS, p=special.softmax(logs))
        scales = np.sqrt(squares[drawn] / rng.chisquare(freedom, _DRAWS))[:, None]
        normals = rng.standard_normal((_DRAWS, 1, len(points)))
        is_tried = is_same[count:, :count]
        # A setting's own noise is less sure than that of all, so its tails are those of a t.
        own_freedoms = _TAIL_FREEDOM + is_tried @ settings.freedoms
        tails = np.sqrt(own_freedoms / rng.chisquare(own_freedoms, (_DRAWS, len(points))))
        levels = means[drawn] + scales * tails * np.vecdot(roots[drawn], normals)
        own_noises = np.where(is_tried.any(axis=1), noises @ is_tried.T, noise[:, 0])
        return cls(levels, scales * np.sqrt(own_noises[drawn]))
