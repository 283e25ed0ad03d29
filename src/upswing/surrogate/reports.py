"""What a trial's reports mean: which result they stand for, at any point of the run."""

import bisect
import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np

from upswing.history import FrozenTrial, History, LearningCurve, Metric, TrialState, ranking
from upswing.history.rungs import LOWER_RUNGS, TOP
from upswing.numerics import Array
from upswing.surrogate.horizon import Horizon, whole_curve

_RECENT = 50
"""How many complete trials show how long a run is, and what its reports mean."""
_MOST_AVERAGED = 32
_SPEEDING_UP = 2.0
"""A run that is speeding up may go on at so many times its present rate."""
_CLEARLY = 1.5
"""Ranks disagree if they do so by this many standard deviations. Three trials can show that."""
_FEWEST_TO_TRUST = 4
_LEAST_CORRELATION = 0.4
_MOST_READINGS = 100_000

Summary = Callable[[LearningCurve, int, Metric], float]
"""Makes one value of a curve's first so many reports."""
_Reading = TypeVar("_Reading", bound=Callable[..., Any])


def recent_complete(history: History) -> list[FrozenTrial]:
    """The latest complete trials that have reports and finite results."""
    scores = history.outcomes.scores()
    numbers = np.flatnonzero(np.isfinite(scores).all(axis=1))[-_RECENT:].tolist()
    return [history.trials[n] for n in numbers if history.trials[n].intermediate_values]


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
    def of(cls, history: History, trials: list[FrozenTrial], k: int) -> Self | None:
        """For objective k, as these complete trials show it. None if they are too few."""
        objectives = history.problem.objectives
        objective = objectives[k]
        index = k if len(objectives) > 1 else None
        curves = [_component(whole_curve(history, trial), index) for trial in trials]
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

    def value(self, curve: LearningCurve, count: int) -> float:
        """After the first so many reports. It is NaN if those give no finite value."""
        summary = self.summary(_component(curve, self.index), count, self.objective)
        if not math.isfinite(summary):
            return math.nan
        if self.quantiles is None:
            return summary
        ends, results = self.quantiles
        slope = (results[-1] - results[0]) / np.ptp(ends)
        inside = min(max(summary, ends[0]), ends[-1])
        return float(np.interp(inside, ends, results) + slope * (summary - inside))


def _component(curve: LearningCurve, index: int | None) -> LearningCurve:
    return curve if index is None else curve.component(index)


def _remembered(read: _Reading) -> _Reading:
    """A method of `Reports` that reads a finished trial only once. Every suggestion reads all."""

    @wraps(read)
    def reading(self: "Reports", trial: FrozenTrial, share: float | None = None) -> Any:
        if trial.state is TrialState.RUNNING:
            return read(self, trial, share)
        key = (read, trial.number, share)
        record, answer = self.readings.get(key, (None, None))
        if record is not trial:  # A correction replaces the record.
            answer = read(self, trial, share)
            self.readings[key] = trial, answer
        return answer

    return cast(_Reading, reading)


