"""Where one running trial will end, and its expected improvement against a new trial's."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from upswing.acquisition import LogEI
from upswing.gp.kernel import correlations
from upswing.history import FrozenTrial, History, TrialState, now, ranking
from upswing.numerics import Array, linalg
from upswing.surrogate.cost import cost_exponent, whole_costs
from upswing.surrogate.curves import LOWEST_RUNG, CurveModel
from upswing.surrogate.inputs import ModelInputs
from upswing.surrogate.predictive import Predictive

_ALTERNATIVES = 64
"""How many of the latest unfinished trials stand for what a new one could be."""
_WINDOW = 4
_FEEDBACK = 1.5
_COMPLETE_SHARE = 0.75
"""Only a complete trial can be best, so complete trials should take this share of the steps of the
last ``_WINDOW`` runs' worth. Any excess, times ``_FEEDBACK``, is added to a new trial's LogEI."""
_HALF_WAY_BONUS = 1.5
"""Added to the LogEI of going on. The last check saves least, and no later one can undo it."""
_LATEST = 8
_SAME = 0.98
_REPEAT_BONUS = 1.0
"""Added early in a trial whose correlation with one of the ``_LATEST`` unfinished ones exceeds
``_SAME``. The sampler has come back to it, and stopping it as soon again would teach nothing."""


class Forecast(NamedTuple):
    """The end of a running trial, given its reports so far."""

    ends: list[Predictive]
    """Its result in each objective."""
    log_advantage: float
    """Its expected improvement for what is left to pay, over that of a new trial."""


@dataclass(frozen=True)
class Forecaster:
    """Forecasts one trial as it goes on, from what the others had done when this was made."""

    curves: CurveModel
    number: int
    front: Array
    """The scores to beat: those of the best feasible trials that can be reached. (m, objectives)"""

    @classmethod
    def of(cls, history: History, number: int) -> Self | None:
        """None while nothing can be said of the trial, or there is nothing for it to beat."""
        inputs = ModelInputs.whole(history, history.memos)
        if inputs is None or number not in inputs.encoder.numbers:
            return None
        curves = CurveModel.of(history, inputs.fitter, inputs.related, without=number)
        if curves is None or not curves.is_trusted:
            return None
        numbers = inputs.encoder.numbers
        scores = history.outcomes.scores()[numbers]
        counts = (history.outcomes.violations()[numbers] == 0) & inputs.encoder.reachable
        counts &= np.isfinite(scores).all(axis=1)
        if history.context and counts.any():
            x = _under_its_conditions(curves, number, numbers[counts].tolist())
            ends = [each.metric.score(each.values(each.process.mean(x))) for each in curves.models]
            scores[counts] = np.transpose(ends)
        front = scores[ranking.pareto_set(scores, counts)]
        return cls(curves, number, front) if len(front) else None

    def forecast(self, trial: FrozenTrial) -> Forecast | None:
        """None if the trial has no finite value at its last rung, or now."""
        ends = self._ends(trial)
        if ends is None:
            return None
        done = self.curves.horizon.share(trial, trial.learning_curve.steps[-1])
        log_ei = self._log_improvement(ends)[0] - math.log1p(-done)
        if done >= 0.5:
            log_ei += _HALF_WAY_BONUS
        elif done < 0.25 and self._is_repeat:
            log_ei += _REPEAT_BONUS
        handicap = _FEEDBACK * (self._complete_share - _COMPLETE_SHARE)
        advantage = log_ei - self._log_ei_of_a_new_trial(trial, done) - handicap
        return Forecast(self.curves.with_doubt(ends, [trial]), advantage)

    def leads(self, trial: FrozenTrial) -> bool:
        """Whether the trial would be among the best if it ended now."""
        count = len(trial.intermediate_values)
        scores = [link.objective.score(link.value(trial, count)) for link in self.curves.links]
        return bool((np.array(scores) > self.front).any(axis=1).all())

    def _ends(self, trial: FrozenTrial) -> list[Predictive] | None:
        """Each objective at the last step, given the trial's values at the rungs so far."""
        curves = self.curves
        rungs = curves.horizon.rungs(trial, LOWEST_RUNG)
        values = np.array([curves.values(trial, count) for count in rungs.values()])
        known = np.isfinite(values).all(axis=1)
        if not known[-1] or np.isnan(curves.values(trial, len(trial.intermediate_values))).any():
            return None
        x = curves.points([self.number] * (len(rungs) + 1), [*rungs, 0])[np.append(known, True)]
        ends = []
        for model, seen in zip(curves.models, values[known].T, strict=True):
            mean, covariance = model.process.predict_jointly(x)
            linalg.diagonal(covariance)[:] += model.process.noise
            gain = np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])
            end = mean[-1:] + gain @ (model.levels(seen) - mean[:-1])
            variance = np.maximum(covariance[-1:, -1] - gain @ covariance[:-1, -1], 1e-12)
            ends.append(Predictive(model, end, np.sqrt(variance)))
        return ends

    @cached_property
    def _is_repeat(self) -> bool:
        kernel = self.curves.models[0].process.kernel
        x = self.curves.points([self.number, *self.curves.unfinished[-_LATEST:]])
        return bool((correlations(kernel, x[:1], x)[0, 1:] > _SAME).any())

    @cached_property
    def _complete_share(self) -> float:
        """Of the steps of the last few runs' worth of trials, the share that complete ones took."""
        whole = 0.0
        spent = 0.0
        for trial in reversed(self.curves.history.trials):
            has_ended = trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
            if has_ended and trial.last_step is not None:
                share = self.curves.horizon.share(trial, trial.last_step)
                spent += share
                if trial.state is TrialState.COMPLETE:
                    whole += share
                if spent >= _WINDOW:
                    break
        return whole / spent if spent else 1.0

    def _log_improvement(self, ends: list[Predictive]) -> Array:
        """LogEI (n,) over the front's hardest member, which may be beaten in any objective."""
        gains = []
        for end, scores in zip(ends, self.front.T, strict=True):
            rule = end.model.gain(LogEI, end.model.score_levels(scores)[:, None])
            gains.append(rule(end.mean, end.sd)[0])
        return np.asarray(np.logaddexp.reduce(gains).min(axis=0))

    @cached_property
    def _alternatives(self) -> tuple[list[int], Array]:
        """This trial and the latest unfinished ones, with their LogEI before this one's reports.

        The sampler chose them, so unlike random points they meet all its constraints.
        """
        numbers = [self.number, *self.curves.unfinished[-_ALTERNATIVES:]]
        x = _under_its_conditions(self.curves, self.number, numbers)
        ends = [Predictive(model, *model.process.predict(x)) for model in self.curves.models]
        return numbers, self._log_improvement(ends)

    def _log_ei_of_a_new_trial(self, trial: FrozenTrial, done: float) -> float:
        """For the cost of running this one from the start.

        It is this one's LogEI before it began, or the median alternative's if that is more.
        """
        numbers, log_eis = self._alternatives
        history = self.curves.history
        log_eis = np.minimum(log_eis, max(log_eis[0], np.median(log_eis)))
        cost = _cost_so_far(history, trial)
        if not cost:
            return float(log_eis.max())
        costs = whole_costs(history)[numbers]
        costs = np.where(np.isnan(costs), cost / done, costs)
        log_eis = log_eis - cost_exponent(history) * np.log(costs / (cost / done))
        return float(log_eis.max(where=costs <= history.costs.left, initial=-np.inf))


def _under_its_conditions(model: CurveModel, number: int, others: list[int]) -> Array:
    """The ends of other trials' settings, under the measured conditions of this one."""
    x = model.points(others)
    context = model.history.context
    columns = [k for k, name in enumerate(model.fitter.encoder.space) if name in context]
    x[:, columns] = model.points([number])[:, columns]
    return x


def _cost_so_far(history: History, trial: FrozenTrial) -> float | None:
    if trial.cost is None and history.costs.is_time and trial.started:
        return max((now() - trial.started).total_seconds(), 0.0)
    return trial.cost
