"""The state machine that folds a study's log into trials and columns."""

import copy
import itertools
import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from upswing.constraints import parse_constraints
from upswing.distributions import BaseDistribution, check_distribution_compatibility
from upswing.distributions.base import check_is_distribution, naming
from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import events
from upswing.history.columns import ParameterColumn
from upswing.history.costs import Costs
from upswing.history.objective import Objective
from upswing.history.observation import Observation
from upswing.history.outcomes import Outcomes
from upswing.history.source import Source
from upswing.history.trial import FrozenTrial, Setting, TrialState
from upswing.history.trial_index import TrialIndex

_RECENT_PLANS = 256


class _Scratch(dict[str, Any]):
    """A dict whose copies and pickles are empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Scratch, ()


class History:
    """All that is known of a study after some number of events. Samplers only read it.

    An event costs no more as the study grows, unless it declares another space.
    """

    def __init__(self, created: events.StudyCreated) -> None:
        self.directions = created.directions
        self.objectives = tuple(map(Objective, created.directions))
        self.seed = created.seed
        self.user_attrs: dict[str, Any] = {}
        self.metric_names: tuple[str, ...] | None = None
        self.roster = TrialIndex()
        self.trials = self.roster.trials
        self.columns: dict[str, ParameterColumn] = {}
        """Every parameter so far, in order of appearance. Planned values are included."""
        self.plans: dict[int, dict[str, Setting]] = {}
        """What has been planned for each trial that is still open."""
        self.recent_plans: deque[events.TrialPlanned] = deque(maxlen=_RECENT_PLANS)
        self.memos: dict[str, Any] = {}
        """The latest of each thing that a sampler asked to have remembered."""
        self.scratch = _Scratch()
        """What readers keep to save time. It is neither stored nor copied."""
        self.costs = Costs()
        self.cursor = 0
        """How many events have been applied."""
        self._changes: dict[int, int] = {}
        """The cursor at each trial's last change, in rising order."""
        self.space: dict[str, BaseDistribution] = {}
        """The declared space, which may be empty."""
        self.roles = events.RolesDeclared((), ())
        self.sources: tuple[Source, ...] = ()
        """The related studies."""
        self.sources_version = 0
        """How often they have been set."""
        self._declare(created)

    @classmethod
    def of_events(cls, created: events.StudyCreated, log: Iterable[events.Event]) -> Self:
        """The history after these events. Raises if one of them cannot apply."""
        history = cls(created)
        for event in log:
            history.check(event)
            history.apply(event)
        return history

    @classmethod
    def of_source(cls, source: Source) -> Self:
        """A study whose trials are a source's."""
        history = cls(events.StudyCreated(source.directions, 0, {}))
        history.metric_names = source.metric_names
        for params, seen in zip(source.settings, source.observations, strict=True):
            state = TrialState.COMPLETE if seen.values else TrialState.FAIL
            state = TrialState.PRUNED if seen.partial else state
            kinds = {name: source.space[name] for name in params}
            (trial := FrozenTrial(-1, state, params=params, distributions=kinds)).observe(seen)
            history.apply(events.TrialAdded(trial))
        return history

    @property
    def context(self) -> list[str]:
        """The parameters that are measured, and not chosen."""
        return self._present(self.roles.context)

    @property
    def shared(self) -> list[str]:
        """The parameters that have one value in a whole batch."""
        return self._present(self.roles.shared)

    @property
    def branches(self) -> Counter[frozenset[str]]:
        """Each set of parameter names that a complete trial has."""
        return self.outcomes.branches

    def changed_since(self, cursor: int) -> list[int]:
        """The numbers of the trials that are new or have changed since this cursor."""
        latest = itertools.takewhile(lambda item: item[1] > cursor, reversed(self._changes.items()))
        return sorted(number for number, _ in latest)

    def copy(self) -> Self:
        """A history that later events leave as it is. It shares the finished trials' records."""
        trials, roster = list(self.trials), self.roster
        running = np.flatnonzero(roster.in_state(TrialState.RUNNING)).tolist()
        for number in [*running, *roster.queue, *roster.lapsed]:
            trials[number] = trials[number].copy()
        # Events replace what these hold and never change it in place, so a shallow copy will do.
        flat: list[Any] = [self.user_attrs, self.plans, self.recent_plans, self.memos]
        flat += [self._changes, self.known_constraints, roster.reruns]
        flat += [column.variants for column in self.columns.values()]
        return copy.deepcopy(self, {id(self.trials): trials} | {id(f): copy.copy(f) for f in flat})

    def foreseen(self, values: Mapping[str, Any]) -> dict[str, Setting]:
        """The values that fit a known parameter, so that a plan can be built around them."""
        settings = {}
        for name, column in self.columns.items() if values else ():
            # A value that does not fit may yet fit what the objective asks for this time.
            with suppress(KeyError, ValueError):
                value = column.distribution.cast(values[name])
                settings[name] = Setting(value, column.distribution)
        return settings

    def check(self, event: events.Event) -> None:
        """Raise the reason why the event cannot apply now, if there is one."""
        if isinstance(event, events.ParamSet):
            self.roster.check_open(event.number)
            self.check_kind(event.name, event.setting.distribution)
        elif isinstance(event, events.ValueReported):
            self.roster.check_open(event.number)
            self._check_count(event.values)
        elif isinstance(event, events.TrialFinished):
            self.roster.check_open(event.number)
            self._check_observation(event.observation, self.trials[event.number])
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
            self._check_observation(event.observation, self.trials[event.number])
        elif isinstance(event, events.SpaceDeclared):
            for name, distribution in event.space.items():
                self.check_kind(name, distribution)

    def check_additions(self, trials: Iterable[FrozenTrial]) -> None:
        """Check that these trials fit the study and each other."""
        first: dict[str, BaseDistribution] = {}
        for trial in trials:
            self._check_observation(trial.observation, trial)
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

    def _present(self, names: Iterable[str]) -> list[str]:
        return [n for n in names if n in self.columns and not self.columns[n].is_withdrawn]

    def _check_observation(self, seen: Observation, trial: FrozenTrial) -> None:
        self._check_count(seen.values)
        for key in seen.constraint_errors:
            if key not in seen.constraints and key not in trial.constraints:
                raise ValueError(f"There is a standard error for {key!r}, but no such constraint.")

    def _check_count(self, values: Sequence[float | None] | None) -> None:
        if values is not None and len(values) != len(self.directions):
            raise ValueError(
                f"The number of values must match the study's {len(self.directions)} "
                f"objective(s), but got {len(values)} values: {list(values)}."
            )

    def apply(self, event: events.Event) -> FrozenTrial | None:
        """Fold in an event that `check` accepts, and return the trial that it concerns, if any."""
        self.cursor += 1
        if (trial := self._apply(event)) is not None:
            self.costs.note(trial)
            self._changes.pop(trial.number, None)
            self._changes[trial.number] = self.cursor
        return trial

    def _apply(self, event: events.Event) -> FrozenTrial | None:
        trial = None
        match event:
            case events.ParamSet():
                self._set_param(trial := self.trials[event.number], event.name, event.setting)
            case events.TrialStarted():
                trial = self._start(event)
            case events.TrialFinished():
                self._finish(trial := self.trials[event.number], event)
            case events.TrialPlanned():
                self._plan(trial := self.trials[event.number], event)
            case events.ValueReported(number, step, values):
                report = values[0] if len(values) == 1 else values
                (trial := self.trials[number]).intermediate_values.setdefault(step, report)
            case events.TrialAdded():
                self._add(trial := event.trial.copy())
            case events.TrialAttrSet(number, key, value, system):
                trial = self.trials[number]
                (trial.system_attrs if system else trial.user_attrs)[key] = value
            case events.ConstraintSet(number, key, value):
                (trial := self.trials[number]).constraints[key] = value
            case events.CostSet(number, cost):
                (trial := self.trials[number]).cost = cost
            case events.TrialLapsed():
                self._lapse(trial := self.trials[event.number], event)
            case events.TrialCorrected():
                # A copy of the history shares the old record.
                trial = self.trials[event.number] = self.trials[event.number].copy()
                self._correct(trial, event)
            case events.SpaceDeclared():
                self._declare(event)
            case events.RolesDeclared():
                self.roles = event
            case events.SourcesSet(sources):
                self.sources, self.sources_version = sources, self.sources_version + 1
            case events.TimeMadeCost():
                self.costs.is_time = True
            case events.BudgetSet(max_cost):
                self.costs.limit = max_cost
            case events.StudyAttrSet(key, value):
                self.user_attrs[key] = value
            case events.MetricsNamed(names):
                self.metric_names = names
            case events.MetricRangesSet(ranges):
                self.objectives = tuple(map(Objective, self.directions, ranges))
        return trial

    def _declare(self, event: events.StudyCreated | events.SpaceDeclared) -> None:
        for name in self.space.keys() | event.space.keys():
            if name in self.columns:
                self.columns[name].is_withdrawn = name not in event.space
        self.space = event.space
        self.parameter_constraints = event.parameter_constraints
        self.known_constraints = parse_constraints(event.parameter_constraints, event.space)
        self.outcomes = Outcomes(self.trials, self.objectives, self.known_constraints)
        for name, distribution in event.space.items():
            self._column(name, distribution).distribution = distribution

    def _add(self, trial: FrozenTrial) -> None:
        self.roster.add(trial)
        for name, setting in list(trial.settings.items()):
            self._set_param(trial, name, setting)
        self.outcomes.add(trial)

    def _start(self, event: events.TrialStarted) -> FrozenTrial:
        roster = self.roster
        if event.lease is not None and roster.retries:
            trial = self._rerun(self.trials[next(iter(roster.retries))])
        elif roster.queue:
            roster.move(trial := self.trials[roster.queue.popleft()], TrialState.RUNNING)
        else:
            trial = roster.add(FrozenTrial(-1, TrialState.RUNNING))
        trial.started = event.time
        if event.lease is not None:
            roster.leases[trial.number] = event.lease
        return trial

    def _rerun(self, lapsed: FrozenTrial) -> FrozenTrial:
        """The old values are only planned, so an objective whose ranges changed leaves them."""
        del self.roster.retries[lapsed.number]
        trial = self.roster.add(FrozenTrial(-1, TrialState.RUNNING))
        self.roster.reruns[trial.number] = trial.system_attrs["rerun_of"] = lapsed.number
        if "fixed_params" in lapsed.system_attrs:
            trial.system_attrs["fixed_params"] = lapsed.fixed_params
            trial.user_attrs.update(lapsed.user_attrs)
        self._place(trial, {**self.plans.get(lapsed.number, {}), **lapsed.settings})
        return trial

    def _plan(self, trial: FrozenTrial, event: events.TrialPlanned) -> None:
        self._drop_plan(trial)
        self._place(trial, event.settings)
        self.recent_plans.append(event)
        self.memos.update(event.memos)
        trial.system_attrs.update(event.system_attrs)

    def _place(self, trial: FrozenTrial, plan: dict[str, Setting]) -> None:
        self.plans[trial.number] = plan
        for name, setting in plan.items():
            if name not in trial.params:
                self._column(name, setting.distribution).put(trial.number, setting)

    def _drop_plan(self, trial: FrozenTrial) -> None:
        """Forget the planned values that the objective has not asked for."""
        for name in self.plans.pop(trial.number, ()):
            if name not in trial.params:
                self.columns[name][trial.number] = math.nan

    def _column(self, name: str, distribution: BaseDistribution) -> ParameterColumn:
        if name not in self.columns:
            self.columns[name] = ParameterColumn(distribution, len(self.columns))
        return self.columns[name]

    def _set_param(self, trial: FrozenTrial, name: str, setting: Setting) -> None:
        value, distribution = setting
        column = self._column(name, distribution)
        # One shared object per range, not one per trial, keeps long studies small.
        if column.distribution is not distribution and column.distribution != distribution:
            column.distribution = distribution
        column.put(trial.number, setting)
        column.is_withdrawn = False
        trial.params[name], trial.distributions[name] = value, column.distribution

    def _finish(self, trial: FrozenTrial, event: events.TrialFinished) -> None:
        trial.observe(event.observation)
        self._end(trial, event.state, event.reason)
        trial.finished = event.time
        if self.costs.is_time and trial.cost is None and trial.duration is not None:
            trial.cost = trial.duration.total_seconds()
        if event.state is TrialState.COMPLETE:
            self._drop_plan(trial)
        else:
            # It may have crashed before asking for everything. The planned values stay in the
            # columns, so that the failure has a place in the space.
            self.plans.pop(trial.number, None)

    def _lapse(self, trial: FrozenTrial, event: events.TrialLapsed) -> None:
        trial.discarded, trial.finished = event.rerun, event.time
        self._end(trial, TrialState.FAIL, event.reason)
        self.roster.lapsed.add(trial.number)
        if event.rerun:
            self.roster.retries[trial.number] = None

    def _correct(self, trial: FrozenTrial, event: events.TrialCorrected) -> None:
        former = _former(trial, event)
        trial.system_attrs["corrections"] = [*trial.system_attrs.get("corrections", ()), former]
        self.outcomes.remove(trial)
        trial.observe(event.observation)
        for name, setting in event.settings.items():
            self.columns[name].put(trial.number, setting)
            trial.params[name] = setting.value
        if trial.discarded:
            self._end(trial, TrialState.FAIL, "It was discarded.")
        else:
            self._end(trial, TrialState.COMPLETE, None)

    def _end(self, trial: FrozenTrial, state: TrialState, reason: str | None) -> None:
        self.roster.move(trial, state)
        self.outcomes.add(trial)
        trial.system_attrs.pop("fail_reason", None)
        if reason is not None:
            trial.system_attrs["fail_reason"] = reason


def _former(trial: FrozenTrial, event: events.TrialCorrected) -> Mapping[str, Any]:
    """What a correction replaces, with when and why."""
    return {
        "state": trial.state.name,
        "values": trial.values or (trial.partial_values and list(trial.partial_values)),
        "constraints": dict(trial.constraints),
        "params": dict(trial.params),
        "time": event.time.isoformat(),
        "reason": event.reason,
        **({} if event.observation.cost is None else {"cost": trial.cost}),
    }
