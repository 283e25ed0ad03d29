"""A stage's trials and what came of them, in the form that models take."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upswing import gp
from upswing.history import History, TrialState
from upswing.history.records import PARTIAL
from upswing.numerics import Array, Mask
from upswing.numerics.boxes import Indices, undominated
from upswing.samplers.gp.pruned import with_guesses
from upswing.samplers.stage import Stage

MOST_ROWS = 1000
"""An exact model costs the cube of its rows in time, and their square in memory."""


@dataclass(frozen=True)
class Results:
    """One row for each good trial: a complete one that is fit to model. Larger is better."""

    numbers: Indices
    x: Array
    scores: Array
    """Finite. (n, objectives)"""
    slacks: dict[str, Array]
    """Each constraint, met from 0 up. It is NaN where it was not reported."""
    allowed: Mask
    """Which rows meet the known constraints."""
    bad: Array
    """The points that failed, were pruned with no guess, or gave a hopeless value."""
    running: Array
    partial: "Results | None" = None
    """Partly measured trials, with NaN for the rest. They teach the models, but never lead."""
    omitted: int = 0
    """How many trials have been left out."""
    local: bool = False
    """Whether these are only the trials near the best."""

    @classmethod
    def measured(cls, history: History, stage: Stage, guessing: bool = False) -> Self:
        """The results with every finite value as reported, and perhaps guesses for pruned ones."""
        count, numbers, outcomes = len(history.trials), stage.numbers, history.outcomes
        scores = (
            with_guesses(history, outcomes.scores(count)) if guessing else outcomes.scores(count)
        )
        scores = np.column_stack([gp.finite(y) for y in scores[numbers].T])
        good, running = ~np.isnan(scores).max(axis=1), stage.in_state(TrialState.RUNNING)
        slacks = {key: gp.clipped(s[numbers]) for key, s in outcomes.slacks(count).items()}
        partial = cls._partial(history, stage, list(slacks))
        bad = ~good & ~running & ~history.roster.ignored[numbers]
        if partial is not None:
            bad &= ~np.isin(numbers, partial.numbers)
        allowed, x = outcomes.allowed(count)[numbers], stage.x
        return cls(numbers, x, scores, slacks, allowed, x[bad], x[running], partial).only(good)

    @classmethod
    def _partial(cls, history: History, stage: Stage, keys: list[str]) -> Self | None:
        pruned = np.flatnonzero(stage.in_state(TrialState.PRUNED))
        rows = [k for k in pruned if PARTIAL in history.trials[stage.numbers[k]].system_attrs]
        if not (trials := [history.trials[stage.numbers[k]] for k in rows[-MOST_ROWS // 2 :]]):
            return None
        signs, x = (
            [direction.sign for direction in history.directions],
            stage.x[rows[-len(trials) :]],
        )
        scores = np.array(signs) * np.array(
            [trial.system_attrs[PARTIAL] for trial in trials], float
        )
        slacks = {k: -np.array([t.constraints.get(k, np.nan) for t in trials]) for k in keys}
        return cls(stage.numbers[rows], x, scores, slacks, np.zeros(len(x), bool), x[:0], x[:0])

    def observed(self, output: int | str) -> tuple[Array, Array]:
        """The points and values of an objective or a constraint. Partial trials come last."""

        def column(part: Results) -> Array:
            return part.slacks[output] if isinstance(output, str) else part.scores[:, output]

        x, y = self.x, column(self)
        if self.partial is not None and not self.local:
            x, y = np.vstack([x, self.partial.x]), np.append(y, column(self.partial))
        known = np.isfinite(y)
        return x[known], y[known]

    def only(self, rows: Mask) -> Self:
        if rows.all() and not self.slacks:
            return self
        slacks = {key: s[rows] for key, s in self.slacks.items() if not np.isnan(s[rows]).all()}
        kept = {name: getattr(self, name)[rows] for name in ("numbers", "x", "scores", "allowed")}
        return replace(self, slacks=slacks, **kept)

    def without_hopeless(self, at_most: float = np.inf) -> Self:
        """Count the trials beyond a cliff in any objective as failures, if that loses no leader.

        A cliff can be the price of being feasible, or of being best in another objective.
        """
        rows = np.any([gp.hopeless(y) for y in self.scores.T], axis=0)
        if not 0 < rows.sum() <= at_most or rows[self.leaders()].any():
            return self
        return replace(self.only(~rows), bad=np.vstack([self.bad, self.x[rows]]))

    def for_search(self, since: int) -> Self:
        """The trials from this number on, with no outliers. Earlier failures still count."""
        lowered = np.column_stack([gp.without_towers(y) for y in self.scores.T])
        results = replace(self, scores=lowered).without_hopeless()
        return results.only(results.numbers >= since) if since else results

    def thinned(self, favoured: int = MOST_ROWS // 4) -> Self:
        """At most `MOST_ROWS` good trials, and half as many bad ones, evenly over the study.

        This many of the best and of the latest are sure to stay.
        """
        count, bad = len(self.x), self.bad[_evenly(len(self.bad), MOST_ROWS // 2)]
        if count <= MOST_ROWS and len(bad) == len(self.bad):
            return self
        kept = np.ones(count, bool)
        if count > MOST_ROWS:
            kept[: count - favoured] = False
            kept[self.ranked()[:favoured]] = True
            rest = np.flatnonzero(~kept)
            kept[rest[_evenly(len(rest), MOST_ROWS - int(kept.sum()))]] = True
        omitted = max(count - MOST_ROWS, 0) + len(self.bad) - len(bad)
        return replace(self.only(kept), bad=bad, omitted=self.omitted + omitted)

    def nearest(self, count: int) -> Self:
        """Only this many good trials, those nearest to the best, and the bad ones as near."""
        if len(self.x) <= count:
            return self
        centre = self.x[self.ranked()[0]]
        good, bad = (
            (np.minimum(np.abs(x - centre), 1) ** 2).sum(axis=1) for x in (self.x, self.bad)
        )
        rows = np.argpartition(good, count - 1)[:count]
        kept = np.zeros(len(good), bool)
        kept[rows] = True
        near = replace(self.only(kept), bad=self.bad[bad <= good[rows[-1]]])
        return replace(near, omitted=len(self.x) - count, local=True)

    def vary(self) -> bool:
        """Whether there is anything for a model to learn."""
        columns = [*self.scores.T, *(slack[~np.isnan(slack)] for slack in self.slacks.values())]
        return any(np.any(column != column[:1]) for column in columns)

    def violation(self) -> Array:
        """Zero for a feasible row. Otherwise it grows with the bilog of each miss."""
        total = np.where(self.allowed, 0.0, np.inf)
        for slack in self.slacks.values():
            total += np.log1p(np.where(np.isnan(slack), np.inf, np.maximum(-slack, 0)))
        return total

    def ranked(self) -> Indices:
        """The rows, best first: feasible ones by value or Pareto rank, the rest by violation."""
        violation, rank = self.violation(), -self.scores[:, 0]
        if self.scores.shape[1] > 1:
            import moocore

            rank = np.zeros(len(rank))
            if (feasible := violation == 0).any():
                rank[feasible] = moocore.pareto_rank(self.scores[feasible], maximise=True)
        return np.lexsort([rank, violation])

    def leaders(self) -> Indices:
        """The feasible Pareto set, or else the one row that comes nearest to feasible."""
        front = undominated(self.scores[None], self.violation()[None] == 0)[0]
        return np.flatnonzero(front) if front.any() else self.ranked()[:1]

    def scalarised(self, rng: np.random.Generator) -> Self:
        """One objective in place of several: an augmented Chebyshev mix with random weights."""
        span = np.ptp(self.scores, axis=0)
        gaps = (self.scores.max(axis=0) - self.scores) / np.where(span > 0, span, 1)
        gaps *= rng.dirichlet(np.ones(len(span)))
        return replace(
            self, scores=-(gaps.max(axis=1) + 0.05 * gaps.sum(axis=1))[:, None], partial=None
        )


def _evenly(count: int, most: int) -> Indices:
    """Up to ``most`` indices below ``count``, evenly spaced and including the last."""
    size = min(count, most)
    return np.arange(1, size + 1) * count // max(size, 1) - 1
