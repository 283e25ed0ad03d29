"""The object that users hold."""

import copy
import gc
import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.distributions.base import naming
from upswing.distributions.categorical import choice_key
from upswing.exceptions import StorageInternalError, UpdateFinishedTrialError
from upswing.executors import Objective, executor_for
from upswing.history import FrozenTrial, Setting, TrialState, events
from upswing.history.reported import as_constraints, as_values
from upswing.pruners import BasePruner, MedianPruner
from upswing.samplers import BaseSampler, GPSampler
from upswing.storages import BaseStorage, get_storage
from upswing.storages.journal import Journal
from upswing.study import asking, loop, results
from upswing.study.reading import StudyReader
from upswing.trial import Trial
from upswing.trial.made import checked_copy


class Study(StudyReader):
    """The trials of one optimisation. Get one from `create_study` or `load_study`."""

    def __init__(
        self,
        study_name: str,
        storage: str | BaseStorage,
        sampler: BaseSampler | None = None,
        pruner: BasePruner | None = None,
    ) -> None:
        storage = get_storage(storage)
        super().__init__(study_name, Journal(storage, storage.study_id(study_name)))
        self._loops: list[loop.Loop] = []
        check_pruner(pruner)
        self.pruner = pruner or MedianPruner()
        self.sampler = sampler or GPSampler()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loops": []}

    @property
    def sampler(self) -> BaseSampler:
        """What chooses the parameters. It may be replaced at any time."""
        return self._sampler

    @sampler.setter
    def sampler(self, sampler: BaseSampler) -> None:
        with self._journal.reading(fresh=False) as history:
            check_sampler(sampler, bool(history.known_constraints), len(history.directions))
        self._sampler = sampler

    def optimize(
        self,
        func: Objective,
        n_trials: int | None = None,
        timeout: float | None = None,
        n_jobs: int | None = None,
        catch: Iterable[type[Exception]] | type[Exception] = (),
        callbacks: Iterable[loop.Callback] | None = None,
        gc_after_trial: bool = False,
        show_progress_bar: bool = False,
        *,
        executor: Any = None,
        trial_timeout: float | None = None,
    ) -> None:
        """Call ``func`` with new trials, after any that were cut short earlier.

        Args:
            func: Takes a `Trial` and returns its value, or one for each objective. NaN, None or
                text fails the trial.
            n_trials: How many trials to run. With no limit, the loop runs until `stop` or Ctrl-C.
            timeout: Seconds after which no further trial starts.
            n_jobs: How many trials run at once; -1 is one for each core. The default is 1 or, with
                Dask, as many as the cluster has threads.
            catch: Exceptions that only fail the trial. Any other fails it and is raised.
            callbacks: Called with the study and each finished trial, in the calling thread.
            gc_after_trial: Collect garbage after each trial.
            show_progress_bar: Draw a bar on standard error.
            executor: ``"thread"``, ``"process"`` or a Dask ``Client``.
            trial_timeout: Seconds after which a trial is stopped and fails. The objective then
                runs in a process of its own.
        """
        if not callable(func):
            raise TypeError(f"func must be a function that takes a trial, not {func!r}.")
        hooks = list(callbacks or ())
        if gc_after_trial:
            hooks.append(_collect_garbage)
        run = loop.Loop(self, loop.Budget(n_trials, timeout), catch, hooks)
        self._loops.append(run)
        try:
            run.run(func, executor_for(func, executor, n_jobs, trial_timeout), show_progress_bar)
        finally:
            self._loops.remove(run)

    def stop(self) -> None:
        """From an objective or a callback: end `optimize` once the running trials have finished."""
        if not self._loops:
            raise RuntimeError("stop() works only while optimize() is running.")
        for run in self._loops:
            run.stopped = True

    def ask(self, fixed_distributions: Mapping[str, BaseDistribution] | None = None) -> Trial:
        """Start a trial, to be finished with `tell`.

        It arrives with values for the declared space and for ``fixed_distributions``.
        """
        return asking.start_trials(self, 1, fixed_distributions or {})[0]

    def ask_batch(
        self,
        q: int,
        fixed_distributions: Mapping[str, BaseDistribution] | None = None,
        *,
        candidates: Iterable[Mapping[str, Any]] | None = None,
    ) -> list[Trial]:
        """Start ``q`` trials that are chosen to be good together. Queued ones come first.

        With ``candidates``, each is one of those settings, and an untried one while there is any.
        """
        return asking.start_trials(self, q, fixed_distributions or {}, candidates=candidates)

    def tell(
        self,
        trial: Trial | int,
        values: float | Sequence[float] | None = None,
        state: TrialState | None = None,
        skip_if_finished: bool = False,
        *,
        constraints: Mapping[str, float] | Sequence[float] | None = None,
    ) -> FrozenTrial:
        """Finish a trial, given as itself or by number, and return its record.

        NaN, None or text fails the trial. ``constraints`` are outcomes that must be at most 0.
        After an error in these arguments, the trial can be told again.
        """
        number = self._number_of(trial)
        try:
            return results.tell(self._journal, self.sampler, number, values, state, constraints)
        except UpdateFinishedTrialError:
            if not skip_if_finished:
                raise ValueError(
                    f"Trial {number} has already finished, and cannot be told again. "
                    "correct_trial() changes its result."
                ) from None
        except (StorageInternalError, KeyboardInterrupt) as error:
            error.add_note(results.warn_unstored(number, values))
            raise
        with self._journal.reading() as history:
            return history.trials[number].copy()

    def correct_trial(
        self,
        trial: Trial | FrozenTrial | int,
        values: float | Sequence[float] | None = None,
        *,
        constraints: Mapping[str, float] | Sequence[float] | None = None,
        params: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> FrozenTrial:
        """Mend a finished trial, which is then COMPLETE. What is not given stays as it was.

        The log keeps the original, and ``system_attrs["corrections"]`` shows it.
        """
        with self._journal.reading() as history:
            old = history.roster.get(self._number_of(trial))
            if values is None and old.state is not TrialState.COMPLETE:
                raise ValueError(f"Trial {old.number} is {old.state.name}, so give its values.")
            settings = {}
            for name, value in (params or {}).items():
                with naming(name):
                    if (distribution := old.distributions.get(name)) is None:
                        raise ValueError(f"trial {old.number} has only {list(old.params)}")
                    settings[name] = Setting(distribution.cast(value), distribution)
            result = tuple(as_values(old.values if values is None else values))
            outcomes = as_constraints({} if constraints is None else constraints)
            return self._correct(old, result, outcomes, settings, reason)

    def discard_trial(
        self, trial: Trial | FrozenTrial | int, reason: str | None = None
    ) -> FrozenTrial:
        """Have a finished trial count for nothing. It becomes FAIL, but not a bad point."""
        with self._journal.reading() as history:
            return self._correct(history.roster.get(self._number_of(trial)), None, {}, {}, reason)

    def enqueue_trial(
        self,
        params: Mapping[str, Any],
        user_attrs: Mapping[str, Any] | None = None,
        skip_if_exists: bool = False,
    ) -> None:
        """Queue a trial with these values. The sampler chooses any that are left out.

        With ``skip_if_exists``, do nothing if a trial has, or was queued with, just these values.
        """
        if not isinstance(params, Mapping):
            raise TypeError(f"params must be a dict of names and values, not {params!r}.")
        with self._journal.reading() as history:
            for name, value in params.items():
                with naming(name):
                    if name in history.space:
                        history.space[name].cast(value)
            if skip_if_exists and any(_has_params(trial, params) for trial in history.trials):
                return
            waiting = FrozenTrial(-1, TrialState.WAITING, user_attrs=dict(user_attrs or {}))
            waiting.system_attrs["fixed_params"] = dict(params)
            self.add_trial(waiting)

    def add_trial(self, trial: FrozenTrial) -> None:
        """Add a trial from `create_trial` or from another study. It takes the next number."""
        self.add_trials([trial])

    def add_trials(self, trials: Iterable[FrozenTrial]) -> None:
        """Add several trials: all of them or, if one does not fit the study, none."""
        copies = [checked_copy(trial) for trial in trials]
        with self._journal.reading() as history:
            history.check_additions(copies)
            if copies:
                self._journal.record(*map(events.TrialAdded, copies))

    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note of your own with the study."""
        self._journal.record(events.StudyAttrSet(key, copy.deepcopy(value)))

    def set_metric_names(self, metric_names: Sequence[str]) -> None:
        """Name the objectives, for tables and plots."""
        if isinstance(metric_names, str) or len(metric_names) != len(self.directions):
            raise ValueError(f"Give one name for each of {len(self.directions)} objective(s).")
        self._journal.record(events.MetricsNamed(tuple(map(str, metric_names))))

    def _number_of(self, trial: Trial | FrozenTrial | int) -> int:
        if isinstance(trial, Trial) and (owner := trial.study.study_name) != self.study_name:
            raise ValueError(f"Trial {trial.number} belongs to the study {owner!r}.")
        return trial.number if isinstance(trial, Trial | FrozenTrial) else operator.index(trial)

    def _correct(
        self,
        trial: FrozenTrial,
        values: tuple[float, ...] | None,
        constraints: dict[str, float],
        settings: dict[str, Setting],
        reason: str | None,
    ) -> FrozenTrial:
        why = None if reason is None else str(reason)
        self._journal.record(
            events.TrialCorrected(trial.number, values, constraints, settings, datetime.now(), why)
        )
        return trial.copy()

    def _is_exhausted(self) -> bool:
        with self._journal.reading(fresh=False) as history:
            waiting = history.roster.queue or history.roster.owed
            return not waiting and self.sampler.is_exhausted(history)


def check_pruner(pruner: BasePruner | None) -> None:
    if not isinstance(pruner, BasePruner | None):
        raise TypeError(f"pruner must be one of upswing.pruners, not {pruner!r}.")


def check_sampler(sampler: BaseSampler | None, constrained: bool, objectives: int) -> None:
    if not isinstance(sampler, BaseSampler | None):
        raise TypeError(f"sampler must be one of upswing.samplers, not {sampler!r}.")
    if constrained and sampler is not None and not sampler.honours_parameter_constraints:
        raise ValueError(f"{type(sampler).__name__} cannot keep to parameter_constraints.")
    if sampler is not None and objectives > sampler.most_objectives:
        raise ValueError(f"{type(sampler).__name__} cannot handle {objectives} objectives.")


def _has_params(trial: FrozenTrial, params: Mapping[str, Any]) -> bool:
    def same(name: str, theirs: Any) -> bool:
        if choice_key(theirs) == choice_key(params[name]):
            return True
        # 1 and 1.0 are one number, but two choices.
        distribution = trial.distributions.get(name)
        is_choice = distribution is not None and distribution.kind == "categorical"
        return not is_choice and bool(theirs == params[name])

    return any(
        theirs.keys() == params.keys() and all(same(*item) for item in theirs.items())
        for theirs in (trial.params, trial.system_attrs.get("fixed_params", trial.params))
    )


def _collect_garbage(study: Study, trial: FrozenTrial) -> None:
    gc.collect()
