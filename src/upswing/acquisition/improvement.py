"""Expected improvement and expected hypervolume improvement of one point, exact in each fantasy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from upswing.acquisition.analytic import LogEI, NearTarget, Rule
from upswing.acquisition.base import Acquisition
from upswing.acquisition.fantasies import Outlook
from upswing.numerics import Array
from upswing.numerics.smooth import log_sum_exp

_ROUGH_FANTASIES = 6
_CELLS = 2**18
"""Levels evaluated at once, which bounds the memory."""

_Pairs = Sequence[tuple[Array, Array]]


@dataclass(frozen=True)
class Improvement(Acquisition):
    """The log expected improvement of one more point, for every member of the LogEI family.

    It is ``log mean_s [P(feasible | s) sum_box prod_objective (EI(lower) - EI(upper))]``,
    over the fantasies s.

    LogEI is one fantasy and one box. Constraints make it LogCEI, pending points greedy qLogEI,
    noise qLogNEI, and several objectives the hypervolume forms of each, all with no smoothing.
    With ``rule=LogPI`` it is the chance of any improvement.
    """

    outlook: Outlook
    rule: Callable[[Array], Rule] = LogEI
    logarithmic = True

    def value(self, x: Array) -> Array:
        cells = len(x) * self.outlook.boxes.levels.size
        blocks = np.array_split(x, min(1 + cells // _CELLS, len(x)))
        outputs = self.outlook.fantasies
        return np.concatenate([self._log_value([o.predict(b) for o in outputs])[0] for b in blocks])

    def rough(self, x: Array) -> Array:
        return Improvement(self.outlook.first(_ROUGH_FANTASIES), self.rule).value(x)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        predictions = [output.predict_with_pullback(x) for output in self.outlook.fantasies]
        value, slopes = self._log_value([prediction[:2] for prediction in predictions])
        gradient = np.zeros_like(x)
        for (_, _, pullback), by_moments in zip(predictions, slopes(), strict=True):
            gradient += pullback(*by_moments)
        return value, gradient

    def _log_value(self, moments: _Pairs) -> tuple[Array, Callable[[], _Pairs]]:
        """From each output's means and sd: the value, and a way to its slopes in them."""
        boxes = self.outlook.boxes
        gates = self.outlook.goal.gates
        count = len(moments) - len(gates)
        means, sds = (
            np.concatenate([each[k][..., None, None] for each in moments[:count]], axis=2)
            for k in (0, 1)
        )
        gains, by_mean, by_sd = self.rule(boxes.levels)(means, sds)
        for k, target in self.outlook.goal.targets.items():
            near = NearTarget(self.rule, target, boxes.levels[:, k])(means[:, :, k], sds[:, :, k])
            gains[:, :, k], by_mean[:, :, k], by_sd[:, :, k] = near
        logs, by_gain = boxes.log_sum(gains)
        chances = [g.log_chance.rule(*m) for g, m in zip(gates, moments[count:], strict=True)]
        value, weights = log_sum_exp(logs + sum(chance[0] for chance in chances))

        def slopes() -> _Pairs:
            both = [weights[..., None] * np.vecdot(by_gain, by) for by in (by_mean, by_sd)]
            objectives = [(both[0][..., m], both[1][..., m]) for m in range(count)]
            return objectives + [(weights * chance[1], weights * chance[2]) for chance in chances]

        return value - math.log(logs.shape[1]), slopes
