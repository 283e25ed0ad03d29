"""The model of what a trial will cost, and how much that counts against it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upswing.acquisition import Acquisition, LogPI, Pointwise, total
from upswing.acquisition.analytic import ValueAndSlopes
from upswing.gp import GaussianProcess, Matern
from upswing.history import History, TrialState
from upswing.numerics import Array
from upswing.numerics.thinning import thinned
from upswing.search_space.encoder import Encoder
from upswing.surrogate.horizon import Horizon
from upswing.surrogate.reports import recent_complete

_MOST_ROWS = 200
_LENGTHSCALE = 2.0
_VARIANCE = 20.0
"""With that lengthscale, a parameter's range changes the cost about eighteenfold."""
_NOISE = 0.04
_AVERSION = 6.0
"""The power of the chance that a trial fits. At 1, a promising one would be worth overdrawing."""
_WITHOUT_A_BUDGET = 0.5


def cost_exponent(history: History) -> float:
    """The power of its cost by which a trial's gain is divided.

    It falls from 1 to 0 as the budget is spent (Lee et al. 2020), so that cheap trials explore and
    the last go to the best settings, whatever they cost.
    """
    costs = history.costs
    return costs.left / costs.limit if costs.limit and costs.left < math.inf else _WITHOUT_A_BUDGET


def whole_costs(history: History) -> Array:
    """By trial number, the cost of running to the end; NaN where that is unknown, or zero.

    A pruned trial's cost is scaled up by the share of its steps that it took.
    """
    costs = history.costs.head(len(history.trials))
    roster = history.roster
    shares = np.where(roster.in_state(TrialState.COMPLETE), 1.0, np.nan)
    shares[list(history.outcomes.partial)] = 1.0
    pruned = np.flatnonzero(roster.in_state(TrialState.PRUNED) & (costs > 0))[-_MOST_ROWS:]
    complete = recent_complete(history) if len(pruned) else []
    if complete:
        horizon = Horizon.of(history, complete)
        for trial in (history.trials[number] for number in pruned):
            if trial.last_step is not None:
                shares[trial.number] = horizon.share(trial)
    # A second run of a curve may have gone on from a checkpoint.
    shares[[n for n in roster.reruns if history.trials[n].intermediate_values]] = np.nan
    return np.where(costs > 0, costs / shares, np.nan)


class CostModel(NamedTuple):
    """What the cost of a trial means for the search."""

    log_cheapness: Acquisition
    """Minus the log of the expected cost, times the `cost_exponent`."""
    log_fitting: Acquisition | None
    """The log chance that a trial fits into what is left of the budget, if there is one."""

    @classmethod
    def of(cls, history: History, encoder: Encoder) -> Self | None:
        """None unless the costs differ.

        Costs tend to be products of powers of the parameters. So the GP of their logs is nearly
        linear, with nothing to fit, and a few trials near the middle show how dear a corner may be.
        """
        if not history.costs.count:
            return None
        scores = -np.log(whole_costs(history)[encoder.numbers])
        known = np.flatnonzero(np.isfinite(scores))
        rows = known[thinned(len(known), _MOST_ROWS)]
        scores = scores[rows]
        if not len(rows) or np.ptp(scores) < 1e-6:
            return None
        categorical = encoder.domain.categorical
        kernel = Matern(np.where(categorical, 3.0, 1.0) * _LENGTHSCALE, _VARIANCE, categorical)
        process = GaussianProcess.given(encoder.x[rows], scores, kernel, _NOISE, scores.mean())
        cheapness = Pointwise(process, _Linear(cost_exponent(history)))
        if history.costs.left == math.inf:
            return cls(cheapness, None)
        # Where nothing fits, the least known setting would be the likeliest to. Take a cheap one.
        least = min(-math.log(history.costs.left), scores.max() - math.sqrt(_NOISE))
        return cls(cheapness, Pointwise(process, LogPI(least)))

    @property
    def log_weight(self) -> Acquisition:
        """The log of an acquisition's weight: for being cheap, and for ending within the budget."""
        if self.log_fitting is None:
            return self.log_cheapness
        return total([self.log_cheapness, self.log_fitting], [1.0, _AVERSION])

    def fits(self, point: Array) -> bool:
        """Whether a trial at a point (1, d) is all but sure to end within the budget."""
        return self.log_fitting is None or bool(self.log_fitting.value(point)[0] > math.log(0.9))


@dataclass(frozen=True)
class _Linear:
    slope: float
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        return self.slope * mean, np.full_like(mean, self.slope), np.zeros_like(sd)
