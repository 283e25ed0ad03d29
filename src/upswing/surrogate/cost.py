"""The model of what a trial will cost, and how much that counts against it."""

import math
from dataclasses import dataclass

import numpy as np

from upswing.acquisition import Acquisition, LogPI, Pointwise, total
from upswing.acquisition.analytic import ValueAndSlopes
from upswing.history import History, TrialState
from upswing.numerics import Array
from upswing.numerics.thinning import thinned
from upswing.surrogate.fitting import ModelFitter, Recipe
from upswing.surrogate.methods import Beliefs
from upswing.surrogate.reports import Horizon
from upswing.surrogate.training_data import FEWEST_TRIALS, Observed

_MOST_ROWS = 200
_LINEAR = Beliefs(noise=(1e-3, 1.0), offset=(1e3, 0.01))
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
    horizon = Horizon.of(history) if len(pruned) else None
    if horizon:
        for trial in (history.trials[number] for number in pruned):
            if trial.last_step is not None:
                shares[trial.number] = min(horizon.share(trial, trial.last_step), 1.0)
    return np.where(costs > 0, costs / shares, np.nan)


def log_cost_weight(history: History, fitter: ModelFitter) -> Acquisition | None:
    """The log of an acquisition's weight: for being cheap, and for ending within the budget."""
    if not history.costs.count:
        return None
    scores = -np.log(whole_costs(history)[fitter.encoder.numbers])
    known = np.flatnonzero(np.isfinite(scores))
    rows = known[thinned(len(known), _MOST_ROWS)]
    if len(rows) < FEWEST_TRIALS or np.ptp(scores[rows]) < 1e-6:
        return None
    recipe = Recipe("cost", beliefs=_LINEAR, omitted=len(known) - len(rows))
    model = fitter.surrogate(recipe, Observed.exactly(fitter.encoder.x[rows], scores[rows]))
    slope = np.ptp(scores[rows]) / np.ptp(model.process.targets)
    parts = [Pointwise(model.process, _Linear(cost_exponent(history) * slope))]
    least = -math.log(history.costs.left)
    if least > scores[rows].min() - 1:
        parts.append(Pointwise(model.process, LogPI(float(model.warp(np.array(least))))))
    return total(parts)


@dataclass(frozen=True)
class _Linear:
    slope: float
    logarithmic = True

    def __call__(self, mean: Array, sd: Array) -> ValueAndSlopes:
        return self.slope * mean, np.full_like(mean, self.slope), np.zeros_like(sd)
