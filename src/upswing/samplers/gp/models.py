"""Models of a stage's results, refitted on a schedule and remembered through the log."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from upswing import gp
from upswing.acquisition import LogPI, Pointwise
from upswing.gp.priors import ANY_NOISE, NO_NOISE
from upswing.numerics import Array
from upswing.samplers.gp.results import Results
from upswing.samplers.stage import Stage

_GROWTH = 0.08
_LONGEST_WAIT = 16
"""Hyperparameters are refitted once the data have grown by a share, or by this many trials."""
_FRESH_LOOK = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one."""
_LABEL_NOISE = (0.03, 1.0)
"""No smooth function steps from failure to success, and one that tried would ring."""
_SAAS_MEMBERS = 4


@dataclass(frozen=True)
class Belief:
    """A model of each objective, and of each constraint's slack."""

    objectives: list[gp.Surrogate]
    constraints: dict[str, gp.Surrogate]


class Modeller:
    """Builds a stage's models. Every refit leaves a memo, for the plan to log."""

    def __init__(self, stage: Stage, remembered: Mapping[str, Any]) -> None:
        self.memos: dict[str, Any] = {}
        self._remembered = remembered
        self._names = list(stage.space)
        self._categorical = stage.domain.categorical
        # Trials from a wider range lie outside the unit interval. The priors go by the whole span.
        span = stage.x.max(axis=0, initial=1) - stage.x.min(axis=0, initial=0)
        self._span = np.where(self._categorical, 1.0, span)

    def beliefs(
        self, results: Results, exact: bool = False, saas: bool = False, afresh: bool = False
    ) -> list[Belief]:
        """One belief, or a SAAS ensemble. ``afresh`` is for objectives that change each time."""
        members: Sequence[int | None] = range(_SAAS_MEMBERS) if saas else [None]
        return [self._belief(results, NO_NOISE if exact else ANY_NOISE, k, afresh) for k in members]

    def _belief(
        self, results: Results, noise: tuple[float, float], saas_member: int | None, afresh: bool
    ) -> Belief:
        objectives = [
            self._model(("objective", k), results.x, y, None, noise, saas_member, afresh)
            for k, y in enumerate(results.scores.T)
        ]
        constraints = {}
        for key, slack in results.slacks.items():
            x, y = results.x[~np.isnan(slack)], slack[~np.isnan(slack)]
            constraints[key] = self._model(
                ("constraint", key), x, y, _threshold(y), noise, saas_member
            )
        return Belief(objectives, constraints)

    def success(self, results: Results) -> Pointwise | None:
        """The log chance that a point succeeds nearly as often as the safer good points do.

        Measured against those, crashes that strike at random leave the chance at 1 everywhere.
        """
        if not len(results.bad):
            return None
        x = np.vstack([results.x, results.bad])
        good = np.arange(len(x)) < len(results.x)
        model = self._model(("success",), x, good.astype(float), None, _LABEL_NOISE).process
        safe = np.quantile(model.fitted()[good], 0.75)
        return Pointwise(model, LogPI(safe - 0.25 * np.ptp(model.targets)))

    def _model(
        self,
        role: tuple[object, ...],
        x: Array,
        y: Array,
        threshold: float | None,
        noise: tuple[float, float],
        saas_member: int | None = None,
        afresh: bool = False,
    ) -> gp.Surrogate:
        key = json.dumps([*role, saas_member, noise, self._names])
        memo = self._remembered.get(key)
        data = gp.Data(x / self._span, y, self._categorical, threshold)
        if memo is None or afresh or _is_stale(memo["count"], len(y)):
            prior = gp.Prior.default(x, self._categorical, noise)
            if saas_member is not None:
                prior = gp.SparsePrior.ensemble(prior, _SAAS_MEMBERS)[saas_member]
            starts = [] if memo is None else [gp.Hyperparameters(np.array(memo["logs"]))]
            if memo is not None and _era(memo["count"]) != _era(len(y)):
                starts.append(prior.noisy_guess)
            logs = gp.fit(data, prior, starts).logs
            memo = self.memos[key] = {"count": len(y), "logs": logs.tolist()}
        if (self._span != 1).any():
            data = gp.Data(x, y, self._categorical, threshold)
        stretch = np.concatenate([np.log(self._span), np.zeros(3)])
        return data.surrogate(gp.Hyperparameters(memo["logs"] + stretch))


def _threshold(slack: Array) -> float:
    """Zero, unless zero is how the user says "fine". Then a model of it would be torn."""
    if slack.max() != 0:
        return 0.0
    return float(slack[slack < 0].max()) / 2 if slack.any() else -1.0


def _era(count: int) -> int:
    return int(math.log(count, _FRESH_LOOK))


def _is_stale(then: int, now: int) -> bool:
    return abs(now - then) >= min(max(1, int(_GROWTH * then)), _LONGEST_WAIT)
