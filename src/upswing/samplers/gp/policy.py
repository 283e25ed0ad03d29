"""How the default sampler answers a request, or a batch of them."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.acquisition.region import Impossible
from upswing.history import History, Setting, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers import design
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp import local
from upswing.samplers.gp.models import Belief, Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.gp.sampler import IMPROVEMENTS, GPSampler
from upswing.samplers.gp.trust import TrustRegion
from upswing.samplers.gp.worth import Worth
from upswing.samplers.limits import KnownLimits
from upswing.samplers.stage import Stage

_logger = get_logger(__name__)

_CENTRES = 5
"""The search looks closely around this many of the best trials, and around any Pareto front."""
_LARGEST_FRONT = {2: math.inf, 3: 250, 4: 100}
"""By the number of objectives. Beyond these, the boxes are too many, and objectives are mixed."""
ALONG_A_FRONT = acq.Effort(starts=10)
"""Hypervolume improvement has a peak in every gap of the Pareto front."""


class Policy:
    """Fill the space until there is something to model.

    Then maximise the acquisition, by turns everywhere and near the best trial.
    """

    def __init__(self, sampler: GPSampler, history: History, requests: Sequence[Request]) -> None:
        self._sampler, self._history, self._request = sampler, history, requests[0]
        self._numbers = [request.number for request in requests]
        self._stage = stage = Stage.of(history, self._request)
        # Candidates have been checked already.
        known = () if self._request.candidates else history.known_constraints
        self._limits = KnownLimits.of(known, stage, self._request.companions)
        self._rng = sampler.rng(history, self._request)
        pool = stage.encode_all(self._request.candidates) if self._request.candidates else None
        self._search = acq.Search(stage.domain, self._rng, tried=stage.tried, pool=pool)
        self._memos: dict[str, Any] = {}

    def plans(self) -> list[Plan]:
        notes = {}
        with one_blas_thread:
            try:
                points = self._choose()
            except np.linalg.LinAlgError as error:
                _logger.warning("Trial %d falls back to a Sobol point. %s", self._numbers[0], error)
                points, notes = self._fill(), {"fallback": str(error)}
        self._notice_repeats(points)
        first, *rest = map(self._decode, points)
        return [Plan(first, self._memos, notes), *(Plan(each, {}, notes) for each in rest)]

    def _decode(self, point: Array) -> dict[str, Setting]:
        """A candidate keeps its own values, to the last digit."""
        if (pool := self._search.pool) is None:
            return self._stage.decode(point)
        chosen = self._request.candidates[int(np.argmax((pool == point).all(axis=1)))]
        return {name: Setting(chosen[name], d) for name, d in self._stage.free.items()}

    def _choose(self) -> Array:
        is_free = self._search.pool is None
        if self._sampler.trust_region and is_free:
            return self._in_trust_region()
        if (results := self._results()) is None:
            return self._fill()
        alone = len(self._numbers) == len(self._history.directions) == 1
        if alone and is_free and self._numbers[0] % 2:
            near = results.nearest(local.rows(len(self._stage.space)))
            search, worth = self._modelled(results, near)
            if worth.noise < local.MOST_NOISE:
                points = self._if_new(local.narrowed(search, near.x), worth)
                if points is not None:
                    return points
        return self._batch(*self._modelled(results))

    def _in_trust_region(self) -> Array:
        key = json.dumps(["trust region", list(self._stage.space)])
        trust = TrustRegion(**self._history.memos.get(key, {}))
        if (results := self._results(trust.since)) is None:
            return self._fill()
        trust = trust.after(results, len(self._stage.free), self._numbers[0])
        self._memos[key] = asdict(trust)
        if not trust.seen:
            return self._fill()
        search, worth = self._modelled(results)
        points = self._if_new(trust.narrowed(search), worth)
        return self._batch(search, worth) if points is None else points

    def _results(self, since: int = 0) -> Results | None:
        """The results from this trial on, if their start-up is over and they differ."""
        stage = self._stage
        ended = stage.in_state(TrialState.COMPLETE) | stage.in_state(TrialState.PRUNED)
        if np.count_nonzero(ended[stage.numbers >= since]) < self._sampler.n_startup_trials:
            return None
        results = Results.measured(self._history, stage, guessing=True).for_search(since)
        return results if results.vary() else None

    def _fill(self) -> Array:
        seed = self._sampler.seed_for(self._history)
        shares = design.from_the_middle(self._history, self._stage, seed, self._numbers)
        return design.fill(self._search, shares, self._stage.x, self._limits)

    def _modelled(self, results: Results, near: Results | None = None) -> tuple[acq.Search, Worth]:
        """Models of the results, or of those near the best. Risk is always judged on all."""
        sampler, memos = self._sampler, self._history.memos | self._memos
        if mixed := self._must_mix(results):
            results = results.scalarised(self._rng)
        is_even = not len(results.bad) and not self._stage.believed
        risk = None if is_even else Modeller(self._stage, results.thinned(), memos)
        results = (near or results).thinned()
        modeller = Modeller(self._stage, results, memos)
        beliefs = modeller.beliefs(sampler.deterministic_objective, sampler.saas, mixed)
        search = self._focused(results, beliefs[0])
        worth = Worth(
            sampler, beliefs, risk.promise() if risk else None, results, search, self._reference
        )
        self._memos |= modeller.memos | (risk.memos if risk else {})
        return search, worth

    def _if_new(self, search: acq.Search, worth: Worth) -> Array | None:
        """A box may hold nothing that is allowed and untried, while the whole space does."""
        with suppress(Impossible):
            if not search.tried.is_repeated_by(points := self._batch(search, worth)):
                return points
        return None

    def _batch(self, search: acq.Search, worth: Worth) -> Array:
        def pick(member: acq.Search, chosen: Array) -> Array:
            return member.maximize(worth.of_point(chosen))

        size = len(self._numbers)
        points = acq.greedily(search, size, pick, self._limits)
        can_move = size > 1 and search.pool is None
        if can_move and self._sampler.batch == "joint" and (whole := worth.of_batch(size)):
            return acq.jointly(search, whole, points, pick, self._limits)
        return points

    def _must_mix(self, results: Results) -> bool:
        objectives = results.scores.shape[1]
        return objectives > 1 and (
            self._sampler.acquisition not in IMPROVEMENTS
            or len(results.leaders()) > _LARGEST_FRONT.get(objectives, 0)
        )

    def _focused(self, results: Results, belief: Belief) -> acq.Search:
        """The search, told where the best points are and how fast the models change."""
        models = [each.process for each in belief.objectives]
        fitted = np.array([model.fitted()[: len(results.x)] for model in models])
        smoothed = replace(results, scores=fitted.T)
        rows = smoothed.ranked()[:_CENTRES]
        effort = acq.Effort()
        if not belief.constraints and not self._limits:  # More effort finds no better trials.
            effort = acq.Effort(starts=3, steps=min(9 + len(self._stage.space), effort.steps))
        if len(models) > 1:
            rows = np.append(self._rng.permutation(smoothed.leaders()), rows)
            effort = ALONG_A_FRONT
        scales = np.minimum.reduce([model.kernel.lengthscales for model in models])
        return replace(self._search, around=results.x[rows], scales=scales, effort=effort)

    @property
    def _reference(self) -> Array | None:
        signs = [direction.sign for direction in self._history.directions]
        point = self._sampler.reference_point
        return None if point is None else np.multiply(point, signs)

    def _notice_repeats(self, points: Array) -> None:
        """Say, once in a study, that the space is exhausted."""
        said = "exhausted" in self._history.memos
        if not said and not self._request.pinned and self._stage.tried.is_repeated_by(points):
            _logger.warning("Every setting has been tried, so trials now repeat earlier ones.")
            self._memos["exhausted"] = True
