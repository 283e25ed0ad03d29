"""The GP of one metric, with the ways between its units and the metric's own."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upswing import acquisition as acq
from upswing import gp
from upswing.acquisition.fantasies import folded
from upswing.gp.model import over_draws
from upswing.history import Metric, ranking
from upswing.numerics import Array
from upswing.surrogate.fitting import ModelFitter, Recipe
from upswing.surrogate.training_data import Observed


@dataclass(frozen=True)
class MetricModel:
    """A GP of one metric's *levels*: its values, turned so that up is good, and then warped."""

    metric: Metric
    observed: Observed
    process: gp.GaussianProcess
    warp: gp.Warp

    @classmethod
    def fit(cls, fitter: ModelFitter, recipe: Recipe, metric: Metric, observed: Observed) -> Self:
        """The warp stretches what lies near the best value, or else near the target or limits."""
        sign = _sign(metric)
        centre = metric.target
        if metric.goal is None and metric.limits:
            edges = [_edge(limit.at, limit.sign, observed.values) for limit in metric.limits]
            scaled = metric.scaled(np.array(edges))
            if np.isfinite(scaled).any():
                centre = metric.unscaled(float(scaled[np.isfinite(scaled)].mean()))
        observed = observed._replace(values=metric.modelled(observed.values))
        errors = observed.errors / observed.values if metric.log else observed.errors
        turned = Observed(
            observed.x, _turned(metric, observed.values), errors, sign * observed.bounds
        )
        threshold = None if centre is None else float(_turned(metric, centre))
        model = fitter.surrogate(recipe, turned, threshold)
        return cls(metric, observed, model.process, model.warp)

    def levels(self, values: Array | float) -> Array:
        """Values in the units of the process."""
        return self.warp(_turned(self.metric, values))

    def score_levels(self, scores: Array) -> Array:
        """An objective's scores in the units of the process. A target's is taken to lie below."""
        return folded(self.levels(self.metric.value(scores)), self.target)

    @cached_property
    def target(self) -> float | None:
        """The level of the metric's target, if it has one."""
        return None if self.metric.target is None else float(self.levels(self.metric.target))

    def merits(self, x: Array) -> Array:
        """An objective's expected scores (m,) at the points x (m, d), in the process's units."""
        return folded(self.process.mean(x), self.target)

    def fitted_merits(self) -> Array:
        """The `merits` of the observed points. (n,)"""
        return folded(over_draws(self.process.fitted()), self.target)

    def gain(self, rule: type[acq.LogEI | acq.LogPI], best: float | Array) -> acq.Rule:
        """A rule for an objective's gain over the ``best`` of its `merits`."""
        return rule(best) if self.target is None else acq.NearTarget(rule, self.target, best)

    def gate(self, low: float, high: float) -> acq.Gate:
        """The constraint that the metric lies between two values, and can be shown to.

        An instrument's ceiling below ``high`` takes its place, since a bound there proves nothing.
        """
        low = -_provable(-low, -self.observed.values, -self.observed.bounds)
        high = _provable(high, self.observed.values, self.observed.bounds)
        return acq.Gate(self.process, *np.sort(self.levels(self.edges(low, high))).tolist())

    def edges(self, low: float, high: float) -> Array:
        """Where the feasible values end, given these limits. (2,)"""
        values = self.observed.values
        return np.array([_edge(low, -1, values), _edge(high, 1, values)])

    def straight_levels(self, values: Array | float) -> Array:
        """Like `levels`, but along straight lines beyond the observed values."""
        ends, slope = self._tails
        turned = _turned(self.metric, values)
        inside = turned.clip(*self.warp.inverse(ends))
        return self.warp(inside) + (turned - inside) / slope

    def values(self, levels: Array) -> Array:
        """The inverse of `straight_levels`."""
        ends, slope = self._tails
        inside = levels.clip(*ends)
        with np.errstate(over="ignore"):
            turned = self.warp.inverse(inside) + slope * (levels - inside)
        return self.metric.unscaled(_sign(self.metric) * turned)

    @property
    def own_size(self) -> float:
        """How many levels a result is off by, if it is off by its own size."""
        size = 1.0 if self.metric.log else float(np.abs(self.observed.values).max())
        return size / self._tails[1]

    @cached_property
    def _tails(self) -> tuple[Array, float]:
        """The two levels at which the warp gives way to straight lines, and their slope.

        That is as far from its origin as any value has been. The data show nothing of the curve
        beyond, where it would grow exponentially. The lines have its mean slope.
        """
        origin = self.warp(np.array(self.warp.origin))
        reach = np.abs(self.levels(self.observed.values) - origin).max()
        ends = origin + np.array([-reach, reach])
        return ends, float(
            np.ptp(self.warp.inverse(ends)) / (2 * reach)
        ) if reach else self.warp.unit


def log_chances_to_lead(models: list[MetricModel], x: Array, rivals: Array) -> Array:
    """For each point (m, d), the log chance that it beats the hardest of some rival points.

    There is a model for each objective, and to beat a rival in any one of them is enough.
    """
    logs = np.zeros(len(x))
    if not len(rivals):
        return logs
    merits = np.column_stack([model.merits(rivals) for model in models])
    for leader in merits[ranking.pareto_set(merits, np.ones(len(merits), bool))]:
        gains = [
            acq.Pointwise(model.process, model.gain(acq.LogPI, level)).value(x)
            for model, level in zip(models, leader, strict=True)
        ]
        logs = np.minimum(logs, np.max(gains, axis=0))
    return logs


def _turned(metric: Metric, values: Array | float) -> Array:
    """Values on the metric's scale, where up is good."""
    return _sign(metric) * metric.scaled(np.asarray(values))


def _sign(metric: Metric) -> int:
    """-1 if smaller values are better or, with no goal, safer."""
    if metric.goal is None:
        return -1 if metric.max < math.inf else 1
    return 1 if metric.maximises or metric.target is not None else -1


def _provable(high: float, values: Array, bounds: Array) -> float:
    """An upper limit, or else the bound that no exact value exceeds, if that is lower."""
    is_ceiling = (bounds > 0) & (values >= values.max(where=bounds == 0, initial=-np.inf))
    return float(values.min(where=is_ceiling, initial=high)) if high < math.inf else high


def _edge(limit: float, sign: int, values: Array) -> float:
    """Where a GP's values pass an upper limit or, with a sign of -1, a lower one.

    That is at the limit, unless it is the very value of all trials that meet it, as for a flag of 0
    or 1. The GP would then give each an even chance, so it is half way to the nearest miss.
    """
    misses = sign * (values - limit)
    if misses.min() != 0:
        return limit
    return limit + sign * (float(misses[misses > 0].min()) / 2 if misses.any() else 1.0)
