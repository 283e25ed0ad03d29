"""Upswing's default sampler, inside a real Optuna study."""

import secrets
from typing import Any

import optuna

from upswing.history import History, Setting, TrialState, events, now
from upswing.integration.optuna_studies import directions_of, our_distribution, our_trial
from upswing.samplers import GPSampler, Request
from upswing.samplers.base import unsupported
from upswing.storages.lock import Lock


class OptunaSampler(optuna.samplers.BaseSampler):
    """For ``optuna.create_study``. It takes the options of `GPSampler`, and needs no torch."""

    def __init__(self, *, seed: int | None = None, **options: Any) -> None:
        unsupported(self, constraints_func=options.get("constraints_func"))
        self._sampler = GPSampler(seed=secrets.randbits(63) if seed is None else seed, **options)
        self._mirror: _Mirror | None = None
        self._lock = Lock()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial
    ) -> dict[str, Any]:
        """None is declared: the first parameter asked for gets a plan that covers the others."""
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        wanted = {name: our_distribution(d) for name, d in search_space.items()}
        with self._lock:
            if self._mirror is None or not self._mirror.reflects(study, trial):
                self._mirror = _Mirror(study)
            planned = self._mirror.plan(self._sampler, study, trial, wanted)
        return {name: planned[name].value for name in wanted}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: optuna.trial.FrozenTrial,
        param_name: str,
        param_distribution: Any,
    ) -> Any:
        return self.sample_relative(study, trial, {param_name: param_distribution})[param_name]


class _Mirror:
    """A history that follows an Optuna study."""

    def __init__(self, study: optuna.Study) -> None:
        self._name = study.study_name
        self._history = History(events.StudyCreated(directions_of(study), 0, {}))
        self._numbers: dict[int, int] = {}
        """Ours by theirs. Under Hyperband, Optuna shows a sampler one bracket at a time."""

    def reflects(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        """A trial that has already finished here belongs to another study of the same name."""
        own = self._numbers.get(trial.number)
        is_open = own is None or self._history.roster.is_open(own)
        return study.study_name == self._name and is_open

    def plan(
        self,
        sampler: GPSampler,
        study: optuna.Study,
        trial: optuna.trial.FrozenTrial,
        wanted: dict[str, Any],
    ) -> dict[str, Setting]:
        history = self._history
        planned = history.plans.get(self._numbers.get(trial.number, -1), {})
        as_planned = all(n not in planned or planned[n].value == v for n, v in trial.params.items())
        if as_planned and all(
            n in planned and planned[n].distribution == d for n, d in wanted.items()
        ):
            return planned
        for each in [*study.get_trials(deepcopy=False), trial]:
            self._follow(each)
        number = self._numbers[trial.number]
        plan = sampler.plan(history, Request(number, wanted, history.trials[number].settings))
        history.apply(events.TrialPlanned(number, plan.settings, plan.memos, plan.system_attrs))
        return plan.settings

    def _follow(self, theirs: optuna.trial.FrozenTrial) -> None:
        history = self._history
        if theirs.number not in self._numbers:
            self._numbers[theirs.number] = len(history.trials)
            history.apply(events.TrialStarted(now()))
        if not history.roster.is_open(number := self._numbers[theirs.number]):
            return
        trial = our_trial(theirs)
        for name, setting in trial.settings.items():
            history.apply(events.ParamSet(number, name, setting))
        if trial.state.is_finished():
            for step, value in trial.intermediate_values.items():
                history.apply(events.ValueReported(number, step, (value,)))
            state = (
                TrialState.FAIL
                if trial.state is TrialState.COMPLETE and not trial.values
                else trial.state
            )
            history.apply(events.TrialFinished(number, state, trial.observation, now()))
