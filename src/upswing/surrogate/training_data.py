"""A study's training data: its trials as points, with their measurements and failures."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from upswing import gp
from upswing.history import History, Metric, TrialState, ranking
from upswing.history.observation import Measured
from upswing.numerics import Array, Indices, Mask
from upswing.numerics.thinning import thinned
from upswing.search_space.encoder import Encoder

FEWEST_TRIALS = 3
"""With fewer results than this, or none that differ, there is no model."""
MOST_ROWS = 1000
"""An exact model costs the cube of its rows in time, and their square in memory."""
FLAT = Metric("flat objective", "maximize")
"""Where there are only limits, the GP of this constant measures how new a setting is."""

_FEWEST_INLIERS = 5
"""Fewer values than this cannot show that another is out of line."""


class Observed(NamedTuple):
    """What has been measured of one metric: points (n, d), and the fields of `Measured` (n,)."""

    x: Array
    values: Array
    errors: Array
    bounds: Array

    @classmethod
    def exactly(cls, x: Array, values: Array) -> Self:
        """Values with no known error, of which none is a bound."""
        return cls(x, values, np.zeros(len(x)), np.zeros(len(x)))


class Rows(NamedTuple):
    """Some trials, one in each row."""

    numbers: Indices
    x: Array
    measured: Array
    """The values, errors and bounds of `Measured`, for each metric. (n, metrics, 3)"""
    scores: Array
    """Larger is better. (n, objectives)"""
    misses: Array
    """How far each row is from meeting the metrics' limits, as in `ranking.violations`."""
    allowed: Mask
    """Which rows are complete, can be reached now, and meet the known constraints."""

    def only(self, rows: Mask | Indices) -> "Rows":
        return Rows._make(column[rows] for column in self)

    def joined(self, other: "Rows") -> "Rows":
        """These rows, and then the others."""
        return Rows._make(map(np.concatenate, zip(self, other, strict=True)))

    def violations(self) -> Array:
        """It is 0 for the rows that may be best."""
        return np.where(self.allowed, self.misses, np.inf)

    def ranked(self) -> Indices:
        """The rows, best first."""
        return ranking.ranked(self.scores, self.violations())

    def incumbents(self) -> Indices:
        """The feasible Pareto set, or else the one row that comes nearest to feasible."""
        front = ranking.pareto_set(self.scores, self.violations() == 0)
        return front if len(front) else self.ranked()[:1]


