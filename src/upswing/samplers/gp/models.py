"""Models of a stage's results, refitted on a schedule and remembered through the log."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from upswing import gp
from upswing.acquisition import Acquisition, LogBelief, LogPI, Pointwise, total
from upswing.distributions.normal import REACH, confidence
from upswing.gp.priors import ANY_NOISE, LENGTHSCALES, NO_NOISE, OFFSET
from upswing.numerics import Array
from upswing.samplers.gp.results import Results
from upswing.samplers.stage import Stage

_LONGEST_WAIT = 16
_FRESH_LOOK = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one."""
_LABEL_NOISE = (0.03, 1.0)
"""No smooth function steps from failure to success, and one that tried would ring."""
_AVERSION = 6.0
"""The power of the chance of success. At 1, a long shot at a large gain is always worth a try."""
_STRAIGHT = (math.log(100), 0.5)
"""A prior on the warp's offset that only a really heavy tail overcomes."""
_SAAS_MEMBERS = 4


@dataclass(frozen=True)
class Belief:
    """A model of each objective, and of each constraint's slack."""

    objectives: list[gp.Surrogate]
    constraints: dict[str, gp.Surrogate]


class _Terms(NamedTuple):
    """What decides a model's prior."""

    noise: tuple[float, float]
    saas_member: int | None = None
    smooth: bool = False
    straight: bool = False


class Modeller:
    """Builds a stage's models. Every refit leaves a memo, for the plan to log."""

    def __init__(self, stage: Stage, results: Results, remembered: Mapping[str, Any]) -> None:
        self.memos: dict[str, Any] = {}
        self._results = results
        self._remembered = remembered
        self._names, self._dimensions = list(stage.space), stage.dimensions
        self._categorical, self._believed = stage.domain.categorical, stage.believed
        # The priors go by the span of the data, which exceeds 1 if a range has been narrowed.
        if results.local:
            span = np.maximum(np.ptp(results.x, axis=0), 1e-6)
        else:
            span = stage.x.max(axis=0, initial=1) - stage.x.min(axis=0, initial=0)
        self._span = np.where(self._categorical, 1.0, span)

    def beliefs(
        self, exact: bool = False, saas: bool = False, afresh: bool = False
    ) -> list[Belief]:
        """One belief, or a SAAS ensemble. ``afresh`` is for objectives that change each time."""
        members: Sequence[int | None] = range(_SAAS_MEMBERS) if saas else [None]
        return [self._belief(_Terms(NO_NOISE if exact else ANY_NOISE, k), afresh) for k in members]

    def for_averages(self) -> gp.Surrogate:
        """A model of the only objective that is as true far from the best trials as near them."""
        return self._belief(_Terms(ANY_NOISE, straight=True), afresh=False).objectives[0]

    def promise(self) -> Acquisition | None:
        """The log weight of a point apart from its gain: its risk, and the user's prior belief."""
        parts: list[Acquisition] = []
        if success := self.success():
            parts.append(total([success], [_AVERSION]))
        if self._believed:
            precisions, count = (
                np.zeros(len(self._names)),
                len(self._results.x) + self._results.omitted,
            )
            precisions[self._believed] = (2 * REACH) ** 2 * confidence(count)
            parts.append(LogBelief(precisions))
        return total(parts) if len(parts) > 1 else next(iter(parts), None)

    def success(self) -> Pointwise | None:
        """The log chance that a point succeeds nearly as often as the safer good points do.

        Measured against those, crashes that strike at random leave the chance at 1 everywhere.
        """
        if not len(self._results.bad):
            return None
        x = np.vstack([self._results.x, self._results.bad])
        good = np.arange(len(x)) < len(self._results.x)
        data = gp.Data(x, good.astype(float), self._categorical)
        model = self._model("success", data, _Terms(_LABEL_NOISE, smooth=True)).process
        safe = np.quantile(model.fitted()[good], 0.75)
        return Pointwise(model, LogPI(safe - 0.25 * np.ptp(model.targets)))

    def _belief(self, terms: _Terms, afresh: bool) -> Belief:
        results, categorical = self._results, self._categorical
        objectives = [
            self._model(f"objective {k}", gp.Data(*results.observed(k), categorical), terms, afresh)
            for k in range(results.scores.shape[1])
        ]
        constraints = {}
        for key in results.slacks:
            x, slack = results.observed(key)
            data = gp.Data(x, slack, categorical, _threshold(slack))
            constraints[key] = self._model(f"constraint {key}", data, terms)
        return Belief(objectives, constraints)

    def _model(self, role: str, data: gp.Data, terms: _Terms, afresh: bool = False) -> gp.Surrogate:
        key = json.dumps([role, terms, self._results.local, self._names])
        count = len(data.y) + self._results.omitted
        memo = self._remembered.get(key)
        if memo is None or afresh or _is_stale(memo["count"], count):
            prior = gp.Prior.default(
                data.x, self._categorical, terms.noise, self._dimensions, terms.smooth
            )
            if terms.straight:
                prior.centre[OFFSET], prior.width[OFFSET] = _STRAIGHT
            if terms.saas_member is not None:
                prior = gp.SparsePrior.ensemble(prior, _SAAS_MEMBERS)[terms.saas_member]
            starts = [] if memo is None else [gp.Hyperparameters(np.array(memo["logs"]))]
            if memo is not None and _era(memo["count"]) != _era(count):
                starts.append(prior.noisy_guess)
            shrunk = gp.Data(data.x / self._span, data.y, self._categorical, data.warp.origin)
            logs = gp.fit(shrunk, prior, starts).logs
            memo = self.memos[key] = {"count": count, "logs": logs.tolist()}
        logs = np.array(memo["logs"])
        logs[LENGTHSCALES] += np.log(self._span)
        return data.surrogate(gp.Hyperparameters(logs))


def _threshold(slack: Array) -> float:
    """Zero, unless zero is how the user says "fine". Then a model of it would be torn."""
    if slack.max() != 0:
        return 0.0
    return float(slack[slack < 0].max()) / 2 if slack.any() else -1.0


def _era(count: int) -> int:
    return int(math.log(count, _FRESH_LOOK))


def _is_stale(then: int, now: int) -> bool:
    """One trial can move the hyperparameters much while there are few, and later hardly."""
    return abs(now - then) >= min(max(1, then**2 // 500), _LONGEST_WAIT)
