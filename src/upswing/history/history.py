"""The state machine that folds a study's log into trials and columns."""

import copy
import itertools
import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from upswing.constraints import Constraint
from upswing.distributions import BaseDistribution, check_distribution_compatibility
from upswing.distributions.base import check_is_distribution, naming
from upswing.distributions.categorical import choice_key
from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import checkpoints, events, optuna_form
from upswing.history.columns import ParameterColumn
from upswing.history.costs import Costs
from upswing.history.learning_curve import LearningCurve
from upswing.history.objective import Direction
from upswing.history.observation import Observation
from upswing.history.outcomes import Outcomes
from upswing.history.problem import Problem
from upswing.history.rungs import RUNG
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

    An event costs no more as the study grows, unless it declares another problem.
    """

    def __init__(self, created: events.StudyCreated, checkpoint_folder: Path | None = None) -> None:
        self.problem = Problem()
        """What the study varies, measures and wants."""
        self.problem_version = 0
        """How often it has been declared anew."""
        self.metrics_so_far: set[str] = set()
        """The names of the metrics that any of its problems has declared."""
        self.seed = created.seed
        self.checkpoint_folder = checkpoint_folder
        """Where its trials keep their checkpoints, if it is in a storage."""
        self.has_reports = False
        """Whether any trial has a learning curve."""
        self.user_attrs: dict[str, Any] = {}
        self.system_attrs: dict[str, Any] = {}
        """Upswing's own notes on the study, which no report shows."""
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
        self.known_constraints: Sequence[Constraint] = []
        """The problem's, which are parsed again only when they may have changed."""
        self.sources: tuple[Source, ...] = ()
        """The related studies."""
        self.sources_version = 0
        """How often they have been set."""
        self._declare(created.problem)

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
        space = source.problem.space
        history = cls(events.StudyCreated(Problem(metrics=source.problem.metrics), 0))
        for params, seen in zip(source.settings, source.observations, strict=True):
            has_failed = seen.values is None and not seen.measurements
            state = TrialState.FAIL if has_failed else TrialState.COMPLETE
            state = TrialState.PRUNED if seen.partial else state
            kinds = {name: space[name] for name in params}
            trial = FrozenTrial(-1, state, params=params, distributions=kinds)
            trial.observe(seen)
            history.apply(events.TrialAdded(trial))
        return history

    @property
    def directions(self) -> tuple[Direction, ...]:
        """The goal of each objective."""
        return self.problem.directions

    @property
    def context(self) -> list[str]:
        """The parameters that are measured, and not chosen."""
        return self._present(self.problem.measured)

    @property
    def shared(self) -> list[str]:
        """The parameters that have one value in a whole batch."""
        return self._present(self.problem.shared)

    @property
    def has_begun(self) -> bool:
        """Whether there is any trial but those in the queue."""
        return len(self.trials) > len(self.roster.queue)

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
        trials = list(self.trials)
        roster = self.roster
        running = np.flatnonzero(roster.in_state(TrialState.RUNNING)).tolist()
        for number in [*running, *roster.queue, *roster.lapsed]:
            trials[number] = trials[number].copy()
        # Events replace what these hold and never change it in place, so a shallow copy will do.
        flat: list[Any] = [self.user_attrs, self.system_attrs, self.plans, self.memos]
        flat += [self.recent_plans, self._changes, self.known_constraints]
        flat += [roster.reruns, roster.continued, roster.attempts]
        flat += [column.variants for column in self.columns.values()]
        return copy.deepcopy(self, {id(self.trials): trials} | {id(f): copy.copy(f) for f in flat})

    def own_values(self, number: int) -> dict[str, Any]:
        """The values that the user queued for this trial, or for the one that it continues."""
        trial = self.trials[self.roster.origin(number)]
        held = trial.system_attrs.get("held", ())
        return {name: value for name, value in trial.fixed_params.items() if name not in held}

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
        if isinstance(event, events.TrialUpdate):
            self.roster.check_open(event.number)
        match event:
            case events.ParamSet():
                self.check_kind(event.name, event.setting.distribution)
            case events.ValueReported():
                self._check_count(event.values)
            case events.TrialFinished():
                self._check_observation(event.observation, self.trials[event.number], event.state)
            case events.TrialPlanned():
                for name, setting in event.settings.items():
                    self.check_kind(name, setting.distribution)
            case events.TrialAdded():
                self.check_additions([event.trial])
            case events.TrialLapsed(number):
                if self.roster.get(number).state is not TrialState.RUNNING:
                    raise UpdateFinishedTrialError(f"Trial {number} is not running.")
            case events.TrialCorrected(number, seen):
                if not self.roster.get(number).state.is_finished():
                    raise ValueError(f"Trial {number} has not finished; tell() finishes it.")
                state = TrialState.FAIL if seen.discarded else TrialState.COMPLETE
                self._check_observation(seen, self.trials[number], state)
                for values in (event.reports or {}).values():
                    self._check_count(values)
            case events.ProblemDeclared(problem, version):
                if version != self.problem_version:
                    raise ValueError("Another worker has changed the problem meanwhile.")
                self.check_problem(problem)

    def check_problem(self, problem: Problem) -> None:
        """Check that the trials so far can be those of this problem."""
        for name, distribution in problem.space.items():
            self.check_kind(name, distribution)
        if problem.directions != self.directions and self.has_begun:
            raise ValueError(other_objectives(self.problem, problem))

    def check_additions(self, trials: Iterable[FrozenTrial]) -> None:
        """Check that these trials fit the study and each other."""
        first: dict[str, BaseDistribution] = {}
        for trial in trials:
            self._check_observation(trial.observation, trial, trial.state)
            for name, distribution in trial.distributions.items():
                self.check_kind(name, distribution)
                known = first.setdefault(name, distribution)
                if known is not distribution:
                    with naming(name):
                        check_distribution_compatibility(known, distribution)

    def check_kind(self, name: str, distribution: BaseDistribution) -> None:
        """Check that a parameter stays of one kind, such as a float or a choice."""
        column = self.columns.get(name) if isinstance(name, str) else None
        if column and (column.distribution is distribution or column.distribution == distribution):
            return
        with naming(name):
            check_is_distribution(distribution)
            if column:
                check_distribution_compatibility(column.distribution, distribution)

    def _present(self, names: Iterable[str]) -> list[str]:
        return [n for n in names if n in self.columns and not self.columns[n].is_withdrawn]

    def _check_observation(self, seen: Observation, trial: FrozenTrial, state: TrialState) -> None:
        self._check_count(seen.values)
        if state is TrialState.COMPLETE and seen.values is None:
            for name in self.problem.objective_names:
                if name not in seen.measurements and name not in self.problem.calculations:
                    raise ValueError(f"A COMPLETE trial needs a value for {name!r}.")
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
            trial.study_folder = self.checkpoint_folder
            if trial.intermediate_values:
                self.has_reports = True
            self.costs.note(trial)
            self._note_change(trial.number)
        return trial

    def _note_change(self, number: int) -> None:
        self._changes.pop(number, None)
        self._changes[number] = self.cursor

    def _apply(self, event: events.Event) -> FrozenTrial | None:
        if isinstance(event, events.TrialUpdate):
            trial = self.trials[event.number]
            self._update(trial, event)
            return trial
        match event:
            case events.TrialStarted():
                return self._start(event)
            case events.TrialAdded():
                return self._add(event.trial.copy(), event.continues)
            case events.TrialLapsed():
                return self._lapse(self.trials[event.number], event)
            case events.TrialCorrected():
                return self._correct(self._own_record(event.number), event)
            case events.StudyCreated():
                return self._queue_baseline()
            case events.ProblemDeclared(problem):
                self.problem_version += 1
                self._declare(problem)
                return self._queue_baseline()
            case events.SourcesSet(sources):
                self.sources = sources
                self.sources_version += 1
            case events.BudgetSet(max_cost):
                self.costs.limit = max_cost
            case events.StudyAttrSet(key, value, system):
                attrs = self.system_attrs if system else self.user_attrs
                attrs[key] = value
                if system and key == checkpoints.ROOT:
                    self._move_checkpoints(Path(str(value)))
        return None

    def _move_checkpoints(self, root: Path) -> None:
        """Look for the checkpoints under another root. No file is moved."""
        if self.checkpoint_folder is not None:
            self.checkpoint_folder = root / self.checkpoint_folder.name
            for number in range(len(self.trials)):
                trial = self._own_record(number)
                trial.study_folder = self.checkpoint_folder
                trial.chain = tuple(self.trials[each.number] for each in trial.chain)

    def _update(self, trial: FrozenTrial, event: events.TrialUpdate) -> None:
        match event:
            case events.ParamSet():
                self._set_param(trial, event.name, event.setting)
            case events.TrialFinished():
                self._finish(trial, event)
            case events.TrialPlanned():
                self._plan(trial, event)
            case events.ValueReported(_, step, values):
                report = values[0] if len(values) == 1 else values
                trial.intermediate_values.setdefault(step, report)
            case events.TrialAttrSet(_, key, value, system):
                attrs = trial.system_attrs if system else trial.user_attrs
                attrs[key] = value
            case events.TrialObserved():
                self._observe(trial, event.observation, has_values=False)

    def _own_record(self, number: int) -> FrozenTrial:
        """A trial's record that may be changed. Copies of the history share the finished ones."""
        if not self.roster.is_open(number):
            self.trials[number] = self.trials[number].copy()
        return self.trials[number]

    def declare(self, problem: Problem) -> None:
        """Judge the trials by another problem, with no event. It is for a `copy`."""
        self.check_problem(problem)
        self._declare(problem)

    def _declare(self, problem: Problem) -> None:
        old = self.problem
        problem = optuna_form.keeping_constraints(old, problem)
        self.problem = problem
        self.metrics_so_far.update(problem.by_name)
        self.costs.is_time = problem.cost == "time"
        has_formulas = bool(problem.calculations or old.calculations)
        bounds = (problem.space, problem.parameter_constraints)
        if has_formulas or bounds != (old.space, old.parameter_constraints):
            self._declare_space(problem.space)
            self.known_constraints = problem.known_constraints
        if has_formulas or problem.metrics != old.metrics:
            self._show_anew(optuna_form.new_names(old, problem))
        self.outcomes = Outcomes(self.trials, problem, self.known_constraints)

    def _declare_space(self, space: dict[str, BaseDistribution]) -> None:
        for name in self.space.keys() | space.keys():
            if name in self.columns:
                self.columns[name].is_withdrawn = name not in space
        self.space = space
        for name, distribution in space.items():
            self._column(name, distribution).distribution = distribution

    def _show_anew(self, renamed: Mapping[str, str]) -> None:
        """Bring the trials' records in line with other names or limits."""
        for number in [trial.number for trial in self.trials if trial.measurements]:
            trial = self._own_record(number)
            kept = {n: m for n, m in trial.measurements.items() if n not in renamed}
            moved = {renamed[n]: m for n, m in trial.measurements.items() if n in renamed}
            trial.measurements = kept | moved
            has_values = trial.values is not None
            optuna_form.show(self.problem, trial, has_values, trial.partial_values is not None)
            self._note_change(number)

    def _queue_baseline(self) -> FrozenTrial | None:
        """Make the baseline the first trial. Every reader does so alike, so it runs just once."""
        baseline = self.problem.baseline
        if not baseline:
            return None
        if not self.trials:
            self.roster.add(FrozenTrial(-1, TrialState.WAITING, system_attrs={"baseline": True}))
        if 0 not in self.roster.queue or "baseline" not in self.trials[0].system_attrs:
            return None
        self.trials[0].system_attrs["fixed_params"] = baseline
        return self.trials[0]

    def _observe(self, trial: FrozenTrial, seen: Observation, has_values: bool) -> None:
        if seen.constraints:
            self.problem = optuna_form.with_constraints(self.problem, seen)
            self.outcomes.problem = self.problem
        optuna_form.observe(self.problem, trial, seen, has_values)

    def _add(self, trial: FrozenTrial, continues: int | None) -> FrozenTrial:
        self.problem, seen = optuna_form.adopted(self.problem, trial)
        trial.measurements = {}
        self._observe(trial, seen, trial.state is TrialState.COMPLETE or trial.values is not None)
        earlier = None if continues is None else self.trials[continues]
        self.roster.add(trial)
        if earlier is not None:
            self.roster.link(trial, earlier)
        for name, setting in list(trial.settings.items()):
            self._set_param(trial, name, setting)
        self.outcomes.add(trial)
        return trial

    def _start(self, event: events.TrialStarted) -> FrozenTrial:
        roster = self.roster
        lapsed = next((n for n in roster.retries if n not in event.passed_over), None)
        queued = next((n for n in roster.queue if n not in event.passed_over), None)
        if event.lease is not None and lapsed is not None:
            del roster.retries[lapsed]
            trial = self._rerun(self.trials[lapsed])
            roster.attempts[trial.number] = roster.attempts.get(lapsed, 1) + 1
            if event.rung is not None and RUNG in self.trials[lapsed].system_attrs:
                trial.system_attrs[RUNG] = self.trials[lapsed].system_attrs[RUNG]
        elif queued is not None:
            roster.queue.remove(queued)
            trial = self.trials[queued]
            roster.move(trial, TrialState.RUNNING)
        else:
            if event.resumes is None or event.resumes in roster.continued:
                trial = roster.add(FrozenTrial(-1, TrialState.RUNNING))
            else:
                trial = self._rerun(self.trials[event.resumes])
            if event.rung is not None:
                trial.system_attrs[RUNG] = event.rung
        trial.started = event.time
        if event.lease is not None:
            roster.leases[trial.number] = event.lease
        return trial

    def _rerun(self, earlier: FrozenTrial) -> FrozenTrial:
        """A new trial that continues an earlier one. The old values are its plan, and not fixed."""
        trial = self.roster.add(FrozenTrial(-1, TrialState.RUNNING))
        self.roster.link(trial, earlier)
        if "fixed_params" in earlier.system_attrs:
            trial.system_attrs["fixed_params"] = earlier.fixed_params
            trial.user_attrs.update(earlier.user_attrs)
        if "held" in earlier.system_attrs:
            trial.system_attrs["held"] = earlier.system_attrs["held"]
        self._place(trial, {**self.plans.get(earlier.number, {}), **earlier.settings})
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
        trial.params[name] = value
        trial.distributions[name] = column.distribution
        if trial.chain and self._departs(trial, name):
            trial.chain = ()  # The checkpoints are those of another setting.

    def _departs(self, trial: FrozenTrial, name: str) -> bool:
        """Whether a value other than the fidelity differs from one that the trial's chain had."""
        if self.problem.fidelity is not None and name == self.problem.fidelity.name:
            return False
        former = next((t.params for t in reversed(trial.chain) if name in t.params), trial.params)
        return choice_key(former[name]) != choice_key(trial.params[name])

    def _finish(self, trial: FrozenTrial, event: events.TrialFinished) -> None:
        seen = event.observation
        self._observe(trial, seen, event.state is TrialState.COMPLETE or seen.values is not None)
        trial.discarded = seen.discarded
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

    def _lapse(self, trial: FrozenTrial, event: events.TrialLapsed) -> FrozenTrial:
        trial.discarded = event.rerun
        trial.finished = event.time
        self._end(trial, TrialState.FAIL, event.reason)
        self.roster.lapsed.add(trial.number)
        if event.rerun:
            self.roster.retries[trial.number] = None
        return trial

    def _correct(self, trial: FrozenTrial, event: events.TrialCorrected) -> FrozenTrial:
        former = _former(trial, event)
        trial.system_attrs["corrections"] = [*trial.system_attrs.get("corrections", ()), former]
        self.outcomes.remove(trial)
        trial.discarded = event.observation.discarded
        for name, setting in event.settings.items():
            self.columns[name].put(trial.number, setting)
            trial.params[name] = setting.value
        self._observe(trial, event.observation, has_values=not trial.discarded)
        if event.reports is not None:
            curve = {step: v[0] if len(v) == 1 else v for step, v in event.reports.items()}
            trial.intermediate_values = LearningCurve(curve)
            self.scratch.clear()
        if trial.discarded:
            self._end(trial, TrialState.FAIL, "It was discarded.")
        else:
            self._end(trial, TrialState.COMPLETE, None)
        return trial

    def _end(self, trial: FrozenTrial, state: TrialState, reason: str | None) -> None:
        self.roster.move(trial, state)
        self.outcomes.add(trial)
        trial.system_attrs.pop("fail_reason", None)
        if reason is not None:
            trial.system_attrs["fail_reason"] = reason


def other_objectives(stored: Problem, given: Problem) -> str:
    """The reason why a study that has trials cannot take these objectives."""
    old, new = ({m.name: str(m.goal) for m in each.objectives} for each in (stored, given))
    return (
        f"The study has trials for the objectives {old}, so they cannot become {new}. "
        "Start another study, which can have this one as a related study."
    )


def _former(trial: FrozenTrial, event: events.TrialCorrected) -> Mapping[str, Any]:
    """What a correction replaces, with when and why."""
    return {
        "state": trial.state.name,
        "values": trial.values or (trial.partial_values and list(trial.partial_values)),
        "constraints": dict(trial.constraints),
        "measurements": {name: each.value for name, each in trial.measurements.items()},
        "params": dict(trial.params),
        "time": event.time.isoformat(),
        "reason": event.reason,
        **({} if event.observation.cost is None else {"cost": trial.cost}),
    }
