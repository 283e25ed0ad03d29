"""The improvement from one new point, integrated exactly within each scenario."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from upswing.acquisition.outlook import Outlook
from upswing.acquisition.rules import LogEI, LogPI, Rule
from upswing.acquisition.search import Acquisition
from upswing.numerics import Array
from upswing.numerics.smooth import log_sum_exp

_ROUGH_SCENARIOS = 6
_CELLS = 2**18
"""Levels evaluated at once, which bounds the memory."""

_Pairs = Sequence[tuple[Array, Array]]


@dataclass(frozen=True)
class Improvement(Acquisition):
    """``log mean_s [P(feasible | s) sum_box prod_objective (EI(lower) - EI(upper))]``.

    LogEI is one scenario and one box. Constraints make it LogCEI, pending points greedy qLogEI,
    noise qLogNEI, and several objectives the hypervolume forms of each, all with no smoothing.
    With ``rule=LogPI`` it is the chance of any improvement.
    """

    outlook: Outlook
    rule: Callable[[Array], Rule] = LogEI
    logarithmic = True

    def value(self, x: Array) -> Array:
        blocks = np.array_split(
            x, min(1 + len(x) * self.outlook.boxes.levels.size // _CELLS, len(x))
        )
        outputs = self.outlook.outputs
        return np.concatenate([self._worth([o.predict(b) for o in outputs])[0] for b in blocks])

    def rough(self, x: Array) -> Array:
        return Improvement(self.outlook.first(_ROUGH_SCENARIOS), self.rule).value(x)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        predictions = [output.predict_with_pullback(x) for output in self.outlook.outputs]
        value, slopes = self._worth([prediction[:2] for prediction in predictions])
        gradient = np.zeros_like(x)
        for (_, _, pullback), by_moments in zip(predictions, slopes(), strict=True):
            gradient += pullback(*by_moments)
        return value, gradient

    def _worth(self, moments: _Pairs) -> tuple[Array, Callable[[], _Pairs]]:
        """From each output's means and sd: the value, and a way to its slopes in them."""
        boxes, gates = self.outlook.boxes, self.outlook.goal.gates
        count = len(moments) - len(gates)
        means, sds = (
            np.concatenate([each[k][..., None, None] for each in moments[:count]], axis=2)
            for k in (0, 1)
        )
        gains, by_mean, by_sd = self.rule(boxes.levels)(means, sds)
        logs, by_gain = boxes.log_sum(gains)
        chances = [LogPI(g.level)(*m) for g, m in zip(gates, moments[count:], strict=True)]
        value, weights = log_sum_exp(logs + sum(chance[0] for chance in chances))

        def slopes() -> _Pairs:
            both = [weights[..., None] * np.vecdot(by_gain, by) for by in (by_mean, by_sd)]
            objectives = [(both[0][..., m], both[1][..., m]) for m in range(count)]
            return objectives + [(weights * chance[1], weights * chance[2]) for chance in chances]

        return value - math.log(logs.shape[1]), slopes
