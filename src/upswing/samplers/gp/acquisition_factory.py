"""The acquisition factory: from the sampler's options and a study's model to acquisitions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from upswing import acquisition as acq
from upswing.acquisition.fantasies import folded
from upswing.gp.noise import MATERIAL_NOISE
from upswing.history import scores_of
from upswing.numerics import Array
from upswing.samplers.gp.options import IMPROVEMENTS, GPOptions
from upswing.surrogate import ModelList, StudyModel

_JOINT_SAMPLES = 2048
_JOINT_VOLUME_SAMPLES = 128
_MOST_JOINT_TERMS = 1000
"""Subsets of the batch times boxes. Past this, a batch for several objectives stays greedy."""
_OPTIMA = 8
"""Samples of the maximum or of the Pareto front, for GIBBON and JES."""


class AcquisitionFactory:
    """Builds acquisitions that average over the ensemble, and mind pending trials and risk."""

    def __init__(
        self,
        options: GPOptions,
        model: StudyModel,
        log_weight: acq.Acquisition | None,
        search: acq.Search,
        avoided: Array,
    ) -> None:
        pending = model.data.pending
        # What a trial finds under other conditions is nothing that this one has to beat.
        is_comparable = model.encoder.has_the_conditions(pending)
        avoided = np.vstack([avoided, pending[~is_comparable]])
        self._parts = [
            _MemberFactory(options, model, each, search, avoided) for each in model.model_lists()
        ]
        self._log_weight, self._pending, self._rng = log_weight, pending[is_comparable], search.rng
        self._is_thompson = options.acquisition == "thompson"

    def of_point(self, chosen: Array) -> acq.Acquisition:
        """The acquisition of one more point, after those chosen for the same batch."""
        # An average of draws would be no draw, and too timid.
        parts = (
            [self._parts[self._rng.integers(len(self._parts))]]
            if self._is_thompson
            else self._parts
        )
        pending = np.vstack([self._pending, chosen])
        function = acq.average([part.of_point(pending) for part in parts])
        return acq.weighed(function, self._log_weight) if self._log_weight else function

    def of_batch(self, size: int) -> acq.Acquisition | None:
        """The acquisition of flattened batches, unless that would take too long to work out."""
        parts = [each for part in self._parts if (each := part.of_batch(self._pending, size))]
        if not parts:
            return None
        if self._log_weight is None:
            return acq.average(parts)
        return acq.weighed(acq.average(parts), acq.MemberMean(self._log_weight, size))


class _MemberFactory:
    """Builds the acquisitions of one member of the ensemble."""

    def __init__(
        self,
        options: GPOptions,
        model: StudyModel,
        member: ModelList,
        search: acq.Search,
        avoided: Array,
    ) -> None:
        self._options, self._rows, self._search = options, model.data.rows, search
        self._baseline = model.encoder.under_the_conditions(self._rows.x[self._rows.allowed])
        values = member.objectives[0].process.targets[: len(self._rows.x)][self._rows.allowed]
        self._best = -np.inf if model.encoder.context else values.max(initial=-np.inf)
        levels = (model.target(k, each) for k, each in enumerate(member.objectives))
        self._targets = {k: level for k, level in enumerate(levels) if level is not None}
        # Nothing is known of the values at failures, but going back would teach nothing either.
        self._models = [each.process.observing(avoided) for each in member.objectives]
        self._gates = [
            acq.Gate(each.process.observing(avoided), each.level)
            for each in member.constraints.values()
        ]
        is_usual = options.acquisition == "logei" and not options.saas and not self._gates
        is_single = len(model.objectives) == 1 and self._best > -np.inf
        self._curves, self._avoided = model.curves if is_usual and is_single else None, avoided
        self._reference = None
        if options.reference_point is not None and len(self._models) > 1:
            scores = scores_of(model.objectives, options.reference_point)
            warped = [each.warp(scores[k]) for k, each in enumerate(member.objectives)]
            self._reference = np.array(
                [folded(y, self._targets.get(k)) for k, y in enumerate(warped)]
            )

    def of_point(self, pending: Array) -> acq.Acquisition:
        name, xi = self._options.acquisition, self._options.xi
        if name not in IMPROVEMENTS:
            return self._other(pending)
        if self._curves:
            best = self._rows.scores[self._rows.allowed, 0].max()
            return self._curves.log_ei(best, pending, self._avoided, xi)
        rule: Callable[[float | Array], acq.Rule] = acq.LogPI if name.endswith("pi") else acq.LogEI
        function: acq.Acquisition
        if len(pending) or not self._is_plain:
            outlook = acq.Outlook.draw(self._goal, self._search.rng, pending, margin=xi)
            function = acq.Improvement(outlook, rule)
        else:
            function = acq.Pointwise(self._models[0], rule(self._best + xi))
        return function if name.startswith("log") else acq.exponentiated(function)

    def of_batch(self, pending: Array, size: int) -> acq.Acquisition | None:
        if self._curves:
            return None
        samples = _JOINT_SAMPLES
        if (objectives := len(self._models)) > 1:
            boxes = (objectives - 1) ** 2 * (len(self._goal.baseline) + len(pending) + 1)
            if 2**size * boxes > _MOST_JOINT_TERMS:
                return None
            samples = _JOINT_VOLUME_SAMPLES
        rng, xi = self._search.rng, self._options.xi
        outlook = acq.Outlook.draw(self._goal, rng, pending, samples=samples, batch=size, margin=xi)
        if self._options.acquisition == "logei":
            return acq.BatchImprovement(outlook)
        return acq.exponentiated(acq.BatchImprovement(outlook, acq.Temperatures(0, 0, 1e-3)))

    @property
    def _is_plain(self) -> bool:
        """One objective, no constraint and a known best: one fantasy and one box."""
        alone = len(self._models) == 1 and not self._gates and not self._targets
        return alone and self._models[0].noise <= MATERIAL_NOISE and self._best > -np.inf

    @cached_property
    def _goal(self) -> acq.Goal:
        return acq.Goal.of(
            self._models,
            self._baseline,
            self._search.rng,
            self._gates,
            self._reference,
            self._targets,
        )

    def _other(self, pending: Array) -> acq.Acquisition:
        """Thompson sampling, UCB or entropy search."""
        model, name = self._models[0], self._options.acquisition
        if name == "thompson":
            return acq.thompson(model, self._search.rng, self._gates, self._floor)
        function: acq.Acquisition
        if name == "ucb":
            function = acq.Pointwise(
                model.observing(pending), acq.UCB(self._options.kappa, self._floor)
            )
        elif name == "gibbon":
            function = acq.gibbon(model, self._optima[1], pending)
        elif len(self._models) > 1:
            believers = [each.observing(pending) for each in self._models]
            function = acq.pareto_jes(believers, self._fronts, self._goal.reference)
        else:
            function = acq.jes(model.observing(pending), *self._optima)
        chances = [acq.Pointwise(gate.model, acq.LogPI(gate.level)) for gate in self._gates]
        return acq.weighed(function, acq.total(chances)) if chances else function

    @property
    def _floor(self) -> float:
        return float(self._models[0].targets.min())

    @cached_property
    def _fronts(self) -> list[acq.ParetoSample]:
        return [acq.ParetoSample.draw(self._goal, self._search) for _ in range(_OPTIMA)]

    @cached_property
    def _optima(self) -> tuple[Array, Array]:
        """Where some draws from the posterior peak, and how high."""
        quick = replace(self._search, effort=acq.Effort(64, 1, 15), tried=acq.Tried())
        draws = [acq.thompson(self._models[0], quick.rng, self._gates) for _ in range(_OPTIMA)]
        points = np.array([quick.maximize(draw) for draw in draws])
        heights = [draw.value(point[None])[0] for draw, point in zip(draws, points, strict=True)]
        return points, np.maximum(heights, self._floor)
