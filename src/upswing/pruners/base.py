"""The contract between a study and its pruner, for one objective or several."""

from abc import ABC, abstractmethod
from collections.abc import Container
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from upswing.history import Direction, FrozenTrial, History, Objective, TrialState, scores_of

COMPLETE = (TrialState.COMPLETE,)


class StudyView(Protocol):
    """What a pruner may read of a study."""

    @property
    def study_name(self) -> str: ...

    @property
    def directions(self) -> list[Direction]: ...

    @property
    def direction(self) -> Direction: ...

    @property
    def best_trial(self) -> FrozenTrial: ...

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]: ...

    def reading(self) -> AbstractContextManager[History]: ...


class BasePruner(ABC):
    """An early stopping rule, which judges a running trial by its intermediate values."""

    compares_trials = True
    """Whether it judges by other trials, and not by the trial alone."""
    follows_the_planner = False
    """Whether it stops a trial at its rung, and may have a stopped setting run again."""

    @abstractmethod
    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        """Whether to stop the trial, on one objective. New ``trial.system_attrs`` are stored."""

    def judge(self, study: StudyView, trial: FrozenTrial) -> bool:
        """With several objectives, a trial stops if each of them would stop it.

        It goes on, though, while no complete trial did as well in all of them at the same step.
        With no objective, no trial can be said to trail.
        """
        if not study.directions:
            return False
        if len(study.directions) == 1:
            return bool(self.prune(study, trial))
        verdicts = []
        for k in range(len(study.directions)):
            view = _SingleObjectiveView(study, k)
            own = view.of(trial)
            verdicts.append(self.prune(view, own))
            for key, note in own.system_attrs.items():
                trial.system_attrs[view.prefix + key] = note
        return all(verdicts) and not (self.compares_trials and _is_a_new_trade_off(study, trial))


class NopPruner(BasePruner):
    """Never prunes."""

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        return False


@dataclass(frozen=True)
class _SingleObjectiveView:
    """A study, as if it had only one of its objectives."""

    study: StudyView
    index: int

    @property
    def prefix(self) -> str:
        """What this objective's notes start with, in a trial's ``system_attrs``."""
        return f"objective {self.index}: "

    @property
    def study_name(self) -> str:
        return self.study.study_name

    @property
    def direction(self) -> Direction:
        return self.study.directions[self.index]

    @property
    def directions(self) -> list[Direction]:
        return [self.direction]

    @property
    def best_trial(self) -> FrozenTrial:
        best = best_of(self, self.get_trials(states=COMPLETE))
        if best is None:
            raise ValueError("No trial is complete and feasible yet.")
        return best

    @property
    def trials(self) -> list[FrozenTrial]:
        return self.get_trials()

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [self.of(trial) for trial in self.study.get_trials(False, states)]

    def reading(self) -> AbstractContextManager[History]:
        return self.study.reading()

    def of(self, trial: FrozenTrial) -> FrozenTrial:
        """The trial with only this objective's value, reports and notes."""
        notes = trial.system_attrs.items()
        return replace(
            trial,
            values=trial.values and [trial.values[self.index]],
            intermediate_values=trial.learning_curve.component(self.index),
            system_attrs={
                k.removeprefix(self.prefix): v for k, v in notes if k.startswith(self.prefix)
            },
        )


def comparable(
    study: StudyView, trial: FrozenTrial, states: Container[TrialState] | None = None
) -> list[FrozenTrial]:
    """The trials in these states that ran under the same measured conditions as this one.

    Compared with all, every trial under harder conditions would be pruned, however good.
    """
    trials = study.get_trials(False, states)
    with study.reading() as history:
        if not history.problem.unchosen:
            return trials
        return [other for other in trials if has_same_conditions(history, other, trial)]


def has_same_conditions(history: History, first: FrozenTrial, second: FrozenTrial) -> bool:
    """Whether two trials ran under the same measured conditions, and at the same fidelity."""

    def conditions(number: int) -> list[object]:
        # The study's own record: a given value is among its `fixed_params` until it is asked for.
        record = history.trials[number]
        names = history.problem.unchosen
        return [record.params.get(name, record.fixed_params.get(name)) for name in names]

    return conditions(first.number) == conditions(second.number)


def best_of(study: StudyView, trials: list[FrozenTrial]) -> FrozenTrial | None:
    """The best of these trials that is feasible, and not a bound that may be worse."""
    with study.reading() as history:
        outcomes = history.outcomes
        counted = (outcomes.violations() == 0) & (outcomes.scores() > -np.inf).all(axis=1)
    score = Objective(study.direction).score
    candidates = [trial for trial in trials if counted[trial.number]]
    return max(candidates, key=lambda trial: score(trial.value or 0.0), default=None)


def _is_a_new_trade_off(study: StudyView, trial: FrozenTrial) -> bool:
    """Whether no complete trial did as well in every objective at the trial's latest step."""
    step = trial.last_step
    if step is None:
        return False
    objectives = list(map(Objective, study.directions))
    own = scores_of(objectives, trial.intermediate_values[step])
    others = (t.intermediate_values.get(step) for t in comparable(study, trial, COMPLETE))
    is_matched = any((scores_of(objectives, theirs) >= own).all() for theirs in others if theirs)
    return not np.isnan(own).any() and not is_matched


def at_least(least: float, **options: float) -> None:
    """Raise ``ValueError`` for any of these options that is smaller, or NaN."""
    for name, value in options.items():
        if not value >= least:
            raise ValueError(f"{name} must be at least {least}, not {value}.")


def is_due(trial: FrozenTrial, n_warmup_steps: int, interval_steps: int) -> bool:
    """Whether the latest report is the first since a check fell due."""
    step = trial.last_step
    if step is None or step < n_warmup_steps:
        return False
    due = step - (step - n_warmup_steps) % interval_steps
    return all(previous < due for previous in trial.learning_curve.steps[-2:-1])
