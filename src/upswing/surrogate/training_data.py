"""A study's training data: its trials as points, with their scores, outliers and failures."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from upswing import gp
from upswing.history import History, TrialState, ranking, scores_of
from upswing.numerics import Array, Indices, Mask
from upswing.search_space.encoder import Encoder

FEWEST_TRIALS = 3
"""With fewer results than this, or none that differ, there is no model."""
MOST_ROWS = 1000
"""An exact model costs the cube of its rows in time, and their square in memory."""
_FEWEST_INLIERS = 5
"""Fewer values than this cannot show that another is out of line."""


class Rows(NamedTuple):
    """Some trials, one in each row."""

    numbers: Indices
    x: Array
    scores: Array
    """Larger is better. (n, objectives)"""
    errors: dict[int | str, Array]
    """The standard errors of each output that has any."""
    slacks: dict[str, Array]
    """Each outcome constraint, met from 0 up. It is NaN where it was not reported."""
    allowed: Mask
    """Which rows are complete, can be reached now, and meet the known constraints."""

    def only(self, rows: Mask | Indices) -> "Rows":
        errors = {key: e[rows] for key, e in self.errors.items()}
        slacks = {key: s[rows] for key, s in self.slacks.items()}
        return Rows(
            self.numbers[rows], self.x[rows], self.scores[rows], errors, slacks, self.allowed[rows]
        )

    def joined(self, other: "Rows") -> "Rows":
        """These rows, and then the others."""
        errors = {key: np.append(e, other.errors[key]) for key, e in self.errors.items()}
        slacks = {key: np.append(s, other.slacks[key]) for key, s in self.slacks.items()}
        numbers = np.append(self.numbers, other.numbers)
        x, scores = np.vstack([self.x, other.x]), np.vstack([self.scores, other.scores])
        return Rows(numbers, x, scores, errors, slacks, np.append(self.allowed, other.allowed))

    def column(self, output: int | str) -> Array:
        """The scores of an objective, or the slacks of a constraint."""
        return self.slacks[output] if isinstance(output, str) else self.scores[:, output]

    def violations(self) -> Array:
        return ranking.violations(self.allowed, self.slacks.values())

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

    rows: Rows
    """The trials that have a finite score in each objective, measured or predicted."""
    partial: Rows
    """The trials with NaN for what was not measured. They teach the models, but are never best."""
    outliers: Rows
    """The trials whose scores say that their points are bad, and nothing more."""
    failed: Rows
    """The trials that failed, were pruned with no end to predict, or gave an outlier."""
    pending: Array
    """The points of the running trials."""
    measured: Array
    """The scores of the rows as first taken, before any lone peak was lowered."""
    lowered: Array
    """The same scores as they are modelled."""
    signs: dict[int, Array] = field(default_factory=dict)
    """For each objective with a target, what turns a trial's score into its signed score."""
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
        scores: Array | None = None,
        predicted: tuple[Array, Array] | None = None,
    ) -> Self:
        """The data of the objectives and constraints or, if given, of these scores by trial.

        ``predicted`` scores and errors stand in for those that trials lack.
        """
        count, numbers, outcomes = len(history.trials), encoder.numbers, history.outcomes
        is_own = scores is None
        errors = outcomes.standard_errors(count) if is_own else {}
        if scores is None:
            scores = outcomes.scores(count)
            if predicted is not None:
                scores = np.where(np.isnan(scores), predicted[0], scores)
                for k, column in enumerate(predicted[1].T):
                    errors[k] = np.where(np.isnan(column), errors.get(k, 0.0), column)
        scores = np.column_stack([gp.finite(y) for y in scores[numbers].T])
        slacks = {key: gp.clipped(s[numbers]) for key, s in outcomes.slacks(count).items()}
        every = Rows(
            numbers,
            encoder.x,
            scores,
            {key: e[numbers] for key, e in errors.items()},
            slacks,
            outcomes.allowed(count)[numbers] & encoder.reachable,
        )
        good, pending = ~np.isnan(scores).max(axis=1), encoder.in_state(TrialState.RUNNING)
        failed = ~good & ~pending & ~history.roster.discarded[numbers]
        rows = every if good.all() else every.only(good)
        signs = outcomes.signs(count) if is_own else {}
        lowered = np.column_stack(
            [y if k in signs else gp.without_towers(y) for k, y in enumerate(rows.scores.T)]
        )
        partial = none = every.only(numbers[:0])
        if outcomes.partial:
            is_partial = np.isin(numbers, list(outcomes.partial))
            failed &= ~is_partial | encoder.in_state(TrialState.FAIL)
            if is_own and is_partial.any():
                latest = every.only(np.flatnonzero(is_partial)[-MOST_ROWS // 2 :])
                partial = _partial(history, latest, lowered)
        data = cls(
            rows._replace(scores=lowered),
            partial,
            outliers=none,
            failed=every.only(failed) if failed.any() else none,
            pending=every.x[pending],
            measured=rows.scores,
            lowered=lowered,
            signs=signs,
        )
        return data.setting_aside(np.any([gp.hopeless(y) for y in lowered.T], axis=0))

    @property
    def suffices(self) -> bool:
        """Whether there is enough for a model to learn."""
        columns = (y[~np.isnan(y)] for y in (self.modelled(self.rows, k) for k in self.outputs))
        return len(self.rows.x) >= FEWEST_TRIALS and any(np.any(c != c[:1]) for c in columns)

    @property
    def constraints(self) -> list[str]:
        """The outcome constraints that some row has."""
        return [key for key, slack in self.rows.slacks.items() if not np.isnan(slack).all()]

    @property
    def outputs(self) -> list[int | str]:
        """The objectives by index, and the constraints by name."""
        return [*range(self.rows.scores.shape[1]), *self.constraints]

    @property
    def has_only_limits(self) -> bool:
        """Whether the objective is constant, so that all that matters is to be feasible."""
        return bool(self.constraints) and not np.ptp(self.rows.scores, axis=0).any()

    @property
    def goals(self) -> list[int | str]:
        """The objectives or, where there are only limits, the constraints."""
        return [*(self.constraints if self.has_only_limits else range(self.rows.scores.shape[1]))]

    def windows(self) -> dict[str, tuple[str, float]]:
        """The pairs of constraints that limit one outcome from both sides.

        Each is ``first: (second, width)``. Their slacks always add up to that width.
        """
        windows = {}
        for first, second in itertools.combinations(self.constraints, 2):
            own = self.rows.slacks[first]
            sums, spread = own + self.rows.slacks[second], np.nanmax(own) - np.nanmin(own)
            sums = sums[~np.isnan(sums)]
            if len(sums) >= FEWEST_TRIALS and sums[0] > 0 and np.ptp(sums) < 1e-9 * spread:
                windows[first] = second, float(sums[0])
        return windows

    def modelled(self, rows: Rows, output: int | str) -> Array:
        """What an output's GP learns from these rows: signed scores, or a constraint's slacks."""
        signs = None if isinstance(output, str) else self.signs.get(output)
        return rows.column(output) if signs is None else rows.column(output) * signs[rows.numbers]

    def observed(self, output: int | str) -> tuple[Array, Array, Array | None]:
        """The points, values and standard errors of an output. Partial trials come last."""
        with_partial = len(self.partial.x) and not self.local
        rows = self.rows.joined(self.partial) if with_partial else self.rows
        known = np.isfinite(y := self.modelled(rows, output))
        errors = rows.errors[output][known] if output in rows.errors else None
        return rows.x[known], y[known], errors

    def as_measured(self, objective: int, scores: Array) -> Array:
        """Modelled scores on the scale of the measured ones, with any lone peak raised again."""
        lowered, measured = np.sort([self.lowered[:, objective], self.measured[:, objective]])
        return scores + np.interp(scores, lowered, measured - lowered)

    def setting_aside(self, outlying: Mask) -> Self:
        """Count these rows as outliers, if that loses no incumbent and leaves enough.

        A very poor score can be the price of being feasible, or best in another objective.
        """
        rows = self.rows
        if not 0 < outlying.sum() <= len(outlying) - _FEWEST_INLIERS:
            return self
        if outlying[rows.incumbents()].any():
            return self
        outliers, failed = (
            part.joined(rows.only(outlying)) for part in (self.outliers, self.failed)
        )
        return replace(self, rows=rows.only(~outlying), outliers=outliers, failed=failed)

    def forgiving(self, numbers: Collection[int]) -> Self:
        """Without these failures."""
        return replace(self, failed=self.failed.only(~np.isin(self.failed.numbers, list(numbers))))

    def since(self, number: int) -> Self:
        """Only the rows from this trial on. Earlier failures still count."""
        return replace(self, rows=self.rows.only(self.rows.numbers >= number)) if number else self

    def subsample(self, favoured: int = MOST_ROWS // 4) -> Self:
        """At most `MOST_ROWS` rows, and half as many failures, evenly over the study.

        This many of the best and of the latest are sure to stay.
        """
        count = len(self.rows.x)
        failed = self.failed.only(_evenly(len(self.failed.x), MOST_ROWS // 2))
        if count <= MOST_ROWS and len(failed.x) == len(self.failed.x):
            return self
        kept = np.ones(count, bool)
        if count > MOST_ROWS:
            kept[: count - favoured] = False
            kept[self.rows.ranked()[:favoured]] = True
            rest = np.flatnonzero(~kept)
            kept[rest[_evenly(len(rest), MOST_ROWS - int(kept.sum()))]] = True
        omitted = self.omitted + max(count - MOST_ROWS, 0) + len(self.failed.x) - len(failed.x)
        outliers = self.outliers.only(_evenly(len(self.outliers.x), MOST_ROWS // 2))
        return replace(
            self, rows=self.rows.only(kept), outliers=outliers, failed=failed, omitted=omitted
        )

    def nearest(self, centre: Array, count: int, among: Mask | None = None) -> Self:
        """Only the ``count`` rows nearest to a point, ``among`` some, and the failures as near."""
        rows = self.rows if among is None or among.all() else self.rows.only(among)
        if len(rows.x) <= count and rows is self.rows:
            return self
        count = min(count, len(rows.x))
        good, bad = (
            (np.minimum(np.abs(p.x - centre), 1) ** 2).sum(axis=1) for p in (rows, self.failed)
        )
        near = np.argpartition(good, count - 1)[:count]
        failed = self.failed.only(bad <= good[near[-1]])
        omitted = len(self.rows.x) - count
        return replace(
            self, rows=rows.only(np.sort(near)), failed=failed, omitted=omitted, local=True
        )

    def scalarised(self, rng: np.random.Generator) -> Self:
        """One objective in place of several, as in ParEGO (Knowles 2006): a Chebyshev mix."""
        scores = self.rows.scores
        span = np.ptp(scores, axis=0)
        gaps = (scores.max(axis=0) - scores) / np.where(span > 0, span, 1)
        gaps *= rng.dirichlet(np.ones(len(span)))
        rows = self.rows._replace(
            scores=-(gaps.max(axis=1) + 0.05 * gaps.sum(axis=1))[:, None],
            errors={key: e for key, e in self.rows.errors.items() if isinstance(key, str)},
        )
        return replace(self, rows=rows, partial=rows.only(rows.numbers[:0]), signs={})


def _partial(history: History, rows: Rows, complete: Array) -> Rows:
    """The rows, filled in from their trials' partial observations.

    In view of the ``complete`` trials' scores, a lone peak is lowered and a penalty is left out.
    """
    seen = [history.trials[number].observation for number in rows.numbers]
    measured = scores_of(history.objectives, [each.values for each in seen])
    scores = np.full(measured.shape, np.nan)
    for k, known in enumerate(np.isfinite(measured).T):
        both = gp.without_towers(np.append(complete[:, k], gp.finite(measured[known, k])))
        scores[known, k] = np.where(gp.hopeless(both), np.nan, both)[len(complete) :]
    slacks = {k: -np.array([each.constraints.get(k, np.nan) for each in seen]) for k in rows.slacks}
    return rows._replace(scores=scores, slacks=slacks)


def _evenly(count: int, most: int) -> Indices:
    """Up to ``most`` indices below ``count``, evenly spaced and including the last."""
    size = min(count, most)
    return np.arange(1, size + 1) * count // max(size, 1) - 1
