"""Where one running trial will end, and its expected improvement against a new trial's."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from upswing.acquisition import LogEI
from upswing.history import FrozenTrial, History, TrialState, now, ranking
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.surrogate.cost import cost_exponent, whole_costs
from upswing.surrogate.curves import LOWEST_RUNG, CurveModel
from upswing.surrogate.fitting import ModelFitter
from upswing.surrogate.predictive import PredictiveInterval

_ALTERNATIVES = 64
"""How many of the latest unfinished trials stand for what a new one could be."""
_COMPLETE_SHARE, _FEEDBACK, _WINDOW = 0.75, 1.5, 4
"""Only a complete trial can be best, so complete trials should take this share of the steps of the
last ``_WINDOW`` runs' worth. Any excess, times ``_FEEDBACK``, is added to a new trial's LogEI."""
_HALF_WAY_BONUS = 1.5
"""Added to the LogEI of going on. The last check saves least, and no later one can undo it."""
_REPEAT_BONUS, _SAME, _LATEST = 1.0, 0.98, 8
"""Added early in a trial whose correlation with one of the ``_LATEST`` unfinished ones exceeds
``_SAME``. The sampler has come back to it, and stopping it as soon again would teach nothing."""


class Forecast(NamedTuple):
    """The end of a running trial, given its reports so far."""

    values: PredictiveInterval
    """Its predicted value in each objective, with a 95% interval."""
    log_advantage: float
    """Its expected improvement for what is left to pay, over that of a new trial."""


@dataclass(frozen=True)
class Forecaster:
    """Forecasts one trial as it goes on, from what the others had done when this was made."""

    model: CurveModel
    number: int
    front: Array
    """The scores to beat: those of the best feasible trials that can be reached. (m, objectives)"""

    @classmethod
    def of(cls, history: History, number: int) -> Self | None:
        """None while nothing can be said of the trial, or there is nothing for it to beat."""
        if not any(history.branches) or number not in (encoder := Encoder.whole(history)).numbers:
            return None
        model = CurveModel.of(history, ModelFitter(encoder, history.memos), without=number)
        if model is None or not model.is_trusted:
            return None
        scores = history.outcomes.scores(len(history.trials))[encoder.numbers]
        counts = (history.outcomes.violations()[encoder.numbers] == 0) & encoder.reachable
        counts &= np.isfinite(scores).all(axis=1)
        if history.context and counts.any():
            x = _under_its_conditions(model, number, encoder.numbers[counts].tolist())
            ends = [each.warp.inverse(each.process.predict(x)[0]) for each in model.surrogates]
            scores[counts] = np.transpose(ends)
        front = scores[ranking.pareto_set(scores, counts)]
        return cls(model, number, front) if len(front) else None

    def forecast(self, trial: FrozenTrial) -> Forecast | None:
        """None if the trial has no finite score at any rung."""
        model, rungs = self.model, self.model.horizon.rungs(trial, LOWEST_RUNG)
        scores = np.array([model.scores(trial, count) for count in rungs.values()])
        if not (known := np.isfinite(scores).all(axis=1))[-1]:
            return None
        x = model.points([self.number] * (len(rungs) + 1), [*rungs, 0])[np.append(known, True)]
        means, sds = np.empty((2, len(model.links)))
        for k, each in enumerate(model.surrogates):
            mean, covariance = each.process.predict_jointly(x)
            covariance.flat[:: len(x) + 1] += each.process.noise
            gain = np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])
            means[k] = mean[-1] + gain @ (each.warp(scores[known, k]) - mean[:-1])
            sds[k] = math.sqrt(max(covariance[-1, -1] - gain @ covariance[:-1, -1], 1e-12))
        done = model.horizon.share(trial, trial.learning_curve.steps[-1])
        log_ei = self._log_improvement(means[None], sds[None])[0] - math.log1p(-done)
        log_ei += _HALF_WAY_BONUS * (done >= 0.5) + _REPEAT_BONUS * (
            done < 0.25 and self._is_repeat
        )
        handicap = _FEEDBACK * (self._complete_share - _COMPLETE_SHARE)
        advantage = log_ei - self._log_ei_of_a_new_trial(trial, done) - handicap
        return Forecast(self._values(means, sds), advantage)

    @cached_property
    def _is_repeat(self) -> bool:
        kernel = self.model.surrogates[0].process.kernel
        x = self.model.points([self.number, *self.model.unfinished[-_LATEST:]])
        return bool((kernel(x[:1], kernel.columns(x))[0, 1:] > _SAME * kernel.variance).any())

    @cached_property
    def _complete_share(self) -> float:
        """Of the steps of the last few runs' worth of trials, the share that complete ones took."""
        whole = spent = 0.0
        for trial in reversed(self.model.history.trials):
            has_ended = trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
            if has_ended and trial.last_step is not None:
                spent += (share := self.model.horizon.share(trial, trial.last_step))
                whole += share * (trial.state is TrialState.COMPLETE)
                if spent >= _WINDOW:
                    break
        return whole / spent if spent else 1.0

    def _values(self, means: Array, sds: Array) -> PredictiveInterval:
        values = np.empty((len(means), 3))
        with np.errstate(over="ignore"):
            for k, objective in enumerate(self.model.history.objectives):
                warped = means[k] + sds[k] * np.array([0, -1.96, 1.96])
                scores = self.model.surrogates[k].warp.inverse(warped)
                values[k] = objective.value(scores).clip(*objective.range)
        return PredictiveInterval(values[:, 0], values.min(axis=1), values.max(axis=1))

    def _log_improvement(self, means: Array, sds: Array) -> Array:
        """LogEI (n,) over the front's hardest member, which may be beaten in any objective."""
        front = np.array(
            [m.warp(y) for m, y in zip(self.model.surrogates, self.front.T, strict=True)]
        )
        gaps = means[:, None] - front.T
        gains = LogEI(0.0)(gaps.ravel(), np.broadcast_to(sds[:, None], gaps.shape).ravel())[0]
        return np.asarray(np.logaddexp.reduce(gains.reshape(gaps.shape), axis=2).min(axis=1))

    @cached_property
    def _alternatives(self) -> tuple[list[int], Array]:
        """This trial and the latest unfinished ones, with their LogEI before this one's reports.

        The sampler chose them, so unlike random points they meet all its constraints.
        """
        numbers = [self.number, *self.model.unfinished[-_ALTERNATIVES:]]
        x = _under_its_conditions(self.model, self.number, numbers)
        means, sds = np.transpose([m.process.predict(x) for m in self.model.surrogates], (1, 2, 0))
        return numbers, self._log_improvement(means, sds)

    def _log_ei_of_a_new_trial(self, trial: FrozenTrial, done: float) -> float:
        """For the cost of running this one from the start.

        It is this one's LogEI before it began, or the median alternative's if that is more.
        """
        (numbers, log_eis), history = self._alternatives, self.model.history
        log_eis = np.minimum(log_eis, max(log_eis[0], np.median(log_eis)))
        if not (cost := _cost_so_far(history, trial)):
            return float(log_eis.max())
        costs = whole_costs(history)[numbers]
        costs = np.where(np.isnan(costs), cost / done, costs)
        log_eis = log_eis - cost_exponent(history) * np.log(costs / (cost / done))
        return float(log_eis.max(where=costs <= history.costs.left, initial=-np.inf))


def _under_its_conditions(model: CurveModel, number: int, others: list[int]) -> Array:
    """The ends of other trials' settings, under the measured conditions of this one."""
    x, context = model.points(others), model.history.context
    columns = [k for k, name in enumerate(model.fitter.encoder.space) if name in context]
    x[:, columns] = model.points([number])[:, columns]
    return x


def _cost_so_far(history: History, trial: FrozenTrial) -> float | None:
    if trial.cost is None and history.costs.is_time and trial.started:
        return max((now() - trial.started).total_seconds(), 0.0)
    return trial.cost
