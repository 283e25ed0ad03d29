"""What a trial's reports mean: how far it has come, and which result they stand for."""

import bisect
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.history import FrozenTrial, History, LearningCurve, Objective, TrialState
from upswing.numerics import Array

_RECENT = 50
"""How many complete trials show how long a run is, and what its reports mean."""
_MOST_AVERAGED = 32
_FEWEST_TO_TRUST = 4
_LEAST_CORRELATION = 0.4

Summary = Callable[[LearningCurve, int, Objective], float]
"""Makes one score of a curve's first so many reports."""


def recent_complete(history: History) -> list[FrozenTrial]:
    """The latest complete trials that have reports and finite results."""
    scores = history.outcomes.scores(len(history.trials))
    numbers = np.flatnonzero(np.isfinite(scores).all(axis=1))[-_RECENT:].tolist()
    return [trial for n in numbers if (trial := history.trials[n]).intermediate_values]


@dataclass(frozen=True)
class Horizon:
    """The step at which a trial will end: the value of a parameter, or else the latest so far."""

    last_step: int
    parameter: str | None
    offset: int
    """What to add to that parameter's value, as steps may count from 0 or from 1."""

    @classmethod
    def of(cls, history: History) -> Self | None:
        if not (trials := recent_complete(history)):
            return None
        ends = [trial.learning_curve.steps[-1] for trial in trials]
        for name, value in trials[-1].params.items():
            if type(value) is int and (offset := ends[-1] - value) in (0, -1):
                pairs = zip(trials, ends, strict=True)
                if all(trial.params.get(name) == end - offset for trial, end in pairs):
                    return cls(max(ends), name, offset)
        return cls(max(ends), None, 0)

    def length(self, trial: FrozenTrial) -> int:
        """One more than the trial's last step."""
        own = trial.params.get(self.parameter) if self.parameter else None
        return 1 + (max(own + self.offset, 0) if type(own) is int else self.last_step)

    def share(self, trial: FrozenTrial, step: int) -> float:
        """How much of the trial is done after this step."""
        return (step + 1) / self.length(trial)

    def rungs(self, trial: FrozenTrial, lowest: int) -> dict[int, int]:
        """The rungs that a trial has passed, rising, each with the number of its reports by then.

        Rung k is passed by the first report after a share 2^k of the steps, and so rung 0 is the
        end. A report that passes several counts for the highest. If the trial has not come as far
        as the ``lowest``, there is just its latest rung.
        """
        steps, length = trial.learning_curve.steps, self.length(trial)
        rungs, rung = {}, min(math.floor(math.log2(self.share(trial, steps[-1]))), 0)
        lowest, above = min(lowest, rung), len(steps) + 1
        for k in range(rung, lowest - 1, -1):
            if (count := bisect.bisect_left(steps, length * 2.0**k - 1) + 1) < above:
                rungs[k] = above = count
        return dict(reversed(rungs.items()))


def _best(curve: LearningCurve, count: int, objective: Objective) -> float:
    return curve.best_score(objective, count)


def _last(curve: LearningCurve, count: int, objective: Objective) -> float:
    return objective.score(curve[curve.steps[count - 1]])


def _mean(curve: LearningCurve, count: int, objective: Objective) -> float:
    steps = curve.steps[: count : 1 + count // (4 * _MOST_AVERAGED)]
    return objective.score(sum(curve[step] for step in steps) / len(steps))


def _smoothed(curve: LearningCurve, count: int, objective: Objective) -> float:
    """The median of the last tenth of the reports, which a single wild one does not move."""
    steps = curve.steps[count - 1 - min(count // 10, _MOST_AVERAGED) : count]
    values = [value for step in steps if not math.isnan(value := curve[step])]
    return objective.score(statistics.median(values)) if values else math.nan


@dataclass(frozen=True)
class Link:
    """From the reports of one objective to the score that a trial would get if it ended there.

    Usually the result is the best report, the last or the mean. If it is none of them, the reports
    are in other units, and are mapped to the results of the same rank among the complete trials.
    """

    index: int | None
    """The objective's place in each report, if there are several."""
    objective: Objective
    summary: Summary
    quantiles: tuple[Array, Array] | None = None
    """Rising summaries, and the scores that they stand for."""
    is_trusted: bool = True
    """Whether the complete trials show that reports say enough of results to prune by."""

    @classmethod
    def of(cls, history: History, k: int) -> Self | None:
        """For objective k. None with too few results, or a target, which a curve may pass by."""
        trials, objective = recent_complete(history), history.objectives[k]
        if objective.target is not None:
            return None
        index = k if len(history.objectives) > 1 else None
        curves = [_curve(trial, index) for trial in trials]
        scores = history.outcomes.scores(len(history.trials))[[t.number for t in trials], k]
        for summary in (_best, _last, _mean):
            pairs = zip(curves, scores.tolist(), strict=True)
            if all(math.isclose(summary(c, len(c), objective), s, rel_tol=1e-6) for c, s in pairs):
                return cls(index, objective, _smoothed if summary is _last else summary)
        ends = np.array([_smoothed(curve, len(curve), objective) for curve in curves])
        ends, scores = ends[np.isfinite(ends)], scores[np.isfinite(ends)]
        if len(ends) < 2 or not (np.ptp(ends) and np.ptp(scores)):
            return None
        correlation = np.corrcoef(ends.argsort().argsort(), scores.argsort().argsort())[0, 1]
        is_trusted = len(ends) >= _FEWEST_TO_TRUST and abs(correlation) >= _LEAST_CORRELATION
        rising = np.sort(scores)[:: -1 if is_trusted and correlation < 0 else 1]
        return cls(index, objective, _smoothed, (np.sort(ends), rising), bool(is_trusted))

    def score(self, trial: FrozenTrial, count: int) -> float:
        """After the trial's first so many reports. It is NaN if the run has diverged."""
        score = self.summary(_curve(trial, self.index), count, self.objective)
        if not math.isfinite(score):
            return math.nan
        if self.quantiles is None:
            return score
        ends, scores = self.quantiles
        slope, inside = (scores[-1] - scores[0]) / np.ptp(ends), min(max(score, ends[0]), ends[-1])
        return float(np.interp(inside, ends, scores) + slope * (score - inside))


def _curve(trial: FrozenTrial, index: int | None) -> LearningCurve:
    return trial.learning_curve if index is None else trial.learning_curve.component(index)


def unfinished(history: History) -> list[FrozenTrial]:
    """The pruned and the running trials that have reports."""
    roster = history.roster
    is_unfinished = roster.in_state(TrialState.PRUNED) | roster.in_state(TrialState.RUNNING)
    numbers = np.flatnonzero(is_unfinished).tolist()
    return [trial for n in numbers if (trial := history.trials[n]).intermediate_values]
