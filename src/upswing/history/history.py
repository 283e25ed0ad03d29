"""The state machine that folds a study's log into trials and columns."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upswing.constraints import parse_constraints
from upswing.distributions import BaseDistribution, check_distribution_compatibility
from upswing.distributions.base import check_is_distribution, naming
from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import events
from upswing.history.columns import Column, ParameterColumn
from upswing.history.outcomes import Outcomes
from upswing.history.records import FrozenTrial, Setting, TrialState


class History:
    """All that is known of a study after some number of events. Samplers only read it.

    An event costs no more as the study grows, unless its Pareto front does.
    """

    def __init__(self, created: events.StudyCreated) -> None:
        self.directions = created.directions
        self.seed = created.seed
        self.space = created.space
        """The declared space, which may be empty."""
        self.user_attrs: dict[str, Any] = {}
        self.trials: list[FrozenTrial] = []
        self.known_constraints = parse_constraints(created.parameter_constraints, created.space)
        self.outcomes = Outcomes(self.directions, self.known_constraints)
        self.columns = {name: ParameterColumn(d) for name, d in created.space.items()}
        """Every parameter so far, in order of appearance. Planned values are included."""
        self.branches: set[frozenset[str]] = set()
        """Each set of names that a complete trial has had."""
        self.plans: dict[int, dict[str, Setting]] = {}
        """What has been planned for each running trial."""
        self.memos: dict[str, Any] = {}
        """The latest of each thing that a sampler asked to have remembered."""
        self._queue: deque[int] = deque()
        self._states = Column()

    def in_state(self, state: TrialState) -> NDArray[np.bool_]:
        """Which trials are in this state. An interrupted trial is in none."""
        mask: NDArray[np.bool_] = self._states.head(len(self.trials)) == state.value
        return mask

    @property
    def interrupted(self) -> NDArray[np.bool_]:
        """Which trials were cut short for a reason that says nothing about their parameters."""
        return np.isnan(self._states.head(len(self.trials)))

    def check(self, event: events.Event) -> None:
        """Raise the reason why the event cannot apply now, if there is one."""
        if isinstance(event, events.TrialUpdate):
            self.check_running(event.number)
        if isinstance(event, events.ParamSet):
            self.check_kind(event.name, event.setting.distribution)
        if isinstance(event, events.TrialAdded):
            self.check_additions([event.trial])
        if isinstance(event, events.TrialFinished):
            self._check_count(event.values)

    def check_additions(self, trials: Iterable[FrozenTrial]) -> None:
        """Check that these trials fit the study and each other."""
        first: dict[str, BaseDistribution] = {}
        for trial in trials:
            self._check_count(trial.values)
            for name, distribution in trial.distributions.items():
                self.check_kind(name, distribution)
                with naming(name):
                    known = first.setdefault(name, distribution)
                    check_distribution_compatibility(known, distribution)

    def _check_count(self, values: Sequence[float] | None) -> None:
        if values is not None and len(values) != len(self.directions):
            raise ValueError(
                f"The number of values must match the study's {len(self.directions)} "
                f"objective(s), but got {len(values)} values: {list(values)}."
            )

    def check_running(self, number: int) -> None:
        if not 0 <= number < len(self.trials):
            raise ValueError(f"The study has no trial {number}.")
        state = self.trials[number].state
        if state.is_finished():
            raise UpdateFinishedTrialError(f"Trial {number} has already finished as {state.name}.")
        if state is TrialState.WAITING:
            raise ValueError(f"Trial {number} is still queued; ask() starts it.")

    def check_kind(self, name: str, distribution: BaseDistribution) -> None:
        with naming(name):
            check_is_distribution(distribution)
            if name in self.columns:
                check_distribution_compatibility(self.columns[name].distribution, distribution)

    def apply(self, event: events.Event) -> FrozenTrial | None:
        """Fold in an event that `check` accepts, and return the trial that it concerns."""
        match event:
            case events.StudyCreated():
                return None
            case events.StudyAttrSet(key, value):
                self.user_attrs[key] = value
                return None
            case events.TrialAdded(trial):
                return self._add(deepcopy(trial))
            case events.TrialStarted():
                return self._start(event)
        trial = self.trials[event.number]
        match event:
            case events.TrialPlanned():
                self._plan(trial, event)
            case events.ParamSet(_, name, setting):
                self._set_param(trial, name, setting)
            case events.TrialAttrSet(_, key, value):
                trial.user_attrs[key] = value
            case events.ConstraintSet(_, key, value):
                trial.constraints[key] = value
            case events.TrialFinished():
                self._finish(trial, event)
        return trial

    def _add(self, trial: FrozenTrial) -> FrozenTrial:
        trial.number = len(self.trials)
        self.trials.append(trial)
        for name, setting in trial.settings.items():
            self._set_param(trial, name, setting)
        self._enter(trial, trial.state)
        return trial

    def _start(self, event: events.TrialStarted) -> FrozenTrial:
        if not self._queue:
            self._add(FrozenTrial(-1, TrialState.WAITING))
        trial = self.trials[self._queue.popleft()]
        trial.datetime_start = event.time
        self._enter(trial, TrialState.RUNNING)
        return trial

    def _plan(self, trial: FrozenTrial, event: events.TrialPlanned) -> None:
        self._drop_plan(trial)
        self.plans[trial.number] = event.settings
        for name, setting in event.settings.items():
            if name in self.columns and name not in trial.params:
                self.columns[name].put(trial.number, setting)
        self.memos.update(event.memos)
        trial.system_attrs.update(event.system_attrs)

    def _drop_plan(self, trial: FrozenTrial) -> None:
        """Forget the planned values that the objective has not asked for."""
        for name in self.plans.pop(trial.number, ()):
            if name in self.columns and name not in trial.params:
                self.columns[name][trial.number] = math.nan

    def _set_param(self, trial: FrozenTrial, name: str, setting: Setting) -> None:
        if name not in self.columns:
            self.columns[name] = ParameterColumn(setting.distribution)
        column = self.columns[name]
        # One shared object per range, not one per trial, keeps long studies small.
        if column.distribution != setting.distribution:
            column.distribution = setting.distribution
        column.put(trial.number, setting)
        trial.params[name], trial.distributions[name] = setting.value, column.distribution

    def _finish(self, trial: FrozenTrial, event: events.TrialFinished) -> None:
        trial.values = None if event.values is None else list(event.values)
        trial.constraints.update(event.constraints)
        trial.datetime_complete = event.time
        if event.reason is not None:
            trial.system_attrs["fail_reason"] = event.reason
        if event.state is TrialState.COMPLETE:
            self._drop_plan(trial)
        else:
            # It may have crashed before asking for everything. The planned values stay in the
            # columns, so that the failure has a place in the space.
            self.plans.pop(trial.number, None)
        self._enter(trial, event.state)
        if event.interrupted:
            self._states[trial.number] = math.nan

    def _enter(self, trial: FrozenTrial, state: TrialState) -> None:
        trial.state = state
        self._states[trial.number] = state.value
        if state is TrialState.WAITING:
            self._queue.append(trial.number)
        if state is TrialState.COMPLETE:
            self.outcomes.add(trial)
            self.branches.add(frozenset(trial.params))
