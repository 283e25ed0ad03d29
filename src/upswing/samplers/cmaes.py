"""CMA-ES (Hansen 2016), on the ``cmaes`` package."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upswing.distributions import NormalDistribution, NumericDistribution
from upswing.history import FrozenTrial, History, Setting, TrialState
from upswing.logging import get_logger
from upswing.samplers import selection
from upswing.samplers.base import BaseSampler, Plan, Request, unsupported
from upswing.samplers.random import RandomSampler
from upswing.search_space.codec import Codec
from upswing.search_space.intersection import intersection_space

_logger = get_logger(__name__)
_Space = Mapping[str, NumericDistribution]


class CmaEsSampler(BaseSampler):
    """The covariance matrix adaptation evolution strategy (Hansen 2016), for one objective.

    It adapts a normal distribution over the numeric parameters that all trials share.

    Args:
        x0: The first mean, by name; by default the middle of a range, or the peak of a belief.
        sigma0: The first standard deviation, as a share of each range; a sixth by default.
        n_startup_trials: How many complete trials come from ``independent_sampler``.
        independent_sampler: For those, and for choices and conditional parameters; random if None.
        warn_independent_sampling: Log, once for each, which parameters it is left with.
        consider_pruned_trials: Count pruned trials in a generation, after the complete ones.
        popsize: Trials in a generation; ``4 + 3 ln(d)`` by default.
        use_separable_cma: Keep the covariance diagonal.
        lr_adapt: Adapt the learning rates, which helps on noisy objectives.
        source_trials: Trials of a similar study, whose best take the place of x0 and sigma0.
    """

    most_objectives = 1

    def __init__(
        self,
        *,
        x0: Mapping[str, Any] | None = None,
        sigma0: float | None = None,
        n_startup_trials: int = 1,
        independent_sampler: BaseSampler | None = None,
        warn_independent_sampling: bool = True,
        seed: int | None = None,
        consider_pruned_trials: bool = False,
        restart_strategy: str | None = None,
        popsize: int | None = None,
        inc_popsize: int = -1,
        use_separable_cma: bool = False,
        with_margin: bool = False,
        lr_adapt: bool = False,
        source_trials: Sequence[FrozenTrial] | None = None,
    ) -> None:
        super().__init__(seed)
        unsupported(
            self,
            restart_strategy=restart_strategy,
            inc_popsize=inc_popsize != -1,
            with_margin=with_margin,
        )
        if use_separable_cma and (lr_adapt or source_trials):
            raise ValueError("use_separable_cma goes with neither lr_adapt nor source_trials.")
        if source_trials and (x0 or sigma0):
            raise ValueError("source_trials takes the place of x0 and sigma0.")
        if (sigma0 is not None and sigma0 <= 0) or (popsize is not None and popsize < 2):
            raise ValueError("sigma0 must be above 0, and popsize at least 2.")
        self._x0, self._sigma0, self._sources = dict(x0 or {}), sigma0 or 1 / 6, source_trials
        self._popsize, self._separable, self._lr_adapt = popsize, use_separable_cma, lr_adapt
        self._n_startup_trials, self._warns = n_startup_trials, warn_independent_sampling
        self._others = independent_sampler or RandomSampler(seed)
        self._states = {TrialState.COMPLETE, *[TrialState.PRUNED] * consider_pruned_trials}
        self._replayed: tuple[object, Any, list[list[int]]] = None, None, []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_replayed": (None, None, [])}

    def plan(self, history: History, request: Request) -> Plan:
        shared = intersection_space(history, request.asked).items()
        space = {n: d for n, d in shared if isinstance(d, NumericDistribution) and not d.single()}
        if history.roster.counts[TrialState.COMPLETE] < self._n_startup_trials:
            space = {}
        plan = self._draw(history, request, space) if request.wanted.keys() & space else Plan({})
        if left := {name: d for name, d in request.wanted.items() if name not in space}:
            other = self._others.plan(history, Request(request.number, left, request.pinned))
            plan.settings.update({n: s for n, s in other.settings.items() if n not in space})
            plan.memos.update(other.memos)
            for name in left if space and self._warns else ():
                if not left[name].single() and (key := f"cma leaves {name}") not in history.memos:
                    _logger.warning("CMA-ES leaves %r to its independent_sampler.", name)
                    plan.memos[key] = True
        return plan

    def _draw(self, history: History, request: Request, space: _Space) -> Plan:
        """The log holds which trials made up each generation, so any process can replay them."""
        key, memos = json.dumps(["cma", list(space)]), {}
        told: list[list[int]] = []
        while (members := history.memos.get(f"{key} {len(told)}")) is not None:
            told.append(members)
        optimiser = self._optimiser(history, space, told)
        members = [
            trial.number
            for trial in history.trials[min(told[-1]) if told else 0 :]
            if trial.state in self._states
            and trial.system_attrs.get("cma", ())[:2] == [key, len(told)]
        ][: optimiser.population_size]
        if len(members) == optimiser.population_size:
            order = selection.best(history, np.array(members), len(members), selection.by_crowding)
            memos[f"{key} {len(told)}"] = order.tolist()
            optimiser = self._optimiser(history, space, told := [*told, order.tolist()])
        optimiser.reseed_rng(self.rng(history, request).integers(2**31))
        point = optimiser.ask().tolist()
        for k, (name, d) in enumerate(space.items()):
            if name in request.pinned:
                point[k] = _share(history, name, d, request.pinned[name].value)
        pairs = zip(space.items(), point, strict=True)
        settings = {n: Setting(d.value_at(u), d) for (n, d), u in pairs if n not in request.pinned}
        return Plan(settings, memos, {"cma": [key, len(told), point]})

    def _optimiser(self, history: History, space: _Space, told: list[list[int]]) -> Any:
        """The optimiser after these generations, each given best first. The last one is cached."""
        terms, optimiser, known = self._replayed
        if terms != (history, list(space)) or known != told[: len(known)]:
            optimiser, known = self._fresh(history, space), []
        self._replayed = None, None, []
        for members in told[len(known) :]:
            points = (np.array(history.trials[number].system_attrs["cma"][2]) for number in members)
            optimiser.tell([(point, rank) for rank, point in enumerate(points)])
        self._replayed = (history, list(space)), optimiser, told
        return optimiser

    def _fresh(self, history: History, space: _Space) -> Any:
        import cmaes

        if unknown := self._x0.keys() - space.keys():
            raise ValueError(f"x0 names {sorted(unknown)}, but CMA-ES adapts only {list(space)}.")
        mean = np.full(len(space), 0.5)
        for k, (name, distribution) in enumerate(space.items()):
            if name in self._x0:
                mean[k] = _share(history, name, distribution, self._x0[name])
            elif isinstance(distribution, NormalDistribution):
                mean[k] = np.clip(distribution.centre, 0, 1)
        options: dict[str, Any] = {
            "bounds": np.tile([0.0, 1.0], (len(space), 1)),
            "n_max_resampling": 10 * len(space),
            "population_size": self._popsize,
        }
        if self._separable and len(space) > 1:
            return cmaes.SepCMA(mean, self._sigma0, **options)
        sigma = self._sigma0
        if self._sources:
            sources = [
                (
                    np.array([_share(history, n, d, t.params[n]) for n, d in space.items()]),
                    -history.objectives[0].score(t.value),
                )
                for t in self._sources
                if t.state in self._states
                and t.value is not None
                and t.params.keys() >= space.keys()
            ]
            if len(sources) < 10:
                raise ValueError(f"source_trials needs ten results with all of {list(space)}.")
            mean, sigma, options["cov"] = cmaes.get_warm_start_mgd(sources)
        return cmaes.CMA(mean, sigma, lr_adapt=self._lr_adapt, **options)


def _share(history: History, name: str, distribution: NumericDistribution, value: float) -> float:
    return min(max(Codec(history, name, distribution).encode(value), 0.0), 1.0)
