"""From the sampler's options and a belief to acquisition functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from upswing import acquisition as acq
from upswing.acquisition.outlook import MATERIAL_NOISE
from upswing.numerics import Array
from upswing.samplers.gp.models import Belief
from upswing.samplers.gp.results import Results
from upswing.samplers.gp.sampler import IMPROVEMENTS, GPSampler

_JOINT_SAMPLES = 2048
_JOINT_VOLUME_SAMPLES = 128
_MOST_JOINT_TERMS = 1000
"""Subsets of the batch times boxes. Past this, a batch for several objectives stays greedy."""
_OPTIMA = 8
"""Samples of the maximum, for GIBBON and JES."""


class Worth:
    """What further points are worth over all beliefs, given the running trials and the risk."""

    def __init__(
        self,
        sampler: GPSampler,
        beliefs: Sequence[Belief],
        promise: acq.Acquisition | None,
        results: Results,
        search: acq.Search,
        reference: Array | None,
    ) -> None:
        self._parts = [_Believed(sampler, each, results, search, reference) for each in beliefs]
        self._promise, self._running, self._rng = promise, results.running, search.rng
        self._draws = sampler.acquisition == "thompson"
        self.noise = beliefs[0].objectives[0].process.noise

    def of_point(self, chosen: Array) -> acq.Acquisition:
        """The worth of one more point, after those chosen for the same batch."""
        # An average of draws would be no draw, and too timid.
        parts = [self._parts[self._rng.integers(len(self._parts))]] if self._draws else self._parts
        worth = acq.average([part.of_point(np.vstack([self._running, chosen])) for part in parts])
        return acq.weighed(worth, self._promise) if self._promise else worth

    def of_batch(self, size: int) -> acq.Acquisition | None:
        """The worth of flattened batches, unless that would take too long to work out."""
        parts = [worth for part in self._parts if (worth := part.of_batch(self._running, size))]
        if not parts:
            return None
        if self._promise is None:
            return acq.average(parts)
        return acq.weighed(acq.average(parts), acq.MemberMean(self._promise, size))


class _Believed:
    """What further points are worth under one belief, given those that are pending."""

    def __init__(
        self,
        sampler: GPSampler,
        belief: Belief,
        results: Results,
        search: acq.Search,
        reference: Array | None,
    ) -> None:
        self._sampler, self._results, self._search = sampler, results, search
        targets = belief.objectives[0].process.targets[: len(results.x)]
        self._best = targets[results.allowed].max(initial=-np.inf)
        # Nothing is known of the values at bad points, but going back would teach nothing either.
        self._models = [each.process.observing(results.bad) for each in belief.objectives]
        self._gates = [
            acq.Gate(each.process.observing(results.bad), each.level)
            for each in belief.constraints.values()
        ]
        self._reference = None
        if reference is not None and len(self._models) > 1:
            pairs = zip(belief.objectives, reference, strict=True)
            self._reference = np.array([each.warp(level) for each, level in pairs])

    def of_point(self, pending: Array) -> acq.Acquisition:
        name, xi = self._sampler.acquisition, self._sampler.xi
        if name not in IMPROVEMENTS:
            return self._rival(pending)
        rule: Callable[[float | Array], acq.Rule] = acq.LogPI if name.endswith("pi") else acq.LogEI
        worth: acq.Acquisition
        if len(pending) or not self._is_plain:
            outlook = acq.Outlook.draw(self._goal, self._search.rng, pending, margin=xi)
            worth = acq.Improvement(outlook, rule)
        else:
            worth = acq.Pointwise(self._models[0], rule(self._best + xi))
        return worth if name.startswith("log") else acq.exponentiated(worth)

    def of_batch(self, pending: Array, size: int) -> acq.Acquisition | None:
        samples = _JOINT_SAMPLES
        if (objectives := len(self._models)) > 1:
            boxes = (objectives - 1) ** 2 * (len(self._goal.baseline) + len(pending) + 1)
            if 2**size * boxes > _MOST_JOINT_TERMS:
                return None
            samples = _JOINT_VOLUME_SAMPLES
        outlook = acq.Outlook.draw(
            self._goal,
            self._search.rng,
            pending,
            samples=samples,
            batch=size,
            margin=self._sampler.xi,
        )
        if self._sampler.acquisition == "logei":
            return acq.BatchImprovement(outlook)
        return acq.exponentiated(acq.BatchImprovement(outlook, acq.Temperatures(0, 0, 1e-3)))

    @property
    def _is_plain(self) -> bool:
        """One objective, no constraint and a known best: one scenario and one box."""
        alone = len(self._models) == 1 and not self._gates
        return alone and self._models[0].noise <= MATERIAL_NOISE and self._best > -np.inf

    @cached_property
    def _goal(self) -> acq.Goal:
        observed = self._results.x[self._results.allowed]
        return acq.Goal.of(self._models, observed, self._search.rng, self._gates, self._reference)

    def _rival(self, pending: Array) -> acq.Acquisition:
        model, name = self._models[0], self._sampler.acquisition
        if name == "thompson":
            return acq.thompson(model, self._search.rng, self._gates, self._floor)
        worth: acq.Acquisition
        if name == "ucb":
            worth = acq.Pointwise(
                model.observing(pending), acq.UCB(self._sampler.kappa, self._floor)
            )
        elif name == "gibbon":
            worth = acq.gibbon(model, self._optima[1], pending)
        else:
            worth = acq.jes(model.observing(pending), *self._optima)
        chances = [acq.Pointwise(gate.model, acq.LogPI(gate.level)) for gate in self._gates]
        return acq.weighed(worth, acq.total(chances)) if chances else worth

    @property
    def _floor(self) -> float:
        return float(self._models[0].targets.min())

    @cached_property
    def _optima(self) -> tuple[Array, Array]:
        """Where some draws from the posterior peak, and how high."""
        quick = replace(self._search, effort=acq.Effort(64, 1, 15), tried=acq.Tried())
        draws = [acq.thompson(self._models[0], quick.rng, self._gates) for _ in range(_OPTIMA)]
        points = np.array([quick.maximize(draw) for draw in draws])
        heights = [draw.value(point[None])[0] for draw, point in zip(draws, points, strict=True)]
        return points, np.maximum(heights, self._floor)
