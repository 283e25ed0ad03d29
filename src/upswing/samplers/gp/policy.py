"""How the default sampler answers a request, or a batch of them."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from upswing import acquisition as acq
from upswing.acquisition.optim.region import Impossible
from upswing.history import History, Setting, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers import design
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp import local
from upswing.samplers.gp.acquisition_factory import AcquisitionFactory
from upswing.samplers.gp.options import IMPROVEMENTS, GPOptions
from upswing.samplers.gp.trust_region import TrustRegion
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_constraints import KnownConstraints
from upswing.surrogate import ModelOptions, StudyModel, TrainingData
from upswing.surrogate.fitting import ModelFitter

_logger = get_logger(__name__)

_CENTRES = 5
"""The search looks closely around this many of the best trials, and around any Pareto front."""
_LARGEST_FRONT = {2: math.inf, 3: 250, 4: 100}
"""By the number of objectives. Beyond these, the boxes are too many, and objectives are mixed."""
ALONG_A_FRONT = acq.Effort(starts=10)
"""Hypervolume improvement has a peak in every gap of the Pareto front."""


class Policy:
    """Fill the space until there is something to model.

    Then maximise the acquisition, by turns everywhere and near the incumbent.
    """

    def __init__(self, options: GPOptions, history: History, requests: Sequence[Request]) -> None:
        self._options, self._history, self._request = options, history, (request := requests[0])
        self._numbers = [each.number for each in requests]
        self._encoder = encoder = Encoder.for_trial(
            history, request.number, request.asked, request.pinned
        )
        # Candidates have been checked already.
        known = () if request.candidates else history.known_constraints
        self._constraints = KnownConstraints.of(known, encoder, request.companions)
        self._rng, pool = options.rng(history, request), None
        if request.candidates:
            if missing := encoder.space.keys() - request.candidates[0].keys():
                raise ValueError(
                    f"The candidates lack {sorted(missing)}, which earlier trials have."
                )
            pool = encoder.encode(request.candidates)
        self._search = acq.Search(encoder.domain, self._rng, tried=encoder.tried, pool=pool)
        self._fitter = ModelFitter(encoder, history.memos)
        self._memos: dict[str, Any] = self._fitter.memos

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
            return self._encoder.decode(point)
        chosen = self._request.candidates[int(np.argmax((pool == point).all(axis=1)))]
        return {name: Setting(chosen[name], d) for name, d in self._encoder.free.items()}

    def _choose(self) -> Array:
        is_free = self._search.pool is None
        if self._options.trust_region and is_free:
            return self._in_trust_region()
        if (data := self._training_data()) is None:
            return self._fill()
        alone = len(self._numbers) == len(self._history.objectives) == 1
        if alone and is_free and self._numbers[0] % 2:
            near = self._model(data.nearest(local.rows(len(self._encoder.space))))
            if near.ensemble(0)[0].process.noise < local.MOST_NOISE:
                search, factory = self._prepared(near, data)
                points = self._if_new(local.narrowed(search, near.data.rows.x), factory)
                if points is not None:
                    return points
        return self._batch(*self._prepared(self._model(data), data))

    def _in_trust_region(self) -> Array:
        key = json.dumps(["trust region", list(self._encoder.space)])
        trust = TrustRegion.from_memo(self._history.memos.get(key))
        if (data := self._training_data(trust.since)) is None:
            return self._fill()
        trust = trust.after(data.rows, len(self._encoder.free), self._numbers[0])
        self._memos[key] = trust.to_memo()
        if not trust.seen:
            return self._fill()
        search, factory = self._prepared(self._model(data), data)
        points = self._if_new(trust.narrowed(search), factory)
        return self._batch(search, factory) if points is None else points

    def _training_data(self, since: int = 0) -> TrainingData | None:
        """The data from this trial on, if the initial design is over and they suffice."""
        encoder = self._encoder
        ended = encoder.in_state(TrialState.COMPLETE) | encoder.in_state(TrialState.PRUNED)
        if np.count_nonzero(ended[encoder.numbers >= since]) < self._options.n_startup_trials:
            return None
        data = TrainingData.of(self._history, encoder).since(since)
        return data if data.suffices else None

    def _fill(self) -> Array:
        seed = self._options.seed_for(self._history)
        shares = design.from_the_middle(self._history, self._encoder, seed, self._numbers)
        return design.fill(self._search, shares, self._encoder.x, self._constraints)

    def _model(self, data: TrainingData) -> StudyModel:
        count = data.rows.scores.shape[1]
        if mixed := count > 1 and (
            self._options.acquisition not in IMPROVEMENTS
            or len(data.rows.incumbents()) > _LARGEST_FRONT.get(count, 0)
        ):
            data = data.scalarised(self._rng)
        options = ModelOptions(**self._options.model_options)
        return StudyModel(self._fitter, data.subsample(), self._history.objectives, options, mixed)

    def _prepared(
        self, model: StudyModel, data: TrainingData
    ) -> tuple[acq.Search, AcquisitionFactory]:
        """The model may hold only the trials near the incumbent. Risk is always judged on all."""
        whole = (
            replace(model, data=data.subsample())
            if model.data.local and len(data.failed)
            else model
        )
        search = self._focused(model)
        return search, AcquisitionFactory(self._options, model, whole.log_weight(), search)

    def _if_new(self, search: acq.Search, factory: AcquisitionFactory) -> Array | None:
        """A box may hold nothing that is allowed and untried, while the whole space does."""
        with suppress(Impossible):
            if not search.tried.is_repeated_by(points := self._batch(search, factory)):
                return points
        return None

    def _batch(self, search: acq.Search, factory: AcquisitionFactory) -> Array:
        def pick(member: acq.Search, chosen: Array) -> Array:
            return member.maximize(factory.of_point(chosen))

        size = len(self._numbers)
        points = acq.greedily(search, size, pick, self._constraints)
        can_move = size > 1 and search.pool is None
        if can_move and self._options.batch == "joint" and (whole := factory.of_batch(size)):
            return acq.jointly(search, whole, points, pick, self._constraints)
        return points

    def _focused(self, model: StudyModel) -> acq.Search:
        """The search, told where the best points are and how fast the models change."""
        rows = model.data.rows
        processes = [model.ensemble(k)[0].process for k in range(rows.scores.shape[1])]
        smoothed = rows._replace(scores=np.array([p.fitted()[: len(rows.x)] for p in processes]).T)
        centres, effort = smoothed.ranked()[:_CENTRES], acq.Effort()
        if not model.data.constraints and not self._constraints:  # More finds no better trials.
            effort = acq.Effort(starts=3, steps=min(9 + len(self._encoder.space), effort.steps))
        if len(processes) > 1:
            centres = np.append(self._rng.permutation(smoothed.incumbents()), centres)
            effort = ALONG_A_FRONT
        scales = np.minimum.reduce([process.kernel.lengthscales for process in processes])
        return replace(self._search, around=rows.x[centres], scales=scales, effort=effort)

    def _notice_repeats(self, points: Array) -> None:
        """Say, once in a study, that the space is exhausted."""
        said = "exhausted" in self._history.memos
        if not said and not self._request.pinned and self._encoder.tried.is_repeated_by(points):
            _logger.warning("Every setting has been tried, so trials now repeat earlier ones.")
            self._memos["exhausted"] = True
