"""Models of a stage's trials, refitted on a schedule and remembered through the log."""

import json
import math
from typing import Any

import numpy as np

from upswing import gp
from upswing.acquisition import LogPI, Pointwise
from upswing.gp.fit import ANY_NOISE, NO_NOISE
from upswing.history import History
from upswing.numerics import Array, Mask
from upswing.samplers.gp.stage import Stage

_GROWTH = 0.08
_LONGEST_WAIT = 16
"""Hyperparameters are refitted once the data have grown by a share, or by this many trials."""
_FRESH_LOOK = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one."""
_LABEL_NOISE = (0.03, 1.0)
"""No smooth function steps from failure to success, and one that tried would ring."""


class Modeller:
    """Builds a stage's models. Every refit leaves a memo, for the plan to log."""

    def __init__(self, history: History, stage: Stage) -> None:
        self.memos: dict[str, Any] = {}
        self._history = history
        self._stage = stage
        self._categorical = stage.domain.categorical
        # Trials from a wider range lie outside the unit interval. The priors go by the whole span.
        span = np.maximum(stage.x.max(axis=0), 1) - np.minimum(stage.x.min(axis=0), 0)
        self._span = np.where(self._categorical, 1.0, span)

    def objective(self, y: Array, noisy: bool) -> gp.GaussianProcess:
        """The model of the values y at the stage's points, leaving out those that are NaN."""
        rows = ~np.isnan(y)
        return self._model("objective", rows, y[rows], ANY_NOISE if noisy else NO_NOISE)

    def success(self, good: Mask, bad: Mask) -> Pointwise:
        """The log chance that a point succeeds nearly as often as the safer good points do.

        Measured against those, crashes that strike at random leave the chance at 1 everywhere.
        """
        rows = good | bad
        model = self._model("success", rows, good[rows].astype(float), _LABEL_NOISE)
        safe = np.quantile(model.fitted()[good[rows]], 0.75)
        return Pointwise(model, LogPI(safe - 0.25 * np.ptp(model.targets)))

    def _model(
        self, role: str, rows: Mask, y: Array, noise: tuple[float, float]
    ) -> gp.GaussianProcess:
        x = self._stage.x[rows]
        key = json.dumps([role, *self._stage.space])
        memo = self._history.memos.get(key)
        if memo is None or _is_stale(memo["count"], len(y)):
            prior = gp.Prior.default(x, self._categorical, noise)
            starts = [] if memo is None else [gp.Hyperparameters(np.array(memo["logs"]))]
            if memo is not None and _era(memo["count"]) != _era(len(y)):
                starts.append(prior.noisy_guess)
            fitted = gp.fit(x / self._span, y, self._categorical, prior, starts)
            memo = self.memos[key] = {"count": len(y), "logs": fitted.logs.tolist()}
        stretch = np.concatenate([np.log(self._span), np.zeros(3)])
        return gp.Hyperparameters(memo["logs"] + stretch).posterior(x, y, self._categorical)


def _era(count: int) -> int:
    return int(math.log(count, _FRESH_LOOK))


def _is_stale(then: int, now: int) -> bool:
    return abs(now - then) >= min(max(1, int(_GROWTH * then)), _LONGEST_WAIT)
