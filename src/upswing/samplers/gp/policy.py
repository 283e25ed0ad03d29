"""How the default sampler answers a request, or a batch of them."""

import json
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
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
from upswing.samplers.gp import basins, failures, local, sharing
from upswing.samplers.gp.acquisition_factory import AcquisitionFactory
from upswing.samplers.gp.options import IMPROVEMENTS, GPOptions
from upswing.samplers.gp.trust_region import TrustRegion
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_constraints import KnownConstraints
from upswing.surrogate import FEWEST_TRIALS, ModelOptions, StudyModel, TrainingData
from upswing.surrogate.cost import log_cost_weight
from upswing.surrogate.curves import CurveModel
from upswing.surrogate.fitting import ModelFitter
from upswing.surrogate.outliers import without_outliers
from upswing.surrogate.related import Related

_logger = get_logger(__name__)

_CENTRES = 5
"""The search looks closely around this many of the best trials, and around any Pareto front."""
_LARGEST_FRONT = {2: math.inf, 3: 250, 4: 100}
"""By the number of objectives. Beyond these, the boxes are too many, and objectives are mixed."""
_EXPLORING_TURNS = (0, 3, 1)
_STARTUP_WITH_SOURCES = 4
ALONG_A_FRONT = acq.Effort(starts=10)
"""Hypervolume improvement has a peak in every gap of the Pareto front."""


