"""What a new point has to beat, in each of several scenarios."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from upswing.gp import GaussianProcess, Scenarios
from upswing.numerics import Array, Mask, linalg
from upswing.numerics.boxes import Boxes, undominated
from upswing.numerics.sequences import normals

MATERIAL_NOISE = 1e-4
"""With less noise than this, a model's values at observed points are taken as known."""
_HOPELESS = 30.0
"""While nothing is feasible, the value to beat lies this far below the worst. Gains then hardly
differ, and the chance of being feasible decides."""
_PRUNING_SAMPLES = 256
_MOST_CONTENDERS = 96


class Gate(NamedTuple):
    """A constraint: a model, and the level that it must exceed."""

    model: GaussianProcess
    level: float


@dataclass(frozen=True)
class Goal:
    """Independent models of the objectives and constraints, and the points that are in the lead."""

    objectives: tuple[GaussianProcess, ...]
    gates: tuple[Gate, ...]
    baseline: Array
    """Observed points that may be the best. (b, d)"""
    means: Array
    """Each objective, then each constraint, at the baseline. (b, outputs)"""
    reference: Array
    """Only what exceeds this point counts. (M,)"""

    @classmethod
    def of(
        cls,
        objectives: Sequence[GaussianProcess],
        observed: Array,
        rng: np.random.Generator,
        gates: Sequence[Gate] = (),
        reference: Array | None = None,
    ) -> "Goal":
        """The goal of beating the observed points (n, d), pruned to those that may be best.

        With several objectives, the reference defaults to a tenth of the Pareto front's range
        below its worst values.
        """
        models = [*objectives, *(gate.model for gate in gates)]
        means, sds = np.transpose([model.predict(observed) for model in models], (1, 2, 0))
        goal = cls(tuple(objectives), tuple(gates), observed, means, np.empty(0))
        leading = goal.leaders(means[None])[0]
        if reference is None:
            reference = _reference(means[leading, : len(objectives)], objectives)
        noisy = np.array([model.noise > MATERIAL_NOISE for model in models])
        if noisy.any() and len(observed):
            rows = goal._contenders(leading, sds * noisy)
            leading[rows] |= goal._only(rows)._winners(rng)
        return replace(goal._only(leading), reference=reference)

    @property
    def models(self) -> list[GaussianProcess]:
        return [*self.objectives, *(gate.model for gate in self.gates)]

    def feasible(self, values: Array) -> Mask:
        """(..., outputs) to (...)."""
        levels = np.array([gate.level for gate in self.gates])
        return np.asarray((values[..., len(self.objectives) :] >= levels).all(axis=-1))

    def leaders(self, values: Array) -> Mask:
        """The feasible Pareto set of each scenario. (S, b, outputs) to (S, b)."""
        return undominated(values[..., : len(self.objectives)], self.feasible(values))

    def _only(self, rows: Mask) -> Self:
        return replace(self, baseline=self.baseline[rows], means=self.means[rows])

    def _contenders(self, leading: Mask, sds: Array) -> Mask:
        """The leaders, and the points that trail them least when given the benefit of the doubt."""
        hopes, count = self.means + 2 * sds, len(self.objectives)
        gaps = self.means[leading, None, :count] - hopes[:, :count]
        deficit = gaps.min(axis=2).max(axis=0, initial=-np.inf)
        deficit[~self.feasible(hopes)] = np.inf
        cutoff = np.sort(deficit)[:_MOST_CONTENDERS][-1]
        return leading | (deficit <= min(cutoff, 4 * sds[:, :count].max()))

    def _winners(self, rng: np.random.Generator) -> Mask:
        """The baseline points that lead in any of many joint samples."""
        values = np.tile(self.means, (_PRUNING_SAMPLES, 1, 1))
        for k, model in enumerate(self.models):
            if model.noise > MATERIAL_NOISE and len(self.baseline):
                covariance = model.predict_jointly(self.baseline)[1]
                factor = linalg.cholesky(covariance, model.kernel.variance)
                values[..., k] += rng.standard_normal(values.shape[:2]) @ factor.T
        return self.leaders(values).max(axis=0)


@dataclass(frozen=True)
class Outlook:
    """A goal under scenarios for the pending points and, where there is noise, the baseline."""

    goal: Goal
    outputs: tuple[Scenarios, ...]
    """Each objective, then each constraint."""
    boxes: Boxes
    spare: Array
    """Normals for sampling a batch, spread evenly with the scenarios'. (outputs, S, q)"""

    @classmethod
    def draw(
        cls,
        goal: Goal,
        rng: np.random.Generator,
        pending: Array | None = None,
        *,
        samples: int = 32,
        batch: int = 0,
        margin: float = 0.0,
    ) -> Self:
        """Draw the scenarios, or just one if nothing is uncertain. ``margin`` raises the bar."""
        pending = goal.baseline[:0] if pending is None else pending
        points, models = np.vstack([goal.baseline, pending]), goal.models
        firsts = [0 if model.noise > MATERIAL_NOISE else len(goal.baseline) for model in models]
        widths = [len(points) - first for first in firsts]
        draws = normals(samples, len(models) * batch + sum(widths), rng)
        spare, *parts = np.split(draws, np.cumsum([len(models) * batch, *widths[:-1]]), axis=1)
        count = samples if any(widths) else 1
        values = np.empty((count, len(points), len(models)))
        values[:, : len(goal.baseline)] = goal.means
        outputs = []
        for k, (model, first, part) in enumerate(zip(models, firsts, parts, strict=True)):
            outputs.append(Scenarios.draw(model, points[first:], part[:count]))
            values[:, first:, k] = outputs[k].values
        front = values[..., : len(goal.objectives)] + margin
        boxes = Boxes.above(front, goal.feasible(values), goal.reference)
        return cls(goal, tuple(outputs), boxes, np.array(np.split(spare, len(models), axis=1)))

    def first(self, count: int) -> "Outlook":
        """Only the first scenarios."""
        outputs = tuple(
            Scenarios(each.process, each.normals[:count], each.values[:count])
            for each in self.outputs
        )
        boxes = replace(
            self.boxes, levels=self.boxes.levels[:count], starts=self.boxes.starts[: count + 1]
        )
        return Outlook(self.goal, outputs, boxes, self.spare[:, :count])


def _reference(front: Array, objectives: Sequence[GaussianProcess]) -> Array:
    if len(front) == 0 or len(objectives) == 1:
        return np.array([model.targets.min() - _HOPELESS for model in objectives])
    span = np.ptp(front, axis=0)
    return front.min(axis=0) - np.where(span > 0, 0.1 * span, 0.5)
