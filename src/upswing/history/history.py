"""The state machine that folds a study's log into trials and columns."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from upswing.constraints import parse_constraints
from upswing.distributions import BaseDistribution, check_distribution_compatibility
from upswing.distributions.base import check_is_distribution, naming
from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import events
from upswing.history.columns import ParameterColumn
from upswing.history.outcomes import Outcomes
from upswing.history.records import PARTIAL, FrozenTrial, Setting, TrialState
from upswing.history.roster import Roster

PlannedTrial = tuple[int, dict[str, Setting]]
"""A trial's number, and the values that it has or is planned to have."""
_RECENT_PLANS = 256


class History:
    """All that is known of a study after some number of events. Samplers only read it.

    An event costs no more as the study grows, unless its Pareto front does or it is a correction.
    """

    def __init__(self, created: events.StudyCreated) -> None:
        self.directions = created.directions
        self.seed = created.seed
        self.space = created.space
        """The declared space, which may be empty."""
        self.user_attrs: dict[str, Any] = {}
        self.metric_names: tuple[str, ...] | None = None
        self.roster = Roster()
        self.trials = self.roster.trials
        self.known_constraints = parse_constraints(created.parameter_constraints, created.space)
        self.outcomes = Outcomes(self.directions, self.known_constraints)
        self.columns = {name: ParameterColumn(d) for name, d in created.space.items()}
        """Every parameter so far, in order of appearance. Planned values are included."""
        self.branches: set[frozenset[str]] = set()
        """Each set of names that a complete trial has had."""
        self.plans: dict[int, dict[str, Setting]] = {}
        """What has been planned for each trial that is still open."""
        self.recent_plans: deque[PlannedTrial] = deque(maxlen=_RECENT_PLANS)
        self.memos: dict[str, Any] = {}
        """The latest of each thing that a sampler asked to have remembered."""

    def foreseen(self, values: Mapping[str, Any]) -> dict[str, Setting]:
        """The values that fit a known parameter, so that a plan can be built around them."""
        settings = {}
        for name, column in self.columns.items() if values else ():
            # A value that does not fit may yet fit what the objective asks for this time.
            with suppress(KeyError, ValueError):
                settings[name] = Setting(
                    column.distribution.cast(values[name]), column.distribution
                )
        return settings

    def check(self, event: events.Event) -> None:
        """Raise the reason why the event cannot apply now, if there is one."""
        if isinstance(event, events.ParamSet):
            self.roster.check_open(event.number)
            self.check_kind(event.name, event.setting.distribution)
        elif isinstance(event, events.TrialFinished | events.ValueReported):
            self.roster.check_open(event.number)
            self._check_count(event.values)
        elif isinstance(event, events.TrialStarted):
            return
        elif isinstance(event, events.TrialUpdate):
            self.roster.check_open(event.number)
            if isinstance(event, events.TrialPlanned):
                for name, setting in event.settings.items():
                    self.check_kind(name, setting.distribution)
        elif isinstance(event, events.TrialAdded):
            self.check_additions([event.trial])
        elif isinstance(event, events.TrialLapsed):
            if self.roster.get(event.number).state is not TrialState.RUNNING:
                raise UpdateFinishedTrialError(f"Trial {event.number} is not running.")
        elif isinstance(event, events.TrialCorrected):
            if not self.roster.get(event.number).state.is_finished():
                raise ValueError(f"Trial {event.number} has not finished; tell() finishes it.")
            self._check_count(event.values)

    def check_additions(self, trials: Iterable[FrozenTrial]) -> None:
        """Check that these trials fit the study and each other."""
        first: dict[str, BaseDistribution] = {}
        for trial in trials:
            self._check_count(trial.system_attrs.get(PARTIAL, trial.values))
            for name, distribution in trial.distributions.items():
                self.check_kind(name, distribution)
                if (known := first.setdefault(name, distribution)) is not distribution:
                    with naming(name):
                        check_distribution_compatibility(known, distribution)

    def check_kind(self, name: str, distribution: BaseDistribution) -> None:
        column = self.columns.get(name) if isinstance(name, str) else None
        if column and (column.distribution is distribution or column.distribution == distribution):
            return
        with naming(name):
            check_is_distribution(distribution)
            if column:
                check_distribution_compatibility(column.distribution, distribution)

    def _check_count(self, values: Sequence[float] | None) -> None:
        if values is not None and len(values) != len(self.directions):
            raise ValueError(
                f"The number of values must match the study's {len(self.directions)} "
                f"objective(s), but got {len(values)} values: {list(values)}."
            )

    def apply(self, event: events.Event) -> FrozenTrial | None:
        """Fold in an event that `check` accepts, and return the trial that it concerns, if new."""
        match event:
            case events.ParamSet():
                self._set_param(self.trials[event.number], event.name, event.setting)
            case events.TrialStarted():
                return self._start(event)
            case events.TrialFinished():
                self._finish(self.trials[event.number], event)
            case events.TrialPlanned():
                self._plan(self.trials[event.number], event)
            case events.ValueReported(number, step, values):
                value = values[0] if len(values) == 1 else values
                self.trials[number].intermediate_values.setdefault(step, value)
            case events.TrialAdded(trial):
                return self._add(trial.copy())
            case events.TrialAttrSet(number, key, value, system):
                trial = self.trials[number]
                (trial.system_attrs if system else trial.user_attrs)[key] = value
            case events.ConstraintSet(number, key, value):
                self.trials[number].constraints[key] = value
            case events.TrialLapsed():
                self._lapse(self.trials[event.number], event)
            case events.TrialCorrected():
                self._correct(self.trials[event.number], event)
            case events.StudyAttrSet(key, value):
                self.user_attrs[key] = value
            case events.MetricsNamed(names):
                self.metric_names = names
        return None

    def _add(self, trial: FrozenTrial) -> FrozenTrial:
        self.roster.add(trial)
        for name, setting in trial.settings.items():
            self._set_param(trial, name, setting)
        self._count(trial)
        return trial

    def _start(self, event: events.TrialStarted) -> FrozenTrial:
        roster = self.roster
        if event.lease is not None and roster.owed:
            trial = self._rerun(self.trials[roster.owed.pop(0)])
        elif roster.queue:
            roster.move(trial := self.trials[roster.queue.popleft()], TrialState.RUNNING)
        else:
            trial = roster.add(FrozenTrial(-1, TrialState.RUNNING))
        trial.datetime_start = event.time
        if event.lease is not None:
            roster.leases[trial.number] = event.lease
        return trial

    def _rerun(self, lapsed: FrozenTrial) -> FrozenTrial:
        """The old values are only planned, so an objective whose ranges changed leaves them."""
        trial = self.roster.add(FrozenTrial(-1, TrialState.RUNNING))
        trial.system_attrs["rerun_of"] = lapsed.number
        if "fixed_params" in lapsed.system_attrs:
            trial.system_attrs["fixed_params"] = lapsed.system_attrs["fixed_params"]
            trial.user_attrs.update(lapsed.user_attrs)
        self._place(trial, self.plans.get(lapsed.number, {}) | lapsed.settings)
        return trial

    def _plan(self, trial: FrozenTrial, event: events.TrialPlanned) -> None:
        self._drop_plan(trial)
        self._place(trial, event.settings)
        self.recent_plans.append((trial.number, event.settings | trial.settings))
        self.memos.update(event.memos)
        trial.system_attrs.update(event.system_attrs)

    def _place(self, trial: FrozenTrial, plan: dict[str, Setting]) -> None:
        self.plans[trial.number] = plan
        for name, setting in plan.items():
            if name not in trial.params:
                self._column(name, setting).put(trial.number, setting)

    def _drop_plan(self, trial: FrozenTrial) -> None:
        """Forget the planned values that the objective has not asked for."""
        for name in self.plans.pop(trial.number, ()):
            if name not in trial.params:
                self.columns[name][trial.number] = math.nan

    def _column(self, name: str, setting: Setting) -> ParameterColumn:
        if name not in self.columns:
            self.columns[name] = ParameterColumn(setting.distribution)
        return self.columns[name]

    def _set_param(self, trial: FrozenTrial, name: str, setting: Setting) -> None:
        column = self.columns.get(name) or self._column(name, setting)
        value, distribution = setting
        # One shared object per range, not one per trial, keeps long studies small.
        if column.distribution is not distribution and column.distribution != distribution:
            column.distribution = distribution
        column.put(trial.number, setting)
        trial.params[name], trial.distributions[name] = value, column.distribution

    def _finish(self, trial: FrozenTrial, event: events.TrialFinished) -> None:
        self.roster.move(trial, event.state, event.ignored)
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
        self._count(trial)

    def _lapse(self, trial: FrozenTrial, event: events.TrialLapsed) -> None:
        self.roster.move(trial, TrialState.FAIL, ignored=event.rerun)
        self.roster.lapsed.add(trial.number)
        if event.rerun:
            self.roster.owed.append(trial.number)
        trial.datetime_complete, trial.system_attrs["fail_reason"] = event.time, event.reason

    def _correct(self, trial: FrozenTrial, event: events.TrialCorrected) -> None:
        former = _former(trial, event)
        trial.system_attrs["corrections"] = [*trial.system_attrs.get("corrections", ()), former]
        if event.values is None:
            self.roster.move(trial, TrialState.FAIL, ignored=True)
            trial.values, trial.system_attrs["fail_reason"] = None, "It was discarded."
        else:
            self.roster.move(trial, TrialState.COMPLETE)
            trial.values = list(event.values)
            trial.system_attrs.pop("fail_reason", None)
        trial.constraints.update(event.constraints)
        for name, setting in event.settings.items():
            self.columns[name].put(trial.number, setting)
            trial.params[name] = setting.value
        self.outcomes, self.branches = Outcomes(self.directions, self.known_constraints), set()
        for each in self.trials:
            self._count(each)

    def _count(self, trial: FrozenTrial) -> None:
        if trial.state is TrialState.COMPLETE:
            self.outcomes.add(trial)
            self.branches.add(frozenset(trial.params))


def _former(trial: FrozenTrial, event: events.TrialCorrected) -> Mapping[str, Any]:
    """What a correction replaces, with when and why."""
    return {
        "state": trial.state.name,
        "values": trial.values,
        "constraints": dict(trial.constraints),
        "params": dict(trial.params),
        "time": event.time.isoformat(),
        "reason": event.reason,
    }
