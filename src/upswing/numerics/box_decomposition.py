"""Box decomposition: the part of objective space that no point dominates, as disjoint boxes.

Multi-objective acquisitions sum the hypervolume improvement over these boxes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.numerics import Array, Indices, Mask
from upswing.numerics.jit import compiled, helper
from upswing.numerics.pareto import undominated


@dataclass(frozen=True)
class Boxes:
    """For each of S samples, what lies above a reference point and is not dominated.

    Boxes share their edges, so each is kept as indices into a short list of levels.
    """

    levels: Array
    """The reference, then the front's values in rising order. (S, M, L)"""
    lower: Indices
    """(B, M)"""
    upper: Indices
    """L stands for infinity. (B, M)"""
    starts: Indices
    """Fantasy s owns the boxes from ``starts[s]`` to ``starts[s + 1]``. (S + 1,)"""

    @classmethod
    def above(cls, values: Array, counted: Mask, reference: Array) -> Self:
        """The boxes for the points (S, b, M) that are counted (S, b), and the reference (M,)."""
        samples, _, objectives = values.shape
        if objectives == 1:
            best = values[..., 0].max(axis=1, where=counted, initial=reference[0])
            lower = np.zeros((samples, 1), np.intp)
            return cls(best[:, None, None], lower, lower + 1, np.arange(samples + 1))
        front = undominated(values, counted & (values > reference).all(axis=2))
        # The rest become the reference, which dominates nothing, and sort to the end.
        values = np.where(front[..., None], values, reference)
        order = np.argsort(-values[..., 0], axis=1)[:, : front.sum(axis=1).max()]
        values = np.take_along_axis(values, order[..., None], axis=1)
        ranks = np.where(values > reference, values.argsort(axis=1).argsort(axis=1) + 1, 0)
        floor = np.broadcast_to(reference, (samples, 1, objectives))
        levels = np.concatenate([floor, np.sort(values, axis=1)], axis=1).transpose(0, 2, 1)
        return cls(np.ascontiguousarray(levels), *_carve(ranks))

    def corners(self) -> tuple[Array, Array, Mask]:
        """Lower and upper corners (S, most boxes, M), and which are real and not padding."""
        slots = self.starts[:-1, None] + np.arange(np.diff(self.starts).max())
        real = slots < self.starts[1:, None]
        slots = np.where(real, slots, self.starts[:-1, None])
        levels = np.pad(self.levels, [(0, 0), (0, 0), (0, 1)], constant_values=np.inf)
        lower, upper = (
            np.take_along_axis(levels.transpose(0, 2, 1), edge[slots], axis=1)
            for edge in (self.lower, self.upper)
        )
        return lower, upper, real & (upper > lower).all(axis=2)

    def log_sum(self, logs: Array) -> tuple[Array, Array]:
        """``log sum_box prod_objective (g(lower) - g(upper))`` (m, S), and its slopes in ``logs``.

        ``logs`` (m, S, M, L) is log g at each level, for a g that falls to zero at infinity.
        """
        if logs.shape[2:] == (1, 1):
            return logs[:, :, 0, 0], np.ones_like(logs)
        value = np.empty(logs.shape[:2])
        slopes = np.zeros_like(logs)
        _log_sum(logs, self.lower, self.upper, self.starts, value, slopes, np.empty(logs.shape[2]))
        return value, slopes


def _carve(ranks: Indices) -> tuple[Indices, Indices, Indices]:
    """Start from one box per sample, and cut away what each point (S, P, M) dominates.

    Taking points in falling order of the first objective keeps the pieces few.
    """
    samples, count, objectives = ranks.shape
    starts = np.zeros(samples + 1, np.intp)
    room = samples * objectives * (count + 1)
    while True:
        boxes = np.empty((2, room, objectives), np.intp)
        if _carve_into(np.ascontiguousarray(ranks), boxes, np.empty_like(boxes), starts):
            return boxes[0, : starts[-1]], boxes[1, : starts[-1]], starts
        room *= 4


@compiled
def _carve_into(ranks: Indices, boxes: Indices, hit: Indices, starts: Indices) -> bool:
    """Fill in the lower and upper corners (2, room, M), and the starts. False if room runs out."""
    samples, count, objectives = ranks.shape
    for s in range(samples):
        end = starts[s] + 1
        if end > boxes.shape[1]:
            return False
        for m in range(objectives):
            boxes[0, end - 1, m] = 0
            boxes[1, end - 1, m] = count + 1
        for point in range(count):
            hits = 0
            for box in range(starts[s], end):
                is_hit = True
                for m in range(objectives):
                    is_hit &= boxes[0, box, m] < ranks[s, point, m]
                if is_hit:
                    _copy(boxes, box, hit, hits)
                    hits += 1
                elif hits:
                    _copy(boxes, box, boxes, box - hits)
            end -= hits
            if end + hits * objectives > boxes.shape[1]:
                return False
            for m in range(objectives):
                edge = ranks[s, point, m]
                for box in range(hits):
                    # The part beyond the point in this objective is kept. The rest is cut further.
                    if edge < hit[1, box, m]:
                        _copy(hit, box, boxes, end)
                        boxes[0, end, m] = edge
                        hit[1, box, m] = edge
                        end += 1
        starts[s + 1] = end
    return True


@helper
def _copy(source: Indices, box: int, target: Indices, place: int) -> None:
    for m in range(source.shape[2]):
        target[0, place, m] = source[0, box, m]
        target[1, place, m] = source[1, box, m]


@compiled
def _log_sum(
    logs: Array,
    lower: Indices,
    upper: Indices,
    starts: Indices,
    value: Array,
    slopes: Array,
    kept: Array,
) -> None:
    points, samples, objectives, levels = logs.shape
    for i in range(points):
        for s in range(samples):
            # The product of g at its lower corner bounds a box. Far below the top, it is skipped.
            top = -np.inf
            for box in range(starts[s], starts[s + 1]):
                bound = 0.0
                for m in range(objectives):
                    bound += logs[i, s, m, lower[box, m]]
                top = bound if bound > top else top
            total = 1e-300
            for box in range(starts[s], starts[s + 1]):
                bound = -top
                for m in range(objectives):
                    bound += logs[i, s, m, lower[box, m]]
                if bound < -40.0:
                    continue
                term = math.exp(bound)
                for m in range(objectives):
                    kept[m] = 1.0
                    if upper[box, m] < levels:
                        drop = logs[i, s, m, upper[box, m]] - logs[i, s, m, lower[box, m]]
                        kept[m] = -math.expm1(drop) if drop < 0.0 else 0.0
                    term *= kept[m]
                if term > 0.0:
                    total += term
                    for m in range(objectives):
                        slopes[i, s, m, lower[box, m]] += term / kept[m]
                        if upper[box, m] < levels:
                            slopes[i, s, m, upper[box, m]] -= term / kept[m] - term
            value[i, s] = top + math.log(total)
            for m in range(objectives):
                for level in range(levels):
                    slopes[i, s, m, level] /= total
