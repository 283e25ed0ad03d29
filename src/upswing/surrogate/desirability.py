"""One scale for objectives in unlike units: their desirability (Derringer and Suich 1980)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from upswing import gp
from upswing.acquisition.utility import Utility
from upswing.history import History, Metric
from upswing.numerics import Array
from upswing.surrogate.metric_model import MetricModel

_FLOOR = 0.05
"""Below this, a desirability falls ever more slowly towards 0, so that poor results still rank."""


@dataclass(frozen=True)
class Desirability:
    """The weighted geometric mean of the objectives, each on a scale from 0 to 1.

    An objective is 1 at its target, or else at the best result so far. It is 0 at its own limit, or
    else at the worst result so far. So no gain in one makes up for a useless value of another.
    """

    worst: Array
    best: Array
    """The scores that count as 0 and as 1. (objectives,)"""
    weights: Array
    """They add up to 1."""

    @classmethod
    def of(cls, history: History) -> Self:
        objectives = history.problem.objectives
        scores = history.outcomes.scores()[history.outcomes.at_the_top()]
        ends = [_ends(metric, column) for metric, column in zip(objectives, scores.T, strict=True)]
        weights = np.array([metric.weight or 1.0 for metric in objectives])
        worst, best = np.transpose(ends)
        return cls(worst, best, weights / weights.sum())

    def log(self, scores: Array) -> Array:
        """Its log (...) at these scores (..., objectives)."""
        return np.sum([self._part(k, scores[..., k]) for k in range(len(self.weights))], axis=0)

    def utilities(self, models: Sequence[MetricModel]) -> list[Utility]:
        """Each objective's part of the log, as a function of the levels of its model."""

        def utility(k: int, levels: Array) -> Array:
            return self._part(k, models[k].metric.score(models[k].values(levels)))

        return [partial(utility, k) for k in range(len(models))]

    def _part(self, k: int, scores: Array) -> Array:
        shares = (scores - self.worst[k]) / (self.best[k] - self.worst[k])
        logs = np.log(np.maximum(shares, _FLOOR)) - np.log1p(np.maximum(1 - shares / _FLOOR, 0))
        return self.weights[k] * logs


def _ends(metric: Metric, scores: Array) -> tuple[float, float]:
    """The scores that count as 0 and as 1. A wild result, such as a penalty, sets neither."""
    scores, is_hopeless = gp.tamed(scores[np.isfinite(scores)])
    scores = scores[~is_hopeless] if len(scores) else np.zeros(1)
    best = 0.0 if metric.target is not None else scores.max()
    if metric.target is None:
        limit = metric.score(metric.min if metric.maximises else metric.max)
    else:
        limit = min(metric.score(metric.min), metric.score(metric.max))
    worst = limit if -np.inf < limit < best else scores.min()
    return worst if worst < best else best - max(abs(best), 1.0), best
