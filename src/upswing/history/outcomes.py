"""The results of the complete trials, and the one definition of which are best."""

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from upswing.constraints import Constraint
from upswing.history.columns import Column
from upswing.history.records import FrozenTrial, StudyDirection


class Outcomes:
    """Columns by trial number, NaN where a trial has no result.

    A trial is feasible if it meets the known constraints, and has a value of at most 0 for every
    constraint that any complete trial has reported.
    """

    def __init__(self, directions: Sequence[StudyDirection], known: Sequence[Constraint]) -> None:
        self.front: list[FrozenTrial] = []
        """The feasible trials that no other dominates, in the order that they finished."""
        self._front_scores: list[list[float]] = []
        self._signs = [direction.sign for direction in directions]
        self._known = known
        self._scores = [Column() for _ in directions]
        self._constraints: dict[str, Column] = {}
        self._allowed = Column()

    def scores(self, count: int) -> NDArray[np.float64]:
        """The values of the first trials, signed so that larger is better. (count, objectives)"""
        return np.array([column.head(count) for column in self._scores]).T

    def slacks(self, count: int) -> dict[str, NDArray[np.float64]]:
        """Each constraint, signed likewise: from 0 up, it is met. (count,)"""
        return {key: -column.head(count) for key, column in self._constraints.items()}

    def allowed(self, count: int) -> NDArray[np.bool_]:
        """Which trials are complete and meet the known constraints."""
        return np.equal(self._allowed.head(count), 1)

    def add(self, trial: FrozenTrial) -> None:
        own = self._score(trial)
        for column, score in zip(self._scores, own, strict=True):
            column[trial.number] = score
        for key, value in trial.constraints.items():
            if key not in self._constraints:
                self._constraints[key] = Column()
                self.front, self._front_scores = [], []  # Every earlier trial lacks it.
            self._constraints[key][trial.number] = value
        allowed = not self._known or all(c.allows(trial.params) for c in self._known)
        self._allowed[trial.number] = allowed
        if allowed and self._meets_reported(trial):
            self._contend(trial, own)

    def is_feasible(self, trial: FrozenTrial) -> bool:
        """False for a trial that is not complete."""
        return bool(self._allowed.head(trial.number + 1)[-1] == 1) and self._meets_reported(trial)

    def _meets_reported(self, trial: FrozenTrial) -> bool:
        return not self._constraints or all(
            trial.constraints.get(k, 1) <= 0 for k in self._constraints
        )

    def _score(self, trial: FrozenTrial) -> list[float]:
        return list(map(operator.mul, self._signs, trial.values or ()))

    def _contend(self, trial: FrozenTrial, own: list[float]) -> None:
        scores = self._front_scores
        if not scores or own != scores[-1]:
            # With one objective the front holds only equals, and one of them speaks for all.
            if scores and len(own) == 1 and own < scores[0]:
                return
            if any(_dominates(theirs, own) for theirs in scores):
                return
            kept = [k for k, theirs in enumerate(scores) if not _dominates(own, theirs)]
            self.front, self._front_scores = (
                [self.front[k] for k in kept],
                [scores[k] for k in kept],
            )
        self.front.append(trial)
        self._front_scores.append(own)


def _dominates(a: list[float], b: list[float]) -> bool:
    return a != b and all(map(operator.ge, a, b))
