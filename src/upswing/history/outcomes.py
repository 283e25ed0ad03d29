"""The results of the complete trials, and the one definition of which are best."""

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
        self._signs = [direction.sign for direction in directions]
        self._known = known
        self._scores = [Column() for _ in directions]
        self._constraints: dict[str, Column] = {}
        self._allowed = Column()

    def scores(self, count: int) -> NDArray[np.float64]:
        """The values of the first trials, signed so that larger is better. (count, objectives)"""
        return np.column_stack([column.head(count) for column in self._scores])

    def slacks(self, count: int) -> dict[str, NDArray[np.float64]]:
        """Each constraint, signed likewise: from 0 up, it is met. (count,)"""
        return {key: -column.head(count) for key, column in self._constraints.items()}

    def allowed(self, count: int) -> NDArray[np.bool_]:
        """Which trials are complete and meet the known constraints."""
        return np.equal(self._allowed.head(count), 1)

    def add(self, trial: FrozenTrial) -> None:
        for column, score in zip(self._scores, self._score(trial), strict=True):
            column[trial.number] = score
        for key, value in trial.constraints.items():
            if key not in self._constraints:
                self._constraints[key] = Column()
                self.front = []  # Every earlier trial lacks it.
            self._constraints[key][trial.number] = value
        allowed = self._allowed[trial.number] = all(c.allows(trial.params) for c in self._known)
        if allowed and all(trial.constraints.get(key, 1) <= 0 for key in self._constraints):
            self._contend(trial)

    def _score(self, trial: FrozenTrial) -> list[float]:
        return [sign * value for sign, value in zip(self._signs, trial.values or (), strict=True)]

    def _contend(self, trial: FrozenTrial) -> None:
        if self.front and trial.values == self.front[-1].values:
            self.front.append(trial)
            return
        # With one objective the front holds only equals, and one of them speaks for all.
        rivals = self.front if len(self._signs) > 1 else self.front[:1]
        own = self._score(trial)
        scores = [self._score(rival) for rival in rivals]
        if not any(_dominates(theirs, own) for theirs in scores):
            kept = zip(rivals, scores, strict=True)
            self.front = [*(rival for rival, theirs in kept if not _dominates(own, theirs)), trial]


def _dominates(a: list[float], b: list[float]) -> bool:
    return a != b and all(x >= y for x, y in zip(a, b, strict=True))
