"""Incumbents, and fantasies of them: what a point must beat under noise and pending points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from upswing.acquisition.analytic import LogWithin, Pointwise
from upswing.gp import FantasyModel, GaussianProcess
from upswing.gp.model import over_draws
from upswing.gp.noise import MATERIAL_NOISE
from upswing.numerics import Array, Mask
from upswing.numerics.box_decomposition import Boxes
from upswing.numerics.pareto import undominated
from upswing.numerics.sequences import normals

_FAR_BELOW = 30.0
"""While nothing is feasible, the value to beat lies this far below the worst. Gains then hardly
differ, and the chance of being feasible decides."""
_PRUNING_SAMPLES = 256
_MOST_CONTENDERS = 96


class Gate(NamedTuple):
    """An outcome constraint: a model, which must lie above a level and below any ceiling."""

    model: GaussianProcess
    level: float
    ceiling: float = np.inf

    @property
    def log_chance(self) -> Pointwise:
        """The log probability that a point meets it."""
        return Pointwise(self.model, LogWithin(self.level, self.ceiling))

    def slack(self, values: Array) -> tuple[Array, Array]:
        """How far values lie inside the nearer limit, and the slope of that, which is 1 or -1."""
        above = values - self.level
        below = self.ceiling - values
        return np.minimum(above, below), np.where(above < below, 1.0, -1.0)


@dataclass(frozen=True)
class Goal:
    """A model list with its incumbents: one GP for each objective and each outcome constraint."""

    objectives: tuple[GaussianProcess, ...]
    gates: tuple[Gate, ...]
    baseline: Array
    """The observed points that may be the incumbent, or on the Pareto front. (b, d)"""
    means: Array
    """Each objective, then each constraint, at the baseline. (b, outputs)"""
    reference: Array
    """The reference point. Only what exceeds it counts. (M,)"""
    front: Array | None = None
    """Feasible values that are known to be reached, beside the baseline's. (f, M)"""
    targets: Mapping[int, float] = field(default_factory=dict)
    """The objectives whose score is minus their distance from a value, and those values."""

    @classmethod
    def of(
        cls,
        objectives: Sequence[GaussianProcess],
        observed: Array,
        rng: np.random.Generator,
        gates: Sequence[Gate] = (),
        reference: Array | None = None,
        targets: Mapping[int, float] | None = None,
    ) -> "Goal":
        """The goal of beating the observed points (n, d), pruned to those that may be best.

        With several objectives, the reference point defaults to the worst observed values, and at
        least a tenth of the Pareto front's range below the front.
        """
        models = [*objectives, *(gate.model for gate in gates)]
        moments = [list(map(over_draws, model.predict(observed))) for model in models]
        means, sds = np.transpose(moments, (1, 2, 0))
        goal = cls(
            tuple(objectives), tuple(gates), observed, means, np.empty(0), None, targets or {}
        )
        leading = goal.incumbents(means[None])[0]
        if reference is None:
            worst = [folded(m.targets, goal.targets.get(k)).min() for k, m in enumerate(objectives)]
            reference = _reference(goal.scores(means[leading]), np.array(worst))
        noisy = np.array([is_noisy(model) for model in models])
        if noisy.any() and len(observed):
            rows = goal._contenders(leading, np.where(noisy, sds, 0.0))
            leading[rows] |= goal._winners(rows, rng)
        return replace(goal._only(leading), reference=reference)

    @property
    def models(self) -> list[GaussianProcess]:
        return [*self.objectives, *(gate.model for gate in self.gates)]

    def scores(self, values: Array) -> Array:
        """(..., outputs) to (..., M)."""
        scores = values[..., : len(self.objectives)].copy()
        for k, target in self.targets.items():
            scores[..., k] = folded(scores[..., k], target)
        return scores

    def feasible(self, values: Array, margins: Array | None = None) -> Mask:
        """(..., outputs) to (...). Each value may miss its limit by so much of a margin."""
        feasible = np.ones(values.shape[:-1], bool)
        for k, gate in enumerate(self.gates, len(self.objectives)):
            feasible &= gate.slack(values[..., k])[0] >= (0 if margins is None else -margins[:, k])
        return feasible

    def incumbents(self, values: Array) -> Mask:
        """The feasible Pareto set of each fantasy. (S, b, outputs) to (S, b)."""
        return undominated(self.scores(values), self.feasible(values))

    def _only(self, rows: Mask) -> Self:
        return replace(self, baseline=self.baseline[rows], means=self.means[rows])

    def _contenders(self, leading: Mask, sds: Array) -> Mask:
        """The incumbents, and the points whose upper confidence bounds trail them least."""
        scores = self.scores(self.means)
        count = len(self.objectives)
        gaps = scores[leading, None] - (scores + 2 * sds[:, :count])
        deficit = gaps.min(axis=2).max(axis=0, initial=-np.inf)
        deficit[~self.feasible(self.means, 2 * sds)] = np.inf
        cutoff = np.sort(deficit)[:_MOST_CONTENDERS][-1]
        return leading | (deficit <= min(cutoff, 4 * sds[:, :count].max()))

    def _winners(self, rows: Mask, rng: np.random.Generator) -> Mask:
        """Which of these baseline points lead in any of many joint samples."""
        values = np.tile(self.means[rows], (_PRUNING_SAMPLES, 1, 1))
        for k, model in enumerate(self.models):
            if is_noisy(model) and rows.any():
                normals = rng.standard_normal(values.shape[:2])
                values[..., k] = FantasyModel.draw(model, self.baseline[rows], normals).values
        return self.incumbents(values).max(axis=0)


