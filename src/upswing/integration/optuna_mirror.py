"""A history that follows a real Optuna study, for the sampler and the pruner inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna

from upswing.history import History, Setting, events, now
from upswing.samplers import GPSampler, Request
from upswing.storages.lock import Lock
from upswing.trial.from_optuna import our_problem, our_trial


class Mirror:
    """The trials of one Optuna study, as far as they have been seen."""

    def __init__(self, study: optuna.Study) -> None:
        self._name = study.study_name
        self.history = History(events.StudyCreated(our_problem(study), 0))
        self._numbers: dict[int, int] = {}
        """Ours by theirs. Under Hyperband, Optuna shows a sampler one bracket at a time."""

    def reflects(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        """A trial that has already finished here belongs to another study of the same name."""
        own = self._numbers.get(trial.number)
        is_open = own is None or self.history.roster.is_open(own)
        return study.study_name == self._name and is_open

    def plan(
        self,
        sampler: GPSampler,
        study: optuna.Study,
        trial: optuna.trial.FrozenTrial,
        wanted: dict[str, Any],
    ) -> dict[str, Setting]:
        history = self.history
        planned = history.plans.get(self._numbers.get(trial.number, -1), {})
        as_planned = all(n not in planned or planned[n].value == v for n, v in trial.params.items())
        if as_planned and all(
            n in planned and planned[n].distribution == d for n, d in wanted.items()
        ):
            return planned
        number = self.follow(trial, study.get_trials(deepcopy=False))
        plan = sampler.plan(history, Request(number, wanted, history.trials[number].settings))
        history.apply(events.TrialPlanned(number, plan.settings, plan.memos, plan.system_attrs))
        return plan.settings

    def follow(
        self, trial: optuna.trial.FrozenTrial, others: list[optuna.trial.FrozenTrial]
    ) -> int:
        """Catch up with a trial and some others. Returns its number here."""
        for each in [*others, trial]:
            self._follow(each)
        return self._numbers[trial.number]

    def _follow(self, theirs: optuna.trial.FrozenTrial) -> None:
        history = self.history
        if theirs.number not in self._numbers:
            self._numbers[theirs.number] = len(history.trials)
            history.apply(events.TrialStarted(now()))
        if not history.roster.is_open(number := self._numbers[theirs.number]):
            return
        trial = our_trial(theirs)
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
    def of(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> Iterator[Mirror]:
        with self._lock:
            if self._mirror is None or not self._mirror.reflects(study, trial):
                self._mirror = Mirror(study)
            yield self._mirror