class Policy:
    """Fill the space until there is something to model, and then maximise the acquisition.

    Global steps take turns with local ones around the incumbent. A retry of a failed region, or a
    restart in another basin, takes the place of a step, or of the last member of a batch.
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
            if missing := (encoder.space.keys() - encoder.withdrawn) - request.candidates[0].keys():
                raise ValueError(
                    f"The candidates lack {sorted(missing)}, which earlier trials have."
                )
            pool = encoder.encode(request.candidates)
        self._search = acq.Search(encoder.domain, self._rng, tried=encoder.tried, pool=pool)
        self._shared = encoder.shared if len(requests) > 1 else []
        self._fitter = ModelFitter(encoder, history.memos, self._rng)
        self._memos: dict[str, Any] = self._fitter.memos

    def plans(self) -> list[Plan]:
        notes = {}
        with one_blas_thread:
            try:
                points = self._choose()
            except np.linalg.LinAlgError as error:
                _logger.warning("Trial %d falls back to a Sobol point. %s", self._numbers[0], error)
                points, notes = self._fill(), {"fallback": str(error)}
        is_free = len(self._request.pinned) == len(self._encoder.context)
        if is_free and self._encoder.tried.is_repeated_by(points):
            self._say_once(
                "exhausted",
                logging.WARNING,
                "Every setting has been tried, so trials now repeat earlier ones.",
            )
        first, *rest = map(self._decode, points)
        return [Plan(first, self._memos, notes), *(Plan(each, {}, notes) for each in rest)]

    def _decode(self, point: Array) -> dict[str, Setting]:
        """A candidate keeps its own values, to the last digit."""
        if (pool := self._search.pool) is None:
            return self._encoder.decode(point)
        chosen = self._request.candidates[int(np.argmax((pool == point).all(axis=1)))]
        return {name: Setting(chosen[name], d) for name, d in self._encoder.free.items()}

    def _choose(self) -> Array:
        has_roles = self._encoder.context or self._shared
        if self._options.trust_region and self._search.pool is None and not has_roles:
            return self._in_trust_region()
        if (data := self._training_data()) is None:
            return self._fill(self._log_cost_weight)
        model, is_alone = self._model(data), len(self._numbers) == 1
        self._notice_failures(model)
        batch = self._encoder.x[:0] if is_alone else self._global_step(model)
        if is_alone or not (self._shared or (self._constraints and self._constraints.couples)):
            # The other steps rank trials by their scores, which must then be worth comparing.
            is_ranked = not (self._encoder.context or data.has_only_limits)
            for step in [self._retry, *([self._restart, self._local_step] if is_ranked else [])]:
                if (point := step(model, data, batch[:-1])) is not None:
                    return np.vstack([batch[:-1], point])
        return self._global_step(model) if is_alone else batch

    def _has_turn(self, *turns: int) -> bool:
        """With one objective, the kinds of step come round every four trials."""
        return len(self._history.objectives) == 1 and any(n % 4 in turns for n in self._numbers)

    def _global_step(self, model: StudyModel) -> Array:
        if self._leans_on_curves:
            model = replace(model, curves=self._curves)
        search, factory = self._prepared(model, model.log_weight())
        if self._shared:
            leader = self._for_the_leader(search).maximize(factory.of_point(self._encoder.x[:0]))
            search = sharing.pinned(search, self._shared, leader)
        return self._batch(search, factory)

    def _for_the_leader(self, search: acq.Search) -> acq.Search:
        """The search for the one point whose shared values the whole batch takes."""
        return sharing.with_room(
            replace(search, region=self._region), self._shared, len(self._numbers)
        )

    @cached_property
    def _region(self) -> acq.Region | None:
        """The known constraints that each point must meet by itself."""
        return self._constraints.of_one_member(self._encoder.domain) if self._constraints else None

    def _local_step(self, model: StudyModel, data: TrainingData, others: Array) -> Array | None:
        if len(others) or self._search.pool is not None or not self._has_turn(1, 3):
            return None
        if self._leans_on_curves or np.count_nonzero(data.rows.allowed) < FEWEST_TRIALS:
            return None
        best = data.rows.ranked()[0]
        return (
            self._near(data.rows.x[best], model, data, others) if data.rows.allowed[best] else None
        )

    def _restart(self, model: StudyModel, data: TrainingData, others: Array) -> Array | None:
        """Once the incumbent has stalled, a local step in another basin, or a fresh start."""
        if not (self._has_turn(0, 1, 3) and basins.has_stalled(data)):
            return None
        # The longer the incumbent has been at rest, the more turns explore. Turn 3 tries another
        # basin first in any case, and so does turn 0 until it explores.
        explores = self._has_turn(*_EXPLORING_TURNS[: int(basins.convergence(data))])
        tries_a_basin = self._has_turn(3) or (self._has_turn(0) and not explores)
        basin = basins.other_basin(model) if tries_a_basin else None
        if basin is None and not explores:
            return None
        line = "The best trial has stalled, so some trials now look elsewhere."
        self._say_once("restart", logging.INFO, line)
        if basin is None:
            point = self._explore(others)
            return point if failures.is_safe(model, point) else None
        rows = model.data.rows._replace(allowed=basin.members)
        return self._near(basin.centre, model, replace(model.data, rows=rows), others)

    def _retry(self, model: StudyModel, data: TrainingData, others: Array) -> Array | None:
        """Ever more rarely, the best point inside a region that fails."""
        if not any(map(failures.is_retry_due, self._numbers)):
            return None
        avoided = failures.AvoidedRegion.of(model)
        if (region := avoided and avoided.unvisited(self._numbers[0])) is None:
            return None
        search = replace(self._focused(model), around=region.failures.x)
        factory = AcquisitionFactory(self._options, model, region.log_inside(), search, others[:0])
        if (point := self._if_new(search, factory, others)) is not None:
            self._memos["retries"] = region.retries_with(self._numbers[-1], point[0], self._history)
        return point

    def _near(
        self, centre: Array, whole: StudyModel, data: TrainingData, others: Array
    ) -> Array | None:
        """The best point in a box around the centre, by a model of the trials nearest to it."""
        among = self._encoder.reachable[self._encoder.numbers.searchsorted(data.rows.numbers)]
        among |= among.sum() < max(8, len(centre) + 2)  # Too few to do without the others.
        if not (near := data.nearest(centre, local.rows(len(self._encoder.space)), among)).suffices:
            return None
        model = whole if near is whole.data else self._model(near)
        if near.local or model.ensemble(0)[0].process.noise > local.MOST_NOISE:
            model = replace(model, most_noise=local.MOST_NOISE)
        search, factory = self._prepared(model, whole.log_weight())
        if model.ensemble(0)[0].process.noise > local.RUGGED:
            search = replace(search, effort=replace(search.effort, steps=1))
        is_guided = model.related is not None and model.trust().sum() > local.TRUSTED
        widest = local.WIDEST_WITH_SOURCES if is_guided else local.WIDEST
        return self._if_new(local.narrowed(search, near.rows.x, widest), factory, others)

    def _in_trust_region(self) -> Array:
        key = json.dumps(["trust region", list(self._encoder.space)])
        trust = TrustRegion.from_memo(self._history.memos.get(key))
        if (data := self._training_data(trust.since)) is None:
            return self._fill()
        trust = trust.after(data.rows, len(self._encoder.free), self._numbers[0])
        self._memos[key] = trust.to_memo()
        if not trust.seen:
            return self._fill()
        search, factory = self._prepared(model := self._model(data), model.log_weight())
        points = self._if_new(trust.narrowed(search), factory)
        return self._batch(search, factory) if points is None else points

    def _training_data(self, since: int = 0) -> TrainingData | None:
        """The data from this trial on, if the initial design is over and they suffice."""
        encoder, ended = self._encoder, self._count_ended(since)
        startup = self._options.n_startup_trials * (2 if self._leans_on_curves else 1)
        if ended < (min(startup, _STARTUP_WITH_SOURCES) if self._related else startup):
            return None
        predicted = self._curves.predicted_scores() if self._curves else None
        data = TrainingData.of(self._history, encoder, predicted=predicted).since(since)
        if not data.suffices:
            return None
        data = failures.forgiven(without_outliers(data, self._fitter), self._history)
        # Related studies cut the design short only while the results bear them out.
        return data if ended >= startup or self._model(data).trust().any() else None

    def _count_ended(self, since: int = 0) -> int:
        encoder = self._encoder
        ended = encoder.in_state(TrialState.COMPLETE) | encoder.in_state(TrialState.PRUNED)
        return int(np.count_nonzero(ended[encoder.numbers >= since]))

    def _fill(self, log_cost_weight: acq.Acquisition | None = None) -> Array:
        """Design points for all the trials. Each gives way to a random one that is cheaper."""
        seed, places = self._options.seed_for(self._history), self._numbers
        if self._related:  # The design has only every other one of the first turns.
            places = [max(n - _STARTUP_WITH_SOURCES // 2, n // 2) for n in places]
        shares = design.from_the_middle(self._history, self._encoder, seed, places)
        if log_cost_weight is not None:
            others = self._random_shares(len(shares))
            own, other = (
                log_cost_weight.value(self._encoder.domain.spread(each))
                for each in (shares, others)
            )
            shares = np.where((other > own)[:, None], others, shares)
        search, taken = self._search, self._encoder.x
        if self._shared:
            leader = sharing.far_from_tried(self._for_the_leader(search), self._shared, taken)
            search = sharing.pinned(search, self._shared, leader)
        return design.fill(search, shares, taken, self._constraints, self._from_sources)

    def _from_sources(self, member: int, tried: Array) -> acq.Acquisition | None:
        """What picks this member of a first batch, if it is the related studies' turn.

        The design has the other turns. Without that contrast, results could not show them wrong.
        """
        is_turn = self._numbers[member] % 2 == 0 and self._count_ended() < _STARTUP_WITH_SOURCES
        return self._related.portfolio(tried) if self._related and is_turn else None

    def _explore(self, others: Array) -> Array:
        """Of a few random points, the farthest from every trial."""
        shares, domain = self._random_shares(8), self._encoder.domain
        differences = domain.snap(domain.spread(shares))[:, None] - self._encoder.x
        differences = np.where(domain.categorical, differences != 0, differences)
        gaps = np.square(differences).sum(axis=2).min(axis=1)
        search = replace(self._search, tried=self._search.tried.plus(others))
        return design.fill(search, shares[[gaps.argmax()]], self._encoder.x, self._constraints)

    def _random_shares(self, count: int) -> Array:
        return self._encoder.spread_by_prior(self._rng.random((count, len(self._encoder.space))))

    def _model(self, data: TrainingData) -> StudyModel:
        count = data.rows.scores.shape[1]
        if mixed := count > 1 and (
            self._options.acquisition not in (*IMPROVEMENTS, "jes")
            or len(data.rows.incumbents()) > _LARGEST_FRONT.get(count, 0)
        ):
            data = data.scalarised(self._rng)
        if self._options.acquisition not in IMPROVEMENTS:
            data = replace(data, signs={})  # These can only model the distance from a target.
        if self._encoder.context and self._region:
            is_inside = self._region.holds(self._encoder.under_the_conditions(data.rows.x))
            data = replace(data, rows=data.rows._replace(allowed=data.rows.allowed & is_inside))
        return StudyModel(
            self._fitter,
            data.subsample(),
            self._history.objectives,
            ModelOptions(**self._options.model_options),
            afresh=mixed,
            log_cost_weight=self._log_cost_weight,
            related=None if mixed or data.local else self._related,
        )

    @cached_property
    def _related(self) -> Related | None:
        return Related.of(self._history, self._fitter)

    @cached_property
    def _curves(self) -> CurveModel | None:
        return CurveModel.if_needed(self._history, self._fitter)

    @cached_property
    def _leans_on_curves(self) -> bool:
        """Whether many trials are cut short, and so are cheap and say less."""
        if self._curves is None or not self._curves.is_trusted:
            return False
        counts = self._history.roster.counts
        return counts[TrialState.PRUNED] > counts[TrialState.COMPLETE] / 2

    @cached_property
    def _log_cost_weight(self) -> acq.Acquisition | None:
        return log_cost_weight(self._history, self._fitter)

    def _prepared(
        self, model: StudyModel, log_weight: acq.Acquisition | None
    ) -> tuple[acq.Search, AcquisitionFactory]:
        search, failed = self._focused(model), model.data.failed.x
        return search, AcquisitionFactory(self._options, model, log_weight, search, failed)

    def _if_new(
        self, search: acq.Search, factory: AcquisitionFactory, others: Array | None = None
    ) -> Array | None:
        """A box may hold nothing that is allowed and untried, while the whole space does."""
        if others is not None and len(others):
            search = replace(search, tried=search.tried.plus(others))
        with suppress(Impossible):
            if not search.tried.is_repeated_by(points := self._batch(search, factory, others)):
                return points
        return None

    def _batch(
        self, search: acq.Search, factory: AcquisitionFactory, others: Array | None = None
    ) -> Array:
        """The points for all the trials or, given those for the others, for the last."""
        taken = self._encoder.x[:0] if others is None else others

        def pick(member: acq.Search, chosen: Array) -> Array:
            return member.maximize(factory.of_point(np.vstack([taken, chosen])))

        size = len(self._numbers) - len(taken)
        points = acq.greedily(search, size, pick, self._constraints)
        can_move = size > 1 and search.pool is None
        if can_move and self._options.batch == "joint" and (whole := factory.of_batch(size)):
            return acq.jointly(search, whole, points, pick, self._constraints)
        return points

    def _focused(self, model: StudyModel) -> acq.Search:
        """The search, told where the best points are and how fast the models change."""
        rows = model.estimates()
        processes = [model.ensemble(k)[0].process for k in range(rows.scores.shape[1])]
        centres, effort = rows.ranked()[:_CENTRES], acq.Effort()
        if not model.data.constraints and not self._constraints:  # More finds no better trials.
            effort = acq.Effort(starts=3, steps=min(9 + len(self._encoder.space), effort.steps))
        if len(processes) > 1:
            centres = np.append(self._rng.permutation(rows.incumbents()), centres)
            effort = ALONG_A_FRONT
        scales = np.minimum.reduce([process.kernel.lengthscales for process in processes])
        return replace(self._search, around=rows.x[centres], scales=scales, effort=effort)

    def _notice_failures(self, model: StudyModel) -> None:
        """Say once which region is being avoided."""
        if (region := failures.AvoidedRegion.of(model)) is not None:
            numbers, said = region.failures.numbers.tolist(), self._history.memos.get("avoided", [])
            if len(numbers) > 1 and set(said).isdisjoint(numbers):
                line = "Trials %s %s. The search avoids that, and retries it ever more rarely."
                are_outliers = np.isin(numbers, model.data.outliers.numbers).all()
                verb = "do very badly" if are_outliers else "fail"
                _logger.warning(line, verb, region.description())
                self._memos["avoided"] = [*said, *numbers]

    def _say_once(self, key: str, level: int, text: str) -> None:
        if key not in self._history.memos:
            _logger.log(level, text)
            self._memos[key] = True
