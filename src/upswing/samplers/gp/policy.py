"""How the default sampler answers a request, or a batch of them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from upswing import acquisition as acq
from upswing.gp.priors import ANY_NOISE, NO_NOISE
from upswing.history import History, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers import design, qmc
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp.models import SAAS_MEMBERS, Belief, Modeller
from upswing.samplers.gp.results import Results
from upswing.samplers.gp.trust import TrustRegion
from upswing.samplers.gp.worth import IMPROVEMENTS, Worth
from upswing.samplers.limits import KnownLimits
from upswing.samplers.stage import Stage

if TYPE_CHECKING:
    from upswing.samplers.gp.sampler import GPSampler

_logger = get_logger(__name__)

_CENTRES = 5
"""The search looks closely around this many of the best trials, or around the Pareto front."""
_AVERSION = 6.0
"""The power of the chance of success. At 1, a long shot at a large gain is always worth a try."""
_LARGEST_FRONT = {2: 2000, 3: 400, 4: 100}
"""By the number of objectives. Beyond these, the boxes are too many, and objectives are mixed."""


class Policy:
    """Fill the space until there is something to model. Then maximise the acquisition."""

    def __init__(self, sampler: "GPSampler", history: History, requests: Sequence[Request]) -> None:
        self._sampler, self._history, self._request = sampler, history, requests[0]
        self._numbers = [request.number for request in requests]
        self._stage = stage = Stage.of(history, self._request)
        self._limits = KnownLimits.of(history.known_constraints, stage, self._request.companions)
        self._rng = sampler.rng(history, self._request)
        self._search = acq.Search(stage.domain, self._rng, tried=stage.tried)
        self._memos: dict[str, Any] = {}

    def plans(self) -> list[Plan]:
        notes = {}
        with one_blas_thread():
            try:
                points = self._choose()
            except np.linalg.LinAlgError as error:
                _logger.warning("Trial %d falls back to a Sobol point. %s", self._numbers[0], error)
                points, notes = self._fill(), {"fallback": str(error)}
        self._notice_repeats(points)
        first, *rest = map(self._stage.decode, points)
        return [Plan(first, self._memos, notes), *(Plan(each, {}, notes) for each in rest)]

    def _choose(self) -> Array:
        trust, key = None, json.dumps(["trust region", list(self._stage.space)])
        if self._sampler.trust_region:
            trust = TrustRegion(**self._history.memos.get(key, {}))
        results = Results.of(self._history, self._stage, trust.since if trust else 0)
        if not self._can_model(results, trust.since if trust else 0):
            return self._fill()
        if trust is not None:
            trust = trust.after(
                results, len(self._stage.free), len(self._history.trials) - len(self._numbers)
            )
            self._memos[key] = asdict(trust)
            if not trust.seen:
                return self._fill()
        return self._maximize(results, trust)

    def _can_model(self, results: Results, since: int) -> bool:
        """Whether the start-up is over, for the study and for this branch, and results differ."""
        startup = self._sampler.n_startup_trials
        complete = self._history.in_state(TrialState.COMPLETE)
        in_stage = complete[self._stage.numbers[self._stage.numbers >= since]].sum()
        enough = in_stage >= min(startup, len(self._stage.free) + 2)
        return bool(enough and complete[since:].sum() >= startup and results.vary())

    def _fill(self) -> Array:
        """Each trial's Sobol point, or another where that is tried or ruled out."""
        history, seed = self._history, self._sampler.seed_for(self._history)
        shares = [qmc.shares(history, self._stage.space, "sobol", seed, n) for n in self._numbers]
        return design.fill(self._search, np.array(shares), self._stage.x, self._limits)

    def _maximize(self, results: Results, trust: TrustRegion | None) -> Array:
        modeller = Modeller(self._stage, self._history.memos)
        mixed = self._must_mix(results)
        results = results.scalarised(self._rng) if mixed else results
        noise = NO_NOISE if self._sampler.deterministic_objective else ANY_NOISE
        members: Sequence[int | None] = range(SAAS_MEMBERS) if self._sampler.saas else [None]
        beliefs = [modeller.belief(results, noise, member, mixed) for member in members]
        success = modeller.success(results) if len(results.bad) else None
        self._memos |= modeller.memos
        search = self._focused(results, beliefs, trust)
        worths = [Worth(self._sampler, b, results, search, self._reference()) for b in beliefs]

        def pick(member: acq.Search, chosen: Array) -> Array:
            pending = np.vstack([results.running, chosen])
            # Thompson sampling draws from one model of an ensemble; an average would be too timid.
            one = self._sampler.acquisition == "thompson"
            parts = [worths[self._rng.integers(len(worths))]] if one else worths
            worth = acq.average([part.of_point(pending) for part in parts])
            return member.maximize(acq.weighed(worth, success, _AVERSION) if success else worth)

        size = len(self._numbers)
        points = self._greedily(search, pick)
        if size == 1 or self._sampler.batch == "greedy":
            return points
        parts = [part for each in worths if (part := each.of_batch(results.running, size))]
        if not parts:
            return points
        worth = acq.average(parts)
        if success:
            worth = acq.weighed(worth, acq.MemberMean(success, size), _AVERSION)
        return acq.jointly(search, worth, points, self._limits)

    def _greedily(self, search: acq.Search, pick: acq.batch.Pick) -> Array:
        """Inside the trust region, if there is one and it has allowed, untried points."""
        size, stage = len(self._numbers), self._stage
        if search.domain is not stage.domain:
            with suppress(acq.region.Impossible):
                points = acq.greedily(search, size, pick, self._limits)
                if not stage.tried.holds(points).any() and len(acq.Tried(points)) == size:
                    return points
        return acq.greedily(replace(search, domain=stage.domain), size, pick, self._limits)

    def _must_mix(self, results: Results) -> bool:
        objectives = results.scores.shape[1]
        return objectives > 1 and (
            self._sampler.acquisition not in IMPROVEMENTS
            or len(results.leaders()) > _LARGEST_FRONT.get(objectives, 0)
        )

    def _focused(
        self, results: Results, beliefs: Sequence[Belief], trust: TrustRegion | None
    ) -> acq.Search:
        """The search, told where the best points are and how fast the models change."""
        fitted = np.column_stack([each.process.fitted() for each in beliefs[0].objectives])
        smoothed = replace(results, scores=fitted)
        rows = smoothed.ranked()[:_CENTRES]
        if fitted.shape[1] > 1:
            rows = np.concatenate([self._rng.permutation(smoothed.leaders()), rows])
        scales = np.min([m.process.kernel.lengthscales for m in beliefs[0].objectives], axis=0)
        domain = self._stage.domain
        if trust is not None:
            domain = acq.Domain(
                domain.axes, trust.window(results.x[rows[0]], scales, domain.ordered)
            )
        return replace(self._search, domain=domain, around=results.x[rows], scales=scales)

    def _reference(self) -> Array | None:
        signs = [direction.sign for direction in self._history.directions]
        point = self._sampler.reference_point
        return None if point is None else np.multiply(point, signs)

    def _notice_repeats(self, points: Array) -> None:
        """Say, once in a study, that the space is exhausted."""
        if self._request.pinned or "exhausted" in self._history.memos:
            return
        repeats = len(points) > 1 and len(acq.Tried(points)) < len(points)
        if repeats or self._stage.tried.holds(points).any():
            _logger.warning("Every setting has been tried, so trials now repeat earlier ones.")
            self._memos["exhausted"] = True
