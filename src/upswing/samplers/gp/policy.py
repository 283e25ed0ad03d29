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
from upswing.acquisition.search import ALONG_A_FRONT
from upswing.history import History, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers import design, qmc
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp.models import Belief, Modeller
from upswing.samplers.gp.results import MOST_ROWS, Results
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


class Policy:
    """Fill the space until there is something to model. Then maximise the acquisition."""

    def __init__(self, sampler: GPSampler, history: History, requests: Sequence[Request]) -> None:
        self._sampler, self._history, self._request = sampler, history, requests[0]
        self._numbers = [request.number for request in requests]
        self._stage = stage = Stage.of(history, self._request)
        self._limits = KnownLimits.of(history.known_constraints, stage, self._request.companions)
        self._rng = sampler.rng(history, self._request)
        self._search = acq.Search(stage.domain, self._rng, tried=stage.tried)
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
        first, *rest = map(self._stage.decode, points)
        return [Plan(first, self._memos, notes), *(Plan(each, {}, notes) for each in rest)]

    def _choose(self) -> Array:
        key = json.dumps(["trust region", list(self._stage.space)])
        trust = TrustRegion(
            **self._history.memos.get(key, {}) if self._sampler.trust_region else {}
        )
        results = Results.measured(self._history, self._stage).for_search(trust.since)
        if not self._can_model(results, trust.since):
            return self._fill()
        if not self._sampler.trust_region:
            return self._maximize(results, None)
        trust = trust.after(results, len(self._stage.free), self._numbers[0])
        self._memos[key] = asdict(trust)
        return self._maximize(results, trust) if trust.seen else self._fill()

    def _can_model(self, results: Results, since: int) -> bool:
        """Whether the start-up is over, and the results differ."""
        complete = self._stage.in_state(TrialState.COMPLETE)[self._stage.numbers >= since].sum()
        return bool(complete >= self._sampler.n_startup_trials and results.vary())

    def _fill(self) -> Array:
        """Each trial's Sobol point, or another where that is tried or ruled out."""
        history, seed = self._history, self._sampler.seed_for(self._history)
        shares = [qmc.shares(history, self._stage.space, "sobol", seed, n) for n in self._numbers]
        return design.fill(self._search, np.array(shares), self._stage.x, self._limits)

    def _maximize(self, results: Results, trust: TrustRegion | None) -> Array:
        sampler = self._sampler
        if mixed := self._must_mix(results):
            results = results.scalarised(self._rng)
        results = results.thinned(favoured=MOST_ROWS // 4)
        modeller = Modeller(self._stage, results, self._history.memos)
        beliefs = modeller.beliefs(sampler.deterministic_objective, sampler.saas, mixed)
        search = self._focused(results, beliefs[0])
        worth = Worth(sampler, beliefs, modeller.success(), results, search, self._reference)
        self._memos |= modeller.memos
        if trust is not None and search.around is not None and search.scales is not None:
            window = trust.window(search.around[0], search.scales, search.domain.ordered)
            # The box may hold nothing that is allowed and untried, while the whole space does.
            with suppress(Impossible):
                inside = replace(search, domain=search.domain.within(window))
                if not search.tried.is_repeated_by(points := self._batch(inside, worth)):
                    return points
        return self._batch(search, worth)

    def _batch(self, search: acq.Search, worth: Worth) -> Array:
        def pick(member: acq.Search, chosen: Array) -> Array:
            return member.maximize(worth.of_point(chosen))

        size = len(self._numbers)
        points = acq.greedily(search, size, pick, self._limits)
        if size > 1 and self._sampler.batch == "joint" and (whole := worth.of_batch(size)):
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
        smoothed = replace(results, scores=np.column_stack([model.fitted() for model in models]))
        rows, effort = smoothed.ranked()[:_CENTRES], self._search.effort
        if len(models) > 1:
            rows, effort = np.append(self._rng.permutation(smoothed.leaders()), rows), ALONG_A_FRONT
        scales = np.min([model.kernel.lengthscales for model in models], axis=0)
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
