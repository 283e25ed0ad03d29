"""The object that users hold."""

import copy
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from upswing.distributions import BaseDistribution
from upswing.distributions.base import naming
from upswing.distributions.categorical import choice_key
from upswing.history import FrozenTrial, StudyDirection, TrialState, events
from upswing.history.reported import as_constraints
from upswing.samplers import BaseSampler, GPSampler
from upswing.samplers.estimates import Prediction
from upswing.storages import BaseStorage
from upswing.storages.journal import Journal
from upswing.study import asking, loop, results, table
from upswing.trial import Trial
from upswing.trial.made import checked_copy

if TYPE_CHECKING:
    import pandas as pd


class Study:
    """The trials of one optimisation. Make one with `create_study`.

    Whatever a study returns is a copy, so changing it does no harm.
    """

    def __init__(
        self, study_name: str, storage: BaseStorage, sampler: BaseSampler | None = None
    ) -> None:
        self.study_name = study_name
        self._journal = Journal(storage, study_name)
        self._loops: list[loop.Loop] = []
        self.sampler = sampler or GPSampler()

    @property
    def sampler(self) -> BaseSampler:
        """What chooses the parameters. It may be replaced at any time."""
        return self._sampler

    @sampler.setter
    def sampler(self, sampler: BaseSampler) -> None:
        with self._journal.reading() as history:
            check_sampler(sampler, constrained=bool(history.known_constraints))
        self._sampler = sampler

    def optimize(
        self,
        func: loop.Objective,
        n_trials: int | None = None,
        timeout: float | None = None,
        *,
        catch: Iterable[type[Exception]] | type[Exception] = (),
        callbacks: Iterable[Callable[["Study", FrozenTrial], None]] | None = None,
        gc_after_trial: bool = False,
        show_progress_bar: bool = False,
    ) -> None:
        """Call ``func`` with one new trial after another.

        Args:
            func: Takes a `Trial` and returns its value, or one for each objective. NaN, None or
                text fails the trial.
            n_trials: How many trials to run. With no limit, the loop runs until `stop` or Ctrl-C.
            timeout: Seconds after which no further trial starts.
            catch: Exceptions that only fail the trial. Any other fails it and is raised.
            callbacks: Called with the study and each finished trial.
            gc_after_trial: Collect garbage after each trial.
            show_progress_bar: Draw a bar on standard error.
        """
        hooks = list(callbacks or ())
        if gc_after_trial:
            hooks.append(loop.collect_garbage)
        run = loop.Loop(self, func, loop.Budget(n_trials, timeout), catch, hooks)
        self._loops.append(run)
        try:
            run.run(show_progress_bar)
        finally:
            self._loops.remove(run)

    def stop(self) -> None:
        """From an objective or a callback: end `optimize` once the current trial has finished."""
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
        self, q: int, fixed_distributions: Mapping[str, BaseDistribution] | None = None
    ) -> list[Trial]:
        """Start ``q`` trials that are chosen to be good together. Queued ones come first."""
        return asking.start_trials(self, q, fixed_distributions or {})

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
        with self._journal.reading() as history:
            if 0 <= number < len(history.trials) and history.trials[number].state.is_finished():
                if skip_if_finished:
                    return copy.deepcopy(history.trials[number])
                raise ValueError(f"Trial {number} has already finished, and cannot be told again.")
            event = results.told(number, values, state)
            if constraints is not None:
                event.constraints.update(as_constraints(constraints))
            history.check(event)
            try:
                results.derive_constraints(event, history, self.sampler.constraints_func)
            finally:  # Whatever the user's function does, the value is kept.
                finished = self._finish(event)
            return finished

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
            for trial in copies:
                self._journal.record(events.TrialAdded(trial))

    def predict(self, params: Iterable[Mapping[str, Any]], level: float = 0.95) -> list[Prediction]:
        """What a trial with each of these settings would give, with intervals of this level."""
        from upswing.samplers.gp.prediction import predict

        with self._journal.reading() as history:
            return predict(history, params, level)

    def recommend(self, level: float = 0.95) -> Prediction | list[Prediction]:
        """The tried setting that the model believes best; with several objectives, a Pareto set.

        Under noise this is a better bet than `best_trial`, which is partly the luckiest.
        """
        from upswing.samplers.gp.prediction import recommend

        with self._journal.reading() as history:
            front = recommend(history, level)
            return front if len(history.directions) > 1 else front[0]

    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note of your own with the study."""
        self._journal.record(events.StudyAttrSet(key, copy.deepcopy(value)))

    @property
    def user_attrs(self) -> dict[str, Any]:
        """The notes kept with `set_user_attr`."""
        with self._journal.reading() as history:
            return copy.deepcopy(history.user_attrs)

    @property
    def directions(self) -> list[StudyDirection]:
        """The direction of each objective."""
        with self._journal.reading() as history:
            return list(history.directions)

    @property
    def direction(self) -> StudyDirection:
        """Which way is better. It equals ``"minimize"`` or ``"maximize"``."""
        first, *others = self.directions
        if others:
            raise RuntimeError("The study has several objectives; use directions.")
        return first

    @property
    def best_trials(self) -> list[FrozenTrial]:
        """The Pareto front: the feasible trials that no other dominates."""
        with self._journal.reading() as history:
            return copy.deepcopy(sorted(history.outcomes.front))

    @property
    def best_trial(self) -> FrozenTrial:
        """The feasible trial with the best value. Raises ``ValueError`` if there is none."""
        with self._journal.reading() as history:
            if len(history.directions) > 1:
                raise RuntimeError("The study has several objectives; use best_trials.")
            if not history.outcomes.front:
                feasible = "feasible " if history.branches else ""
                raise ValueError(f"No {feasible}trials are completed yet.")
            return copy.deepcopy(history.outcomes.front[0])

    @property
    def best_params(self) -> dict[str, Any]:
        """The parameters of `best_trial`."""
        return self.best_trial.params

    @property
    def best_value(self) -> float:
        """The value of `best_trial`."""
        value = self.best_trial.value
        assert value is not None
        return value

    @property
    def trials(self) -> list[FrozenTrial]:
        """All trials, by number."""
        return self.get_trials()

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        """The trials in any of ``states``. ``deepcopy=False`` is faster, but only for reading."""
        with self._journal.reading() as history:
            trials = [trial for trial in history.trials if states is None or trial.state in states]
            return copy.deepcopy(trials) if deepcopy else trials

    def trials_dataframe(
        self, attrs: Sequence[str] = table.ATTRS, multi_index: bool = False
    ) -> "pd.DataFrame":
        """One row per trial, with columns such as ``params_x`` or, as a pair, ``(params, x)``."""
        return table.trials_dataframe(self.trials, attrs, multi_index, len(self.directions))

    def _number_of(self, trial: Trial | int) -> int:
        if not isinstance(trial, Trial):
            return operator.index(trial)
        if trial.study.study_name != self.study_name:
            raise ValueError(
                f"Trial {trial.number} belongs to the study {trial.study.study_name!r}."
            )
        return trial.number

    def _finish(self, event: events.TrialFinished) -> FrozenTrial:
        with self._journal.reading() as history:
            trial = self._journal.record_trial(event)
            results.log_result(trial, history)
            return copy.deepcopy(trial)


def check_sampler(sampler: BaseSampler | None, constrained: bool) -> None:
    if not isinstance(sampler, BaseSampler | None):
        raise TypeError(f"sampler must be one of upswing.samplers, not {sampler!r}.")
    if constrained and sampler is not None and not sampler.honours_parameter_constraints:
        raise ValueError(f"{type(sampler).__name__} cannot keep to parameter_constraints.")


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