@dataclass(frozen=True)
class Outlook:
    """Fantasy models of a `Goal`, with the box decomposition of each fantasy's Pareto front.

    A fantasy is a joint sample at the pending points and, where there is noise, at the baseline.
    """

    goal: Goal
    fantasies: tuple[FantasyModel, ...]
    """Each objective, then each constraint."""
    boxes: Boxes
    batch_samples: Array
    """Base samples for a batch, spread evenly with the fantasies'. (outputs, S, q)"""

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
        """Draw so many fantasies, or fewer if all is certain. Gains must exceed ``margin``."""
        pending = goal.baseline[:0] if pending is None else pending
        points = np.vstack([goal.baseline, pending])
        models = goal.models
        draws = math.lcm(*(model.draws for model in models))
        samples += -samples % draws
        firsts = [0 if is_noisy(model) else len(goal.baseline) for model in models]
        widths = [len(points) - first for first in firsts]
        base = normals(samples, len(models) * batch + sum(widths), rng)
        of_batch, *parts = np.split(base, np.cumsum([len(models) * batch, *widths[:-1]]), axis=1)
        count = samples if any(widths) or (batch and draws > 1) else draws
        outputs = tuple(
            FantasyModel.draw(model, points[first:], part[:count])
            for model, first, part in zip(models, firsts, parts, strict=True)
        )
        boxes = _boxes(goal, outputs, len(pending), margin)
        return cls(goal, outputs, boxes, np.array(np.split(of_batch, len(models), axis=1)))

    def extended(self, pending: Array, rng: np.random.Generator, margin: float = 0.0) -> "Outlook":
        """The same fantasies, continued to the last of the pending points. They have the others."""
        base = normals(len(self.boxes.levels), len(self.fantasies), rng)
        outputs = tuple(
            each.extended(pending[-1:], base[:, [k]]) for k, each in enumerate(self.fantasies)
        )
        boxes = _boxes(self.goal, outputs, len(pending), margin)
        return Outlook(self.goal, outputs, boxes, self.batch_samples)

    def first(self, count: int) -> "Outlook":
        """Only the first fantasies, with as many more as give each draw an equal share."""
        count += -count % math.lcm(*(model.draws for model in self.goal.models))
        outputs = tuple(
            FantasyModel(each.process, each.base_samples[:count], each.values[:count])
            for each in self.fantasies
        )
        boxes = replace(
            self.boxes, levels=self.boxes.levels[:count], starts=self.boxes.starts[: count + 1]
        )
        return Outlook(self.goal, outputs, boxes, self.batch_samples[:, :count])


def is_noisy(model: GaussianProcess) -> bool:
    """Whether a model's values at the observed points are in doubt."""
    return bool(np.max(model.noise) > MATERIAL_NOISE)


def folded(values: Array, target: float | None) -> Array:
    """The scores of a model's values: minus their distances from the target, if there is one."""
    return values if target is None else -np.abs(values - target)


def _boxes(goal: Goal, outputs: Sequence[FantasyModel], pending: int, margin: float) -> Boxes:
    """What lies beyond each fantasy of the baseline and of so many pending points, by a margin."""
    count = len(outputs[0].values)
    points = len(goal.baseline) + pending
    values = np.empty((count, points, len(outputs)))
    values[:, : len(goal.baseline)] = goal.means
    for k, output in enumerate(outputs):
        values[:, points - output.values.shape[1] :, k] = output.values
    front = goal.scores(values)
    feasible = goal.feasible(values)
    if goal.front is not None:
        front = np.hstack([front, np.tile(goal.front, (count, 1, 1))])
        feasible = np.hstack([feasible, np.ones((count, len(goal.front)), bool)])
    return Boxes.above(front + margin, feasible, goal.reference)


def _reference(front: Array, worst: Array) -> Array:
    if len(front) == 0 or len(worst) == 1:
        return worst - _FAR_BELOW
    span = np.ptp(front, axis=0)
    beyond = front.min(axis=0) - np.where(span > 0, 0.1 * span, 0.5)
    # A reference close to the front gives no credit for extending it, so its ends are never found.
    return np.minimum(beyond, worst)
