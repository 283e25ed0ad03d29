"""How the default sampler answers one request."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from upswing import gp
from upswing.acquisition import (
    EI,
    PI,
    UCB,
    Acquisition,
    Cautious,
    LogEI,
    LogPI,
    Pointwise,
    Rule,
    candidates,
    maximize,
)
from upswing.history import History, Setting, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp.models import Modeller
from upswing.samplers.gp.stage import Stage
from upswing.samplers.qmc import quasi_random

if TYPE_CHECKING:
    from upswing.samplers.gp.sampler import GPSampler

_logger = get_logger(__name__)

_IMPROVEMENT_RULES: dict[str, Callable[[float], Rule]] = {
    "logei": LogEI,
    "ei": EI,
    "logpi": LogPI,
    "pi": PI,
}
_CENTRES = 5
"""The search looks closely around this many of the best trials."""


class Policy:
    """Fill the space until there is something to model. Then maximise the acquisition."""

    def __init__(self, sampler: "GPSampler", history: History, request: Request) -> None:
        self._sampler = sampler
        self._history = history
        self._request = request
        self._stage = Stage(history, request)
        self._rng = sampler.rng(history, request)
        self._memos: dict[str, Any] = {}

    def plan(self) -> Plan:
        y = gp.tame(self._history.scores[self._stage.numbers])
        if not self._can_model(y):
            return Plan(self._fill_space(), self._memos)
        try:
            with one_blas_thread():
                point = self._maximize(y)
        except np.linalg.LinAlgError as error:
            _logger.warning("Trial %d falls back to a Sobol point. %s", self._request.number, error)
            return Plan(self._fill_space(), self._memos, {"fallback": str(error)})
        self._notice_repeat(point)
        return Plan(self._stage.decode(point), self._memos)

    def _can_model(self, y: Array) -> bool:
        """Whether the start-up is over, for the study and for this branch, and values differ."""
        startup = self._sampler.n_startup_trials
        in_study = np.count_nonzero(self._history.in_state(TrialState.COMPLETE))
        in_stage = np.count_nonzero(self._stage.in_state(TrialState.COMPLETE))
        values = y[~np.isnan(y)]
        return bool(
            in_study >= startup
            and in_stage >= min(startup, len(self._stage.free) + 2)
            and np.any(values != values[:1])
        )

    def _fill_space(self) -> dict[str, Setting]:
        """The trial's Sobol point or, if that has been tried, a random one that has not."""
        stage, seed = self._stage, self._sampler.seed_for(self._history)
        settings = quasi_random(self._history, stage.free, "sobol", seed, self._request.number)
        if not stage.tried.holds(stage.encode(settings)[None])[0]:
            return settings
        if candidates.is_small(stage.domain, stage.tried):
            points = self._rng.permutation(stage.domain.every_point())
        else:
            points = candidates.everywhere(stage.domain, 256, self._rng)
        point = points[np.argmin(stage.tried.holds(points))]
        self._notice_repeat(point)
        return stage.decode(point)

    def _maximize(self, y: Array) -> Array:
        stage, modeller = self._stage, Modeller(self._history, self._stage)
        model = modeller.objective(y, noisy=not self._sampler.deterministic_objective)
        best_first = model.columns.T[np.argsort(-model.fitted())[:_CENTRES]]
        good, running = ~np.isnan(y), stage.in_state(TrialState.RUNNING)
        bad = ~good & ~running & ~self._history.interrupted[stage.numbers]
        if running.any():
            model = model.believing(stage.x[running])
        rule = self._rule(model)
        if bad.any():
            # Nothing is known of the value there, but there is nothing to learn by going back.
            model = model.believing(stage.x[bad])
        acquisition: Acquisition = Pointwise(model, rule)
        if bad.any():
            acquisition = Cautious(acquisition, modeller.success(good, bad))
        self._memos |= modeller.memos
        return maximize(
            acquisition,
            stage.domain,
            self._rng,
            around=best_first,
            scales=model.kernel.lengthscales,
            tried=stage.tried,
        )

    def _rule(self, model: gp.GaussianProcess) -> Rule:
        sampler = self._sampler
        if sampler.acquisition == "ucb":
            return UCB(sampler.kappa, floor=model.targets.min())
        return _IMPROVEMENT_RULES[sampler.acquisition](model.targets.max() + sampler.xi)

    def _notice_repeat(self, point: Array) -> None:
        """Say, once in a study, that the space is exhausted."""
        if self._request.pinned or "exhausted" in self._history.memos:
            return
        if self._stage.tried.holds(point[None])[0]:
            _logger.warning("Every setting has been tried, so trials now repeat earlier ones.")
            self._memos["exhausted"] = True
