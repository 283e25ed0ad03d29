"""The contract between a study and its pruner, for one objective or several."""

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from upswing.history import FrozenTrial, StudyDirection, TrialState

COMPLETE = (TrialState.COMPLETE,)


class StudyView(Protocol):
    """What a pruner may read of a study."""

    @property
    def study_name(self) -> str: ...

    @property
    def directions(self) -> list[StudyDirection]: ...

    @property
    def direction(self) -> StudyDirection: ...

    @property
    def best_trial(self) -> FrozenTrial: ...

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]: ...


class BasePruner(ABC):
    """Judges a running trial by its reports."""

    compares_trials = True
    """Whether it judges by other trials, and not by the trial alone."""

    @abstractmethod
    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        """Whether to stop the trial, on one objective. New ``trial.system_attrs`` are stored."""

    def judge(self, study: StudyView, trial: FrozenTrial) -> bool:
        """With several objectives, a trial stops if each of them would stop it.

        It goes on, though, while no complete trial did as well in all of them at the same step.
        """
        if len(study.directions) == 1:
            return bool(self.prune(study, trial))
        verdicts = []
        for k in range(len(study.directions)):
            view = _Objective(study, k)
            own = view.of(trial)
            verdicts.append(self.prune(view, own))
            trial.system_attrs |= {
                view.prefix + key: note for key, note in own.system_attrs.items()
            }
        return all(verdicts) and not (self.compares_trials and _is_a_new_trade_off(study, trial))


class NopPruner(BasePruner):
    """Never prunes."""

    def prune(self, study: StudyView, trial: FrozenTrial) -> bool:
        return False


@dataclass(frozen=True)
class _Objective:
    """A study, as if it had only one of its objectives."""

    study: StudyView
    index: int

    @property
    def prefix(self) -> str:
        return f"objective {self.index}: "

    @property
    def study_name(self) -> str:
        return self.study.study_name

    @property
    def direction(self) -> StudyDirection:
        return self.study.directions[self.index]

    @property
    def directions(self) -> list[StudyDirection]:
        return [self.direction]

    @property
    def best_trial(self) -> FrozenTrial:
        return max(
            self.get_trials(states=COMPLETE), key=lambda t: self.direction.sign * (t.value or 0)
        )

    @property
    def trials(self) -> list[FrozenTrial]:
        return self.get_trials()

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        return [self.of(trial) for trial in self.study.get_trials(False, states)]

    def of(self, trial: FrozenTrial) -> FrozenTrial:
        notes = trial.system_attrs.items()
        return replace(
            trial,
            values=trial.values and [trial.values[self.index]],
            intermediate_values={s: v[self.index] for s, v in trial.intermediate_values.items()},
            system_attrs={
                k.removeprefix(self.prefix): v for k, v in notes if k.startswith(self.prefix)
            },
        )


def _is_a_new_trade_off(study: StudyView, trial: FrozenTrial) -> bool:
    if (step := trial.last_step) is None:
        return False
    signs = np.array([direction.sign for direction in study.directions])
    own = signs * trial.intermediate_values[step]
    others = (t.intermediate_values.get(step) for t in study.get_trials(False, COMPLETE))
    return not np.isnan(own).any() and not any((signs * v >= own).all() for v in others if v)


def at_least(least: float, **options: float) -> None:
    for name, value in options.items():
        if not value >= least:
            raise ValueError(f"{name} must be at least {least}, not {value}.")


def is_due(trial: FrozenTrial, n_warmup_steps: int, interval_steps: int) -> bool:
    """Whether the latest report is the first since a check fell due."""
    if (step := trial.last_step) is None or step < n_warmup_steps:
        return False
    due = step - (step - n_warmup_steps) % interval_steps
    return not any(due <= other < step for other in trial.intermediate_values)


def top(scores: list[float]) -> float:
    """The largest that is not NaN, if there is one."""
    return float(np.fmax.reduce(scores))
