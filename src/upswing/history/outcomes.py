"""The trials' raw measurements as columns, and which trials are feasible and best."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from upswing.constraints import Constraint
from upswing.history import ranking
from upswing.history.columns import Column
from upswing.history.observation import BOUND_SIGNS, Measured
from upswing.history.problem import Problem
from upswing.history.trial import FrozenTrial, TrialState
from upswing.numerics import Array, Mask


class Outcomes:
    """What the trials measured, judged by the present problem. Arrays are by trial number.

    A trial is feasible if it is complete at full fidelity, meets the known constraints, has a
    possible value for every objective, and is proven to meet every limit that applies to it.
    """

    def __init__(
        self, trials: Sequence[FrozenTrial], problem: Problem, known: Sequence[Constraint]
    ) -> None:
        self.problem = problem
        self.branches: Counter[frozenset[str]] = Counter()
        """How many complete trials have each set of parameter names."""
        self.partial: set[int] = set()
        """The trials that have a partial observation."""
        self._trials = trials
        self._known = known
        self._columns: defaultdict[str, list[Column]] = defaultdict(_new_columns)
        """For each metric, the columns of a `Measured`."""
        self._allowed = Column()
        """1 or 0 for a complete trial, by whether it meets the known constraints."""
        self._is_cheap = Column(0)
        """1 for a trial that has a result at a lower fidelity."""
        self._has_ranges = any(np.isfinite(metric.range).any() for metric in problem.metrics)
        self._best: int | None = None
        self._is_best_known = False
        self._violations = np.zeros(0)
        for trial in trials:
            self.add(trial)

    def told(self, name: str) -> Measured:
        """A metric's measurements in the complete and the partial trials. Only read them."""
        return Measured(*(column.head(len(self._trials)) for column in self._columns[name]))

    def measured(self, name: str) -> Measured:
        """The same without the impossible ones, which are no evidence."""
        told = self.told(name)
        return told._replace(values=np.where(self.impossible(name), np.nan, told.values))

    def impossible(self, name: str) -> Mask:
        """Which trials have a value of this metric that `Metric.impossible` rules out."""
        return self.problem.metric(name).impossible(self.told(name))

    def scores(self) -> Array:
        """The scores of all trials. (trials, objectives)

        They are NaN where a trial is not complete or its value is impossible, and minus infinity
        where a bound leaves the value open to be worse.
        """
        objectives = self.problem.objectives
        scores = np.empty((len(objectives), len(self._trials)))
        for row, objective in zip(scores, objectives, strict=True):
            values, _, bounds = self.measured(objective.name)
            row[:] = objective.score(values)
            if bounds.any():
                row[objective.may_be_worse(bounds) & ~np.isnan(values)] = -np.inf
        if self.partial:
            scores[:, list(self.partial)] = np.nan
        return scores.T

    def has_results(self) -> Mask:
        """Which trials are complete, with no impossible value of an objective."""
        counted = ~np.isnan(self._allowed.head(len(self._trials)))
        for name in self.problem.objective_names if self._has_ranges else ():
            counted &= ~self.impossible(name)
        return counted

    def allowed(self) -> Mask:
        """Which trials are complete and meet the known constraints."""
        return np.equal(self._allowed.head(len(self._trials)), 1)

    def at_the_top(self) -> Mask:
        """False for the trials whose result is at a lower fidelity. Those cannot be best."""
        return np.equal(self._is_cheap.head(len(self._trials)), 0)

    def violations(self) -> Array:
        """`ranking.violations` of every trial. It is 0 for just the feasible ones."""
        if len(self._violations) != len(self._trials):
            counted = self.allowed() & self.has_results() & self.at_the_top()
            slacks = (metric.slack(self.measured(metric.name)) for metric in self.problem.limited)
            self._violations = ranking.violations(counted, slacks)
        return self._violations.copy()

    def is_feasible(self, trial: FrozenTrial) -> bool:
        """False for a trial that is not complete."""
        return bool(self.violations()[trial.number] == 0)

    def pareto_front(self, among: Mask | bool = True) -> list[FrozenTrial]:
        """The feasible trials that no other of these dominates. With no objective, all of them."""
        return [self._trials[number] for number in self._front(among)]

    @property
    def best(self) -> FrozenTrial | None:
        """With at most one objective, the first trial of the Pareto front."""
        if not self._is_best_known:
            self._best = next(iter(self._front(True)), None)
            self._is_best_known = True
        return None if self._best is None else self._trials[self._best]

    def add(self, trial: FrozenTrial) -> None:
        """Count a trial that has finished, or been corrected."""
        number = trial.number
        if trial.state is TrialState.COMPLETE:
            self.branches[frozenset(trial.params)] += 1
            self._allowed[number] = all(c.allows(trial.params) for c in self._known)
        elif trial.partial_values is not None:
            self.partial.add(number)
        else:
            return
        if self.problem.fidelity is not None:
            self._is_cheap[number] = self.problem.fidelity.share(trial) < 1
        for name, each in trial.measurements.items():
            values, errors, bounds = self._columns[name]
            values[number] = each.value
            errors[number] = each.error or 0
            bounds[number] = BOUND_SIGNS[each.bound]
        self._violations = np.zeros(0)
        if self._is_best_known and self._may_change_the_best(trial):
            self._is_best_known = False

    def remove(self, trial: FrozenTrial) -> None:
        """Undo `add`."""
        self.partial.discard(trial.number)
        if trial.state is TrialState.COMPLETE:
            self.branches -= Counter([frozenset(trial.params)])
        self._allowed[trial.number] = np.nan
        for columns in self._columns.values():
            for column in columns:
                column[trial.number] = column.blank
        self._violations = np.zeros(0)
        self._is_best_known = False

    def _front(self, among: Mask | bool) -> list[int]:
        counted = (self.violations() == 0) & among
        if objectives := self.problem.objectives:
            # A trial of which no objective is proven cannot be best, even if it is alone.
            unproven = [each.may_be_worse(self.told(each.name).bounds) for each in objectives]
            counted &= ~np.all(unproven, axis=0)
        numbers = np.flatnonzero(counted)
        scores = self.scores()[numbers]
        if len(objectives) > 1:
            numbers = numbers[ranking.pareto_set(scores, counted[numbers], ties=True)]
        elif scores.size:
            numbers = numbers[scores[:, 0] == scores.max()]
        return list(numbers.tolist())

    def _may_change_the_best(self, trial: FrozenTrial) -> bool:
        """Most trials are plainly worse, and so need no search. What is possible may shift."""
        if self._best is None or self._has_ranges or not trial.values:
            return True
        objective = self.problem.objectives[0]
        leading = self._trials[self._best].measurements[objective.name].value
        return objective.score(trial.values[0]) >= objective.score(leading)


def _new_columns() -> list[Column]:
    return [Column(), Column(0), Column(0)]
