"""Monte Carlo estimates of the improvement from a whole batch, with smooth, fat-tailed pieces.

Each step returns its value and its pullback. Arrays lead with the member of the batch and end
with the sample (Ament et al. 2023, sections 4.2 to 4.4).
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.fantasies import Outlook
from upswing.numerics import Array, Mask
from upswing.numerics.smooth import fatmax, fatmin, log_fatplus, log_fatstep, log_sum_exp

_Gains = tuple[Array, Callable[[Array], tuple[Array, Array]]]
"""Each sample's log gain (S,), and the way back to the objectives and the log feasibility."""


@dataclass(frozen=True)
class Temperatures:
    """The smoothing of ``max(x, 0)``, of the maximum over a batch, and of a constraint's step.

    BoTorch calls them ``tau_relu``, ``tau_max`` and ``eta``. All zero gives the log of the plain
    Monte Carlo estimator.
    """

    improvement: float = 1e-6
    maximum: float = 1e-2
    feasibility: float = 1e-3


@dataclass(frozen=True)
class BatchImprovement(Acquisition):
    """The Monte Carlo log expected improvement of a batch (Ament et al. 2023).

    It is `qLogEI`, `qLogNEI`, `qLogEHVI` or `qLogNEHVI`, with any constraints, as the `Outlook`
    decides. A point is a whole batch, flattened to (q d,). With several objectives the cost grows
    as 2^q.
    """

    outlook: Outlook
    temperatures: Temperatures = Temperatures()
    logarithmic = True

    def value(self, x: Array) -> Array:
        return np.array([self._evaluate(row)[0] for row in x])

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        pairs = [(value, gradient()) for value, gradient in map(self._evaluate, x)]
        return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])

    def _evaluate(self, row: Array) -> tuple[Array, Callable[[], Array]]:
        outlook = self.outlook
        count = len(outlook.goal.objectives)
        batch = row.reshape(outlook.batch_samples.shape[2], -1)
        drawn = [
            o.sample(batch, z)
            for o, z in zip(outlook.fantasies, outlook.batch_samples, strict=True)
        ]
        samples = np.array([each[0] for each in drawn])
        # Each output becomes a score or a slack, whose slope in the sample is 1 or -1.
        signs: list[float | Array] = [1.0] * len(samples)
        for k, target in outlook.goal.targets.items():
            signs[k] = np.sign(target - samples[k])
            samples[k] = -np.abs(samples[k] - target)
        for k, gate in enumerate(outlook.goal.gates, count):
            samples[k], signs[k] = gate.slack(samples[k])
        passed, by_slack = log_fatstep(samples[count:], self.temperatures.feasibility)
        step = self._best_gain if count == 1 else self._volume_gain
        gains, through_gains = step(samples[:count], passed.sum(axis=0))
        value, weights = log_sum_exp(gains)

        def gradient() -> Array:
            by_objectives, by_passed = through_gains(weights)
            outputs = zip(drawn, [*by_objectives, *(by_passed * by_slack)], signs, strict=True)
            parts = [pullback(by * sign) for (_, pullback), by, sign in outputs]
            return np.sum(parts, axis=0).ravel()

        return value - math.log(len(gains)), gradient

    def _best_gain(self, values: Array, passed: Array) -> _Gains:
        """The largest feasible improvement in the batch. ``values`` is (1, q, S)."""
        best = self.outlook.boxes.levels[:, 0, 0]
        gains, by_value = log_fatplus(values[0] - best, self.temperatures.improvement)
        largest, shares = fatmax(gains + passed, self.temperatures.maximum, axis=0)
        return largest, lambda by: ((by * shares * by_value)[None], by * shares)

    def _volume_gain(self, values: Array, passed: Array) -> _Gains:
        """The volume added in each box, by inclusion and exclusion. ``values`` is (M, q, S)."""
        lower, log_sides, padding = self._boxes
        heights = values.transpose(1, 0, 2)[:, :, None] - lower
        reach, by_height = log_fatplus(heights, self.temperatures.improvement)
        subsets = _subsets(len(passed))
        smooth = self.temperatures.maximum
        terms = []
        slopes = []
        for members in subsets:
            shared, by_member = fatmin(reach[members], smooth, axis=0)
            sides, by_side = fatmin(
                np.stack(np.broadcast_arrays(shared, log_sides)), smooth, axis=0
            )
            terms.append(sides.sum(axis=0) + passed[members].sum(axis=0))
            slopes.append(by_member * by_side[0])
        odd = np.array([len(members) % 2 == 1 for members in subsets])
        volumes, by_term = _log_difference(np.array(terms), odd)
        total, by_box = log_sum_exp(volumes + padding, axis=0)

        def pullback(by: Array) -> tuple[Array, Array]:
            by_reach = np.zeros_like(reach)
            by_passed = np.zeros_like(passed)
            for members, slope, weight in zip(subsets, slopes, by * by_box * by_term, strict=True):
                by_reach[members] += weight * slope
                by_passed[members] += weight.sum(axis=0)
            return (by_reach * by_height).sum(axis=2).transpose(1, 0, 2), by_passed

        return total, pullback

    @cached_property
    def _boxes(self) -> tuple[Array, Array, Array]:
        """Lower corners and log sides (M, B, S), and minus infinity for padding (B, S)."""
        lower, upper, real = self.outlook.boxes.corners()
        log_sides = np.log(np.clip(upper - lower, 1e-300, 1e10))
        return lower.T.copy(), log_sides.T.copy(), np.where(real.T, 0.0, -np.inf)


def _subsets(size: int) -> list[list[int]]:
    members = range(size)
    return [list(chosen) for k in members for chosen in itertools.combinations(members, k + 1)]


def _log_difference(logs: Array, added: Mask) -> tuple[Array, Array]:
    """The log of the added terms less the others, along the first axis, and its slopes."""
    top = logs.max(axis=0)
    terms = np.exp(logs - top) * np.where(added, 1.0, -1.0)[:, None, None]
    total = terms.sum(axis=0)
    # Smoothing can make the others outweigh the added ones by a hair.
    floored = np.maximum(total, 1e-15)
    return top + np.log(floored), terms * np.where(total > 1e-15, 1 / floored, 0.0)
