"""A history that follows a real Optuna study, for the sampler and the pruner inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from upswing.history import History, Setting, events, now
from upswing.samplers import GPSampler, Request
from upswing.storages.lock import Lock
from upswing.trial.from_optuna import our_problem, our_trial


class Mirror:
    """The trials of one Optuna study, as far as they have been seen."""

    def __init__(self, study: optuna.Study) -> None:
        self._identity = study.study_name, study.directions
        self.history = History(events.StudyCreated(our_problem(study), 0))
        self._numbers: dict[int, int] = {}
        """Ours by theirs. Under Hyperband, Optuna shows a sampler one bracket at a time."""
        self._starts: dict[int, datetime] = {}
        """When each of their trials started. That tells two studies of one name apart."""

    def reflects(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        """Whether this trial belongs to the study that has been followed so far."""
        if (study.study_name, study.directions) != self._identity:
            return False
        # One that has been followed shows as much by itself.
        trials = [trial] if trial.number in self._starts else study.get_trials(deepcopy=False)
        return all(self._starts.get(each.number) in (None, each.datetime_start) for each in trials)

    def plan(
        self, sampler: GPSampler, study: optuna.Study, trial: FrozenTrial, wanted: dict[str, Any]
    ) -> dict[str, Setting]:
        """Values for what is wanted. The trial's earlier plan stands while it keeps to that."""
        history = self.history
        planned = history.plans.get(self._numbers.get(trial.number, -1), {})
        is_followed = all(
            n not in planned or planned[n].value == v for n, v in trial.params.items()
        )
        is_foreseen = all(n in planned and planned[n].distribution == d for n, d in wanted.items())
        if is_followed and is_foreseen:
            return planned
        number = self.follow(study, trial)
        plan = sampler.plan(history, Request(number, wanted, history.trials[number].settings))
        history.apply(events.TrialPlanned(number, plan.settings, plan.memos, plan.system_attrs))
        return plan.settings

    def follow(self, study: optuna.Study, trial: FrozenTrial) -> int:
        """Catch up with a study and one of its trials. Returns that trial's number here."""
        for each in [*study.get_trials(deepcopy=False), trial]:
            self._follow(each)
        return self._numbers[trial.number]

    def _follow(self, theirs: FrozenTrial) -> None:
        history = self.history
        if theirs.number not in self._numbers:
            self._numbers[theirs.number] = len(history.trials)
            history.apply(events.TrialStarted(now()))
        number = self._numbers[theirs.number]
        if not history.roster.is_open(number):
            return
        if theirs.datetime_start is not None:
            self._starts[theirs.number] = theirs.datetime_start
        trial = our_trial(theirs)
        if trial.fixed_params:
            history.apply(events.TrialAttrSet(number, "fixed_params", trial.fixed_params, True))
        for name, setting in trial.settings.items():
            history.apply(events.ParamSet(number, name, setting))
        reports = trial.intermediate_values
        for step in sorted(reports.keys() - history.trials[number].intermediate_values.keys()):
            history.apply(events.ValueReported(number, step, (reports[step],)))
        if trial.state.is_finished():
            history.apply(events.TrialFinished(number, trial.state, trial.observation, now()))


class Mirrors:
    """Keeps the mirror of the latest study, and lends it to one thread at a time."""

    def __init__(self) -> None:
        self._mirror: Mirror | None = None
        self._lock = Lock()

    @contextmanager
    def of(self, study: optuna.Study, trial: FrozenTrial) -> Iterator[Mirror]:
        with self._lock:
            if self._mirror is None or not self._mirror.reflects(study, trial):
                self._mirror = Mirror(study)
            yield self._mirror
