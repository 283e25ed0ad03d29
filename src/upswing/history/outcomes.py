"""The observations of the complete trials as columns, and which trials are best."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from upswing.constraints import Constraint
from upswing.history import ranking
from upswing.history.columns import Column
from upswing.history.objective import Objective
from upswing.history.trial import FrozenTrial, TrialState
from upswing.numerics import Array, Mask


class Outcomes:
    """Columns by trial number, NaN where a trial is not complete.

    A trial is feasible if it meets the known constraints, and has a value of at most 0 for every
    outcome constraint that any complete trial has reported.
    """

    def __init__(
        self,
        trials: Sequence[FrozenTrial],
        objectives: Sequence[Objective],
        known: Sequence[Constraint],
    ) -> None:
        self.branches: Counter[frozenset[str]] = Counter()
        """How many complete trials have each set of parameter names."""
        self.partial: set[int] = set()
        """The trials that have a partial observation."""
        self._trials, self._objectives, self._known = trials, objectives, known
        self._scores = [Column() for _ in objectives]
        self._signs = {k: Column() for k, o in enumerate(objectives) if o.target is not None}
        self._errors: defaultdict[int | str, Column] = defaultdict(Column)
        self._constraints: dict[str, Column] = {}
        self._reports: Counter[str] = Counter()
        self._allowed = Column()
        self._best: int | None = None
        self._is_best_known = False
        for trial in trials:
            self.add(trial)

    def scores(self, count: int) -> Array:
        """The scores of the first trials. (count, objectives)"""
        return np.array([column.head(count) for column in self._scores]).T

    def signs(self, count: int) -> dict[int, Array]:
        """For each objective with a target, 1 for a value below it, and else -1. (count,)"""
        return {k: column.head(count) for k, column in self._signs.items()}

    def standard_errors(self, count: int) -> dict[int | str, Array]:
        """By objective or constraint, if any is known: each trial's, or zero. (count,)"""
        return {key: np.nan_to_num(column.head(count)) for key, column in self._errors.items()}

    def slacks(self, count: int) -> dict[str, Array]:
        """Each outcome constraint, negated: from 0 up, it is met. (count,)"""
        return {key: -column.head(count) for key, column in self._constraints.items()}

    def allowed(self, count: int) -> Mask:
        """Which trials are complete and meet the known constraints."""
        return np.equal(self._allowed.head(count), 1)

    def violations(self) -> Array:
        """`ranking.violations` of every trial."""
        count = len(self._trials)
        return ranking.violations(self.allowed(count), self.slacks(count).values())

    def is_feasible(self, trial: FrozenTrial) -> bool:
        """False for a trial that is not complete."""
        count = trial.number + 1
        slacks = (-column.head(count)[-1:] for column in self._constraints.values())
        return not ranking.violations(self._allowed.head(count)[-1:] == 1, slacks)[0]

    def pareto_front(self, among: Mask | bool = True) -> list[FrozenTrial]:
        """The feasible trials that no other of these dominates, by number."""
        counted = np.flatnonzero((self.violations() == 0) & among)
        scores = self.scores(len(self._trials))[counted]
        rows = ranking.pareto_set(scores, np.ones(len(counted), bool), ties=True)
        return [self._trials[number] for number in counted[rows].tolist()]

    @property
    def best(self) -> FrozenTrial | None:
        """With one objective, the first trial of the Pareto front. It is kept up to date."""
        if not self._is_best_known:
            self._best = next((trial.number for trial in self.pareto_front()), None)
            self._is_best_known = True
        return None if self._best is None else self._trials[self._best]

    def add(self, trial: FrozenTrial) -> None:
        """Count a trial that has finished, or been corrected."""
        number = trial.number
        if trial.partial_values is not None:
            self.partial.add(number)
        for k, column in self._signs.items():
            if (values := trial.observation.values) and (value := values[k]) is not None:
                column[number] = -1 if self._objectives[k].signed_score(value) > 0 else 1
        for k, error in enumerate(trial.standard_errors or ()):
            self._errors[k][number] = error or 0.0
        for key, error in trial.constraint_errors.items():
            self._errors[key][number] = error
        if trial.state is not TrialState.COMPLETE or trial.values is None:
            return
        self.branches[frozenset(trial.params)] += 1
        for column, objective, value in zip(
            self._scores, self._objectives, trial.values, strict=True
        ):
            column[number] = objective.score(value)
        for key, value in trial.constraints.items():
            if key not in self._constraints:
                self._constraints[key], self._is_best_known = Column(), False
            self._constraints[key][number] = value
            self._reports[key] += 1
        self._allowed[number] = all(c.allows(trial.params) for c in self._known)
        if self._is_best_known and self._beats_the_best(trial) and self.is_feasible(trial):
            self._best = number

    def remove(self, trial: FrozenTrial) -> None:
        """Undo `add`."""
        self.partial.discard(trial.number)
        if trial.state is not TrialState.COMPLETE:
            return
        self.branches -= Counter([frozenset(trial.params)])
        self._reports -= Counter(trial.constraints.keys())
        self._constraints = {k: c for k, c in self._constraints.items() if k in self._reports}
        for column in [*self._scores, *self._constraints.values(), self._allowed]:
            column[trial.number] = np.nan
        self._is_best_known = False

    def _beats_the_best(self, trial: FrozenTrial) -> bool:
        """Of two equal scores, the earlier trial's wins."""
        if (best := self._best) is None:
            return True
        scores = self._scores[0].head(len(self._trials))
        return bool((scores[trial.number], best) > (scores[best], trial.number))