@dataclass(frozen=True)
class Reports:
    """Reads any trial's learning curve, in the light of the complete trials."""

    history: History
    complete: list[FrozenTrial]
    """The `recent_complete` trials."""
    horizon: Horizon
    links: list[Link]

    @classmethod
    def of(cls, history: History) -> Self | None:
        """None until complete trials have shown how long a run is, and what reports mean."""
        trials = recent_complete(history)
        count = len(history.problem.objectives)
        if not (trials and count):
            return None
        links = list(filter(None, (Link.of(history, trials, k) for k in range(count))))
        if len(links) < count:
            return None
        return cls(history, trials, Horizon.of(history, trials), links)

    @property
    def is_trusted(self) -> bool:
        """Whether reports say enough of results to prune by."""
        return all(link.is_trusted for link in self.links)

    @property
    def keeps_best(self) -> bool:
        """Whether a result may be the best report, whatever comes after that."""
        return all(link.summary is _best for link in self.links)

    @cached_property
    def readings(self) -> dict[Any, tuple[FrozenTrial, Any]]:
        """What has been read of finished trials. It is kept while reports mean the same."""
        if any(link.quantiles for link in self.links):  # Each new result changes those.
            return {}
        meaning = (self.horizon, self.links)
        scratch = self.history.scratch
        if (
            scratch.get("meaning of reports") != meaning
            or len(scratch["readings"]) > _MOST_READINGS
        ):
            scratch["meaning of reports"] = meaning
            scratch["readings"] = {}
        readings: dict[Any, tuple[FrozenTrial, Any]] = scratch["readings"]
        return readings

    @_remembered
    def values(self, trial: FrozenTrial, share: float | None = None) -> list[float]:
        """Each objective's value after this share of a trial, or else after its last report."""
        curve = whole_curve(self.history, trial)
        count = self._count(trial, share)
        return [link.value(curve, count) for link in self.links]

    def scores(self, trial: FrozenTrial, share: float | None = None) -> Array:
        """The same as scores, of which larger ones are better. (objectives,)"""
        pairs = zip(self.links, self.values(trial, share), strict=True)
        return np.array([link.objective.score(value) for link, value in pairs])

    @_remembered
    def passed(self, trial: FrozenTrial, rung: float) -> float:
        """The share of a trial that was done at its first report from this rung on."""
        steps = whole_curve(self.history, trial).steps
        count = self._count(trial, rung)
        shares = [self.horizon.share(trial, step) for step in steps[count - 1 : count + 1]]
        return shares[0] if shares[0] >= rung else shares[-1]

    @cached_property
    def misleading(self) -> float:
        """The share of a run up to which trials have ranked against their later order, or 0."""
        stopped = unfinished(self.history)[-_RECENT:]
        for rung, above in reversed(list(itertools.pairwise((*LOWER_RUNGS, TOP)))):
            trials = [t for t in [*self.complete, *stopped] if self.horizon.share(t) >= above]
            if trials:
                early = np.array([self.scores(trial, rung) for trial in trials])
                late = np.array([self.scores(trial, above) for trial in trials])
                if ranking.concordance(early, late) < -_CLEARLY:
                    return 2 * rung
        return 0.0

    def has_diverged(self, trial: FrozenTrial, streak: int = 1) -> bool:
        """Whether its last so many reports are not finite, and no complete run has come back."""
        curve = trial.learning_curve
        if len(curve) < streak or any(_is_finite(curve[step]) for step in curve.steps[-streak:]):
            return False
        share = self.horizon.share(trial)
        for other in self.complete:
            theirs = whole_curve(self.history, other)
            then = theirs[theirs.steps[self._count(other, share) - 1]]
            if not _is_finite(then) and _is_finite(theirs[theirs.steps[-1]]):
                return False
        return True

    @_remembered
    def pace(self, trial: FrozenTrial, share: float | None = None) -> Array:
        """What each score might still gain if its rate of gain is rising. Otherwise it is 0.

        A run that is speeding up, as in a warm-up, has not yet shown what it can do.
        """
        curve = whole_curve(self.history, trial)
        count = self._count(trial, share)
        stride = count // 3
        if not stride:
            return np.zeros(len(self.links))
        counts = (count - 2 * stride, count - stride, count)
        scores = [[k.objective.score(k.value(curve, n)) for n in counts] for k in self.links]
        before, lately = np.diff(scores).T
        strides_left = count / stride * (1 / (share or self.horizon.share(trial)) - 1)
        return np.where(lately > np.maximum(before, 0), _SPEEDING_UP * lately * strides_left, 0.0)

    def _count(self, trial: FrozenTrial, share: float | None) -> int:
        """How many reports lie within this share, but at least one. With no share, all do."""
        steps = whole_curve(self.history, trial).steps
        if share is None:
            return len(steps)
        return max(bisect.bisect_right(steps, self.horizon.step_at(trial, share)), 1)


def _is_finite(report: float | tuple[float, ...]) -> bool:
    return all(map(math.isfinite, report if isinstance(report, tuple) else [report]))


def unfinished(history: History) -> list[FrozenTrial]:
    """The pruned and the running trials that have reports."""
    roster = history.roster
    is_unfinished = roster.in_state(TrialState.PRUNED) | roster.in_state(TrialState.RUNNING)
    numbers = np.flatnonzero(is_unfinished).tolist()
    return [history.trials[n] for n in numbers if history.trials[n].intermediate_values]
