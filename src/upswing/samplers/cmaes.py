"""CMA-ES (Hansen 2016), on the ``cmaes`` package."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from upswing.distributions import NumericDistribution
from upswing.history import FrozenTrial, History, Setting, TrialState
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.samplers import selection
from upswing.samplers.base import BaseSampler, Plan, Request, checked_seed, unsupported
from upswing.samplers.random import RandomSampler
from upswing.search_space.codec import Codec
from upswing.search_space.intersection import intersection_space

_logger = get_logger(__name__)
_Space = Mapping[str, NumericDistribution]


@dataclass(kw_only=True, eq=False, repr=False)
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

    x0: Mapping[str, Any] | None = None
    sigma0: float | None = None
    n_startup_trials: int = 1
    independent_sampler: BaseSampler | None = None
    warn_independent_sampling: bool = True
    seed: int | None = None
    consider_pruned_trials: bool = False
    restart_strategy: str | None = None
    popsize: int | None = None
    inc_popsize: int = -1
    use_separable_cma: bool = False
    with_margin: bool = False
    lr_adapt: bool = False
    source_trials: Sequence[FrozenTrial] | None = None

    def __post_init__(self) -> None:
        self.seed = checked_seed(self.seed)
        unsupported(
            self,
            restart_strategy=self.restart_strategy,
            inc_popsize=self.inc_popsize != -1,
            with_margin=self.with_margin,
        )
        if self.use_separable_cma and (self.lr_adapt or self.source_trials):
            raise ValueError("use_separable_cma goes with neither lr_adapt nor source_trials.")
        if self.source_trials and (self.x0 or self.sigma0):
            raise ValueError("source_trials takes the place of x0 and sigma0.")
        if self.sigma0 is not None and self.sigma0 <= 0:
            raise ValueError("sigma0 must be above 0.")
        if self.popsize is not None and self.popsize < 2:
            raise ValueError("popsize must be at least 2.")
        self._others = self.independent_sampler or RandomSampler(self.seed)

    def plan(self, history: History, request: Request) -> Plan:
        shared = intersection_space(history, request.asked).items()
        space = {n: d for n, d in shared if isinstance(d, NumericDistribution) and not d.single()}
        if history.roster.counts[TrialState.COMPLETE] < self.n_startup_trials:
            space = {}
        plan = self._draw(history, request, space) if request.wanted.keys() & space else Plan({})
        left = {name: d for name, d in request.wanted.items() if name not in space}
        if left:
            other = self._others.plan(history, Request(request.number, left, request.pinned))
            plan.settings.update({n: s for n, s in other.settings.items() if n not in space})
            plan.memos.update(other.memos)
        if space and self.warn_independent_sampling:
            for name, distribution in left.items():
                key = f"cma leaves {name}"
                if not distribution.single() and key not in history.memos:
                    _logger.warning("CMA-ES leaves %r to its independent_sampler.", name)
                    plan.memos[key] = True
        return plan

    def _draw(self, history: History, request: Request, space: _Space) -> Plan:
        """A point of the present generation.

        The memos hold which trials made up each earlier one, so any process can replay them.
        """
        key = json.dumps(["cma", list(space)])
        generations: list[list[int]] = []
        while members := history.memos.get(f"{key} {len(generations)}"):
            generations.append(members)
        optimiser = self._replayed(history, space, generations)
        counted = history.outcomes.has_results()
        if self.consider_pruned_trials:
            counted = counted | history.roster.in_state(TrialState.PRUNED)
        oldest = min(generations[-1]) if generations else 0
        members = [
            trial.number
            for trial in history.trials[oldest:]
            if counted[trial.number]
            and trial.system_attrs.get("cma", ())[:2] == [key, len(generations)]
        ]
        memos = {}
        size = optimiser.population_size
        if len(members) >= size:
            order = selection.best(history, np.array(members[:size]), size, selection.by_crowding)
            memos[f"{key} {len(generations)}"] = order.tolist()
            generations = [*generations, order.tolist()]
            optimiser = self._replayed(history, space, generations)
        optimiser.reseed_rng(self.rng(history, request).integers(2**31))
        point = optimiser.ask().tolist()
        settings = {}
        for k, (name, d) in enumerate(space.items()):
            if name in request.pinned:
                point[k] = _share(history, name, d, request.pinned[name].value)
            else:
                settings[name] = Setting(d.value_at(point[k]), d)
        return Plan(settings, memos, {"cma": [key, len(generations), point]})

    def _replayed(self, history: History, space: _Space, generations: list[list[int]]) -> Any:
        """The optimiser after these generations, each given best first. The last one is cached."""
        # It is out of the cache while it changes, so an error cannot leave it there half told.
        terms, optimiser, known = history.scratch.pop("cma", (None, None, []))
        if terms != (self, list(space)) or known != generations[: len(known)]:
            optimiser = self._fresh(history, space)
            known = []
        for members in generations[len(known) :]:
            points = (np.array(history.trials[number].system_attrs["cma"][2]) for number in members)
            optimiser.tell([(point, rank) for rank, point in enumerate(points)])
        history.scratch["cma"] = (self, list(space)), optimiser, generations
        return optimiser

    def _fresh(self, history: History, space: _Space) -> Any:
        import cmaes

        if unknown := set(self.x0 or ()) - space.keys():
            raise ValueError(f"x0 names {sorted(unknown)}, but CMA-ES adapts only {list(space)}.")
        mean = _point(history, space, self.x0 or {})
        sigma = self.sigma0 or 1 / 6
        options: dict[str, Any] = {
            "bounds": np.tile([0.0, 1.0], (len(space), 1)),
            "n_max_resampling": 10 * len(space),
            "population_size": self.popsize,
        }
        if self.use_separable_cma and len(space) > 1:
            return cmaes.SepCMA(mean, sigma, **options)
        if self.source_trials:
            sources = [
                (_point(history, space, t.params), -history.problem.objectives[0].score(t.value))
                for t in self.source_trials
                if t.value is not None
                and (t.state is TrialState.COMPLETE or self.consider_pruned_trials)
                and t.params.keys() >= space.keys()
            ]
            if len(sources) < 10:
                raise ValueError(f"source_trials needs ten results with all of {list(space)}.")
            mean, sigma, options["cov"] = cmaes.get_warm_start_mgd(sources)
        return cmaes.CMA(mean, sigma, lr_adapt=self.lr_adapt, **options)


def _point(history: History, space: _Space, params: Mapping[str, Any]) -> Array:
    """A setting in the unit cube. A parameter that it lacks is at its distribution's centre."""
    shares = [
        _share(history, n, d, params[n]) if n in params else d.centre for n, d in space.items()
    ]
    return np.clip(shares, 0, 1)


def _share(history: History, name: str, distribution: NumericDistribution, value: float) -> float:
    return min(max(Codec(history, name, distribution).encode(value), 0.0), 1.0)
