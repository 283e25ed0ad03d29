"""What a trial's reports mean: how far it has come, and which result they stand for."""

import bisect
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.history import FrozenTrial, History, LearningCurve, Metric, TrialState
from upswing.numerics import Array

_RECENT = 50
"""How many complete trials show how long a run is, and what its reports mean."""
_MOST_AVERAGED = 32
_FEWEST_TO_TRUST = 4
_LEAST_CORRELATION = 0.4

Summary = Callable[[LearningCurve, int, Metric], float]
"""Makes one value of a curve's first so many reports."""


def recent_complete(history: History) -> list[FrozenTrial]:
    """The latest complete trials that have reports and finite results."""
    scores = history.outcomes.scores()
    numbers = np.flatnonzero(np.isfinite(scores).all(axis=1))[-_RECENT:].tolist()
    return [history.trials[n] for n in numbers if history.trials[n].intermediate_values]


@dataclass(frozen=True)
class Horizon:
    """The step at which a trial will end: the value of a parameter, or else the latest so far."""

    last_step: int
    parameter: str | None
    offset: int
    """What to add to that parameter's value, as steps may count from 0 or from 1."""

    @classmethod
    def of(cls, history: History) -> Self | None:
        trials = recent_complete(history)
        if not trials:
            return None
        ends = [trial.learning_curve.steps[-1] for trial in trials]
        for name, value in trials[-1].params.items():
            if type(value) is int and ends[-1] - value in (0, -1):
                offset = ends[-1] - value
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
        steps = trial.learning_curve.steps
        length = self.length(trial)
        highest = min(math.floor(math.log2(self.share(trial, steps[-1]))), 0)
        rungs = {}
        at_the_rung_above = len(steps) + 1
        for rung in range(highest, min(lowest, highest) - 1, -1):
            count = bisect.bisect_left(steps, length * 2.0**rung - 1) + 1
            if count < at_the_rung_above:
                rungs[rung] = count
                at_the_rung_above = count
        return dict(reversed(rungs.items()))


def _best(curve: LearningCurve, count: int, objective: Metric) -> float:
    if objective.target is None:
        return objective.value(curve.best_score(objective, count))
    reports = [curve[step] for step in curve.steps[:count] if not math.isnan(curve[step])]
    return max(reports, key=objective.score, default=math.nan)


def _last(curve: LearningCurve, count: int, objective: Metric) -> float:
    return float(curve[curve.steps[count - 1]])


def _mean(curve: LearningCurve, count: int, objective: Metric) -> float:
    steps = curve.steps[: count : 1 + count // (4 * _MOST_AVERAGED)]
    return float(sum(curve[step] for step in steps) / len(steps))


def _smoothed(curve: LearningCurve, count: int, objective: Metric) -> float:
    """The median of the last tenth of the reports, which a single wild one does not move."""
    steps = curve.steps[count - 1 - min(count // 10, _MOST_AVERAGED) : count]
    values = [curve[step] for step in steps if not math.isnan(curve[step])]
    return float(statistics.median(values)) if values else math.nan


@dataclass(frozen=True)
class Link:
    """From the reports of one objective to the value that a trial would get if it ended there.

    Usually the result is the best report, the last or the mean. If it is none of them, the reports
    are in other units, and are mapped to the results of the same rank among the complete trials.
    """

    index: int | None
    """The objective's place in each report, if there are several."""
    objective: Metric
    summary: Summary
    quantiles: tuple[Array, Array] | None = None
    """Rising summaries, and the values that they stand for."""
    is_trusted: bool = True
    """Whether the complete trials show that reports say enough of results to prune by."""

    @classmethod
    def of(cls, history: History, k: int) -> Self | None:
        """For objective k. None with too few results."""
        trials = recent_complete(history)
        objectives = history.problem.objectives
        objective = objectives[k]
        index = k if len(objectives) > 1 else None
        curves = [_curve(trial, index) for trial in trials]
        results = history.outcomes.measured(objective.name).values[[t.number for t in trials]]
        for summary in (_best, _last, _mean):
            pairs = zip(curves, results.tolist(), strict=True)
            if all(math.isclose(summary(c, len(c), objective), r, rel_tol=1e-6) for c, r in pairs):
                return cls(index, objective, _smoothed if summary is _last else summary)
        ends = np.array([_smoothed(curve, len(curve), objective) for curve in curves])
        results = results[np.isfinite(ends)]
        ends = ends[np.isfinite(ends)]
        if len(ends) < 2 or not (np.ptp(ends) and np.ptp(results)):
            return None
        correlation = np.corrcoef(ends.argsort().argsort(), results.argsort().argsort())[0, 1]
        is_trusted = len(ends) >= _FEWEST_TO_TRUST and abs(correlation) >= _LEAST_CORRELATION
        matched = np.sort(results)[::-1] if is_trusted and correlation < 0 else np.sort(results)
        return cls(index, objective, _smoothed, (np.sort(ends), matched), bool(is_trusted))

    def value(self, trial: FrozenTrial, count: int) -> float:
        """After the trial's first so many reports. It is NaN if the run has diverged."""
        summary = self.summary(_curve(trial, self.index), count, self.objective)
        if not math.isfinite(summary):
            return math.nan
        if self.quantiles is None:
            return summary
        ends, results = self.quantiles
        slope = (results[-1] - results[0]) / np.ptp(ends)
        inside = min(max(summary, ends[0]), ends[-1])
        return float(np.interp(inside, ends, results) + slope * (summary - inside))


def _curve(trial: FrozenTrial, index: int | None) -> LearningCurve:
    return trial.learning_curve if index is None else trial.learning_curve.component(index)


def unfinished(history: History) -> list[FrozenTrial]:
    """The pruned and the running trials that have reports."""
    roster = history.roster
    is_unfinished = roster.in_state(TrialState.PRUNED) | roster.in_state(TrialState.RUNNING)
    numbers = np.flatnonzero(is_unfinished).tolist()
    return [history.trials[n] for n in numbers if history.trials[n].intermediate_values]