@dataclass(frozen=True)
class TrainingData:
    """All that the models of a study learn from."""

    metrics: tuple[Metric, ...]
    """The objectives, of which there is at least one, and then the other metrics."""
    rows: Rows
    """The trials that have a finite value in each objective, measured or predicted."""
    partial: Rows
    """The trials with NaN for what was not measured. They teach the models, but are never best."""
    outliers: Rows
    """The trials whose scores say that their points are bad, and nothing more."""
    failed: Rows
    """The trials that failed, were pruned with no end to predict, or gave an outlier."""
    pending: Array
    """The points of the running trials."""
    towers: dict[str, Array]
    """For each objective with a lone peak, its values as modelled and as measured. (2, n)"""
    omitted: int = 0
    """How many trials have been left out."""
    trimmed: bool = False
    """Whether outliers of moderate size have been set aside too."""
    local: bool = False
    """Whether these are only the trials near the incumbent."""

    @classmethod
    def of(
        cls,
        history: History,
        encoder: Encoder,
        columns: dict[Metric, Measured] | None = None,
    ) -> Self:
        """The data of the study's metrics, or else of these columns by trial number."""
        outcomes = history.outcomes
        numbers = encoder.numbers
        if columns is None:
            columns = measured_columns(history)
        is_complete = encoder.in_state(TrialState.COMPLETE)
        if not any(metric.goal for metric in columns):
            zeros = np.zeros(len(history.trials))
            has_ended = history.roster.in_state(TrialState.COMPLETE)
            columns = {FLAT: Measured(np.where(has_ended, 0.0, np.nan), zeros, zeros)} | columns
        measured = np.array(list(columns.values())).transpose(2, 0, 1)[numbers]
        allowed = outcomes.allowed()[numbers] & encoder.reachable
        # A complete trial lacks a value only if that was impossible.
        is_partial = is_complete & np.isnan(measured[:, : _count_goals(columns), 0]).any(axis=1)
        if outcomes.partial:
            is_partial |= np.isin(numbers, list(outcomes.partial))

        scores = []
        towers = {}
        is_hopeless = np.zeros(len(numbers), bool)
        for metric, (values, _, bounds) in zip(columns, measured.transpose(1, 2, 0), strict=True):
            values[:] = metric.modelled(values)
            if metric.goal is None:
                values[:] = gp.clipped(values)
                continue
            told = gp.finite(metric.score(values))
            tamed, hopeless = gp.tamed(told)
            if metric.target is not None or metric.limits:  # Lowering a peak would falsify these.
                values[:] = np.where(np.isnan(told), np.nan, gp.clipped(values))
                tamed = told
            else:
                values[:] = metric.value(tamed)
                if (tamed < told).any():
                    towers[metric.name] = metric.value(np.array([tamed, told])[:, ~np.isnan(told)])
            values[hopeless & is_partial] = np.nan
            scores.append(tamed)
            is_hopeless |= hopeless
            allowed &= ~metric.may_be_worse(bounds)

        misses = outcomes.violations()[numbers]
        every = Rows(numbers, encoder.x, measured, np.array(scores).T, misses, allowed)
        is_good = ~np.isnan(every.scores).any(axis=1) & ~is_partial
        is_pending = encoder.in_state(TrialState.RUNNING)
        has_failed = ~is_good & ~is_pending & ~history.roster.discarded[numbers]
        has_failed &= ~is_partial | encoder.in_state(TrialState.FAIL)
        none = every.only(numbers[:0])
        data = cls(
            tuple(columns),
            rows=every if is_good.all() else every.only(is_good),
            partial=every.only(is_partial) if is_partial.any() else none,
            outliers=none,
            failed=every.only(has_failed) if has_failed.any() else none,
            pending=every.x[is_pending],
            towers=towers,
        )
        return data.setting_aside(is_hopeless[is_good])

    @property
    def objectives(self) -> tuple[Metric, ...]:
        """The metrics that have a goal."""
        return self.metrics[: self.rows.scores.shape[1]]

    @property
    def suffices(self) -> bool:
        """Whether there is enough for a model to learn."""
        values = self.rows.measured[:, :, 0]
        if len(values) < FEWEST_TRIALS:
            return False
        return bool(np.any(np.fmin.reduce(values) < np.fmax.reduce(values)))

    @cached_property
    def limits(self) -> dict[str, tuple[float, float]]:
        """The lowest and the highest feasible value of each limited metric that some row has.

        Optuna's constraints can only state a window as two, whose values always add up to minus
        its width. The first of them then has both limits, and the second is left out.
        """
        limited = [m for m in self.metrics if m.limits and len(self.observed(m.name).x)]
        limited = [m for m in limited if m.formula is None]  # Those are known constraints.
        limits = {metric.name: (metric.min, metric.max) for metric in limited}
        names = [metric.name for metric in limited if metric.is_constraint]
        for first, second in itertools.combinations(names, 2):
            own = self.values(first, self.rows)
            sums = own + self.values(second, self.rows)
            sums = sums[~np.isnan(sums)]
            if len(sums) < FEWEST_TRIALS or sums[0] >= 0 or first not in limits:
                continue
            if np.ptp(sums) < 1e-9 * (np.nanmax(own) - np.nanmin(own)):
                limits[first] = (float(sums[0]), 0.0)
                limits.pop(second, None)
        return limits

    @property
    def has_only_limits(self) -> bool:
        """Whether no objective varies, so that all that matters is to be feasible."""
        return bool(self.limits) and not np.ptp(self.rows.scores, axis=0).any()

    def metric(self, name: str) -> Metric:
        """The metric of this name."""
        return self.metrics[self._place(name)]

    def role(self, name: str) -> str:
        """What the fit of a metric is remembered as. It differs once outliers are set aside."""
        return f"{'inliers' if self.trimmed else 'metric'} {name}"

    def values(self, name: str, rows: Rows) -> Array:
        """A metric's values in these rows, as they are modelled."""
        return rows.measured[:, self._place(name), 0]

    def observed(self, name: str) -> Observed:
        """What a metric's GP learns from. Partial trials come last."""
        rows = self.rows.joined(self.partial) if len(self.partial.x) else self.rows
        measured = rows.measured[:, self._place(name)]
        known = ~np.isnan(measured[:, 0])
        return Observed(rows.x[known], *measured[known].T)

    def varies(self, name: str) -> bool:
        """Whether enough rows have a metric, with values that differ, for its GP to say much."""
        values = self.values(name, self.rows)
        values = values[~np.isnan(values)]
        return len(values) >= FEWEST_TRIALS and bool(np.ptp(values))

    def as_measured(self, name: str, values: Array) -> Array:
        """Modelled values on the scale of the measured ones, with any lone peak raised again."""
        if name not in self.towers:
            return values
        modelled, measured = np.sort(self.towers[name])
        return values + np.interp(values, modelled, measured - modelled)

    def setting_aside(self, outlying: Mask) -> Self:
        """Count these rows as outliers, if that loses no incumbent and leaves enough.

        A very poor score can be the price of being feasible, or best in another objective.
        """
        if not 0 < outlying.sum() <= len(outlying) - _FEWEST_INLIERS:
            return self
        if outlying[self.rows.incumbents()].any():
            return self
        aside = self.rows.only(outlying)
        return replace(
            self,
            rows=self.rows.only(~outlying),
            outliers=self.outliers.joined(aside),
            failed=self.failed.joined(aside),
        )

    def forgiving(self, numbers: Collection[int]) -> Self:
        """Without these failures."""
        return replace(self, failed=self.failed.only(~np.isin(self.failed.numbers, list(numbers))))

    def since(self, number: int) -> Self:
        """Only the rows from this trial on. Earlier failures still count."""
        return replace(self, rows=self.rows.only(self.rows.numbers >= number)) if number else self

    def subsample(self, favouring: bool = True) -> Self:
        """At most `MOST_ROWS` rows, and half as many trials of each other kind.

        With ``favouring``, the best and the latest rows are sure to stay.
        """
        others = {"partial": self.partial, "outliers": self.outliers, "failed": self.failed}
        count = len(self.rows.x)
        if count <= MOST_ROWS and all(len(each.x) <= MOST_ROWS // 2 for each in others.values()):
            return self
        rows = self.rows.only(thinned(count, MOST_ROWS, self.rows.ranked() if favouring else None))
        partial, outliers, failed = (
            each.only(thinned(len(each.x), MOST_ROWS // 2)) for each in others.values()
        )
        omitted = self.omitted + count - len(rows.x) + len(self.failed.x) - len(failed.x)
        return replace(
            self, rows=rows, partial=partial, outliers=outliers, failed=failed, omitted=omitted
        )

    def nearest(self, centre: Array, count: int, among: Mask | None = None) -> Self:
        """Only the ``count`` rows nearest to a point, ``among`` some, and the failures as near."""
        rows = self.rows if among is None or among.all() else self.rows.only(among)
        if len(rows.x) <= count and rows is self.rows:
            return self
        count = min(count, len(rows.x))
        distances = squared_distances(rows.x, centre)
        near = np.argpartition(distances, count - 1)[:count]
        is_near = squared_distances(self.failed.x, centre) <= distances[near[-1]]
        return replace(
            self,
            rows=rows.only(np.sort(near)),
            partial=rows.only(near[:0]),
            failed=self.failed.only(is_near),
            omitted=len(self.rows.x) - count,
            local=True,
        )

    def scalarised(self, rng: np.random.Generator) -> Self:
        """One objective in place of several, as in ParEGO (Knowles 2006): a Chebyshev mix."""
        scores = self.rows.scores
        span = np.ptp(scores, axis=0)
        gaps = (scores.max(axis=0) - scores) / np.where(span > 0, span, 1)
        gaps *= rng.dirichlet(np.ones(len(span)))
        return self.with_scores(-(gaps.max(axis=1) + 0.05 * gaps.sum(axis=1))[:, None])

    def with_scores(self, scores: Array) -> Self:
        """The rows with new objectives (n, k), to be maximised. The old ones keep their limits."""
        added = [
            Metric(f"score {k} of {scores.shape[1]}", "maximize") for k in range(len(scores.T))
        ]

        def extended(rows: Rows, scores: Array) -> Rows:
            measured = np.pad(rows.measured, [(0, 0), (len(added), 0), (0, 0)])
            measured[:, : len(added), 0] = scores
            return rows._replace(measured=measured, scores=scores)

        partial, outliers, failed = (
            extended(each, np.full((len(each.x), len(added)), np.nan))
            for each in (self.partial, self.outliers, self.failed)
        )
        return replace(
            self,
            metrics=(*added, *self.metrics),
            rows=extended(self.rows, scores),
            partial=partial,
            outliers=outliers,
            failed=failed,
        )

    def _place(self, name: str) -> int:
        return [metric.name for metric in self.metrics].index(name)


def measured_columns(history: History) -> dict[Metric, Measured]:
    """What the trials have measured of each of the study's metrics."""
    return {metric: history.outcomes.measured(metric.name) for metric in history.problem.metrics}


def squared_distances(x: Array, centre: Array) -> Array:
    """Between points (..., d), where no coordinate counts for more than 1. (...)"""
    return np.minimum(np.square(x - centre), 1).sum(axis=-1)


def _count_goals(metrics: Collection[Metric]) -> int:
    return sum(metric.goal is not None for metric in metrics)
