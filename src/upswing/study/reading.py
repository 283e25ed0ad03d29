"""What can be read of a study."""

import copy
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from upswing.history import FrozenTrial, StudyDirection, TrialState
from upswing.samplers.estimates import Prediction
from upswing.storages.journal import Journal
from upswing.study import table

if TYPE_CHECKING:
    import pandas as pd


class StudyReader:
    """The half of `Study` that changes nothing. Whatever it returns is a copy."""

    def __init__(self, study_name: str, journal: Journal) -> None:
        self.study_name = study_name
        self._journal = journal

    @property
    def user_attrs(self) -> dict[str, Any]:
        """The notes kept with `set_user_attr`."""
        with self._journal.reading() as history:
            return copy.deepcopy(history.user_attrs)

    @property
    def metric_names(self) -> list[str] | None:
        """The names given to `set_metric_names`."""
        with self._journal.reading() as history:
            return None if history.metric_names is None else list(history.metric_names)

    @property
    def directions(self) -> list[StudyDirection]:
        """The direction of each objective."""
        with self._journal.reading(fresh=False) as history:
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
            return [trial.copy() for trial in sorted(history.outcomes.front)]

    @property
    def best_trial(self) -> FrozenTrial:
        """The feasible trial with the best value. Raises ``ValueError`` if there is none."""
        with self._journal.reading() as history:
            if len(history.directions) > 1:
                raise RuntimeError("The study has several objectives; use best_trials.")
            if not history.outcomes.front:
                feasible = "feasible " if history.branches else ""
                raise ValueError(f"No {feasible}trials are completed yet.")
            return history.outcomes.front[0].copy()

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

    @property
    def n_counted(self) -> int:
        """How many trials have started, without those that were cut short or discarded."""
        with self._journal.reading() as history:
            roster = history.roster
            return len(roster.trials) - len(roster.queue) - int(roster.ignored.sum())

    def allows(self, params: Mapping[str, Any]) -> bool:
        """Whether these values lie in the declared space's ranges and meet its constraints."""
        with self._journal.reading(fresh=False) as history:
            spanned = all(d.spans(params[name]) for name, d in history.space.items())
            return spanned and all(each.allows(params) for each in history.known_constraints)

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        """The trials in any of ``states``. ``deepcopy=False`` is faster, but only for reading."""
        with self._journal.reading() as history:
            trials = [trial for trial in history.trials if states is None or trial.state in states]
            return [trial.copy() for trial in trials] if deepcopy else trials

    def trials_dataframe(
        self, attrs: Sequence[str] = table.ATTRS, multi_index: bool = False
    ) -> "pd.DataFrame":
        """One row per trial, with columns such as ``params_x`` or, as a pair, ``(params, x)``."""
        return table.trials_dataframe(
            self.trials, attrs, multi_index, len(self.directions), self.metric_names
        )

    def predict(self, params: Iterable[Mapping[str, Any]], level: float = 0.95) -> list[Prediction]:
        """What a trial with each of these settings would give, with intervals of this level."""
        from upswing.samplers.gp.prediction import predict

        with self._journal.reading() as history:
            return predict(history, params, level)

    def recommend(self, level: float = 0.95) -> Prediction | list[Prediction]:
        """The tried setting that the model believes best; with several objectives, a Pareto set.

        Under noise this is a better bet than `best_trial`, which is partly the luckiest.
        """
        front = self._recommended(level)
        return front if len(self.directions) > 1 else front[0]

    def _recommended(self, level: float = 0.95) -> list[Prediction]:
        """`recommend`, as a list however many objectives there are."""
        from upswing.samplers.gp.prediction import recommend

        with self._journal.reading() as history:
            return recommend(history, level)
