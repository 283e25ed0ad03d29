"""The record of one trial."""

import enum
import tempfile
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from upswing.distributions import BaseDistribution
from upswing.distributions.categorical import detached
from upswing.history.base_trial import BaseTrial, FidelityRange, given_value
from upswing.history.learning_curve import LearningCurve
from upswing.history.observation import Measurement, Observation


def now() -> datetime:
    """The present, with its zone, so that no duration or order depends on local time."""
    return datetime.now(UTC)


class TrialState(enum.IntEnum):
    """Where a trial stands. A queued trial is WAITING, then RUNNING, then one of the others."""

    RUNNING = 0
    COMPLETE = 1
    PRUNED = 2
    FAIL = 3
    WAITING = 4

    def is_finished(self) -> bool:
        """Whether the trial has ended, well or not."""
        return self not in (TrialState.RUNNING, TrialState.WAITING)

    __str__ = enum.Enum.__str__


class Setting(NamedTuple):
    """A parameter's value, with the distribution that it was chosen from."""

    value: Any
    distribution: BaseDistribution


class Settings(Mapping[str, Setting]):
    """A view of a trial's parameters, each with its distribution, in the order of asking."""

    def __init__(self, trial: "FrozenTrial") -> None:
        self._params = trial.params
        self._distributions = trial.distributions

    def __getitem__(self, name: str) -> Setting:
        return Setting(self._params[name], self._distributions[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)


@dataclass
class FrozenTrial(BaseTrial):
    """The record of a trial. Pass it to the objective to run the same parameters again."""

    number: int
    state: TrialState
    _: KW_ONLY
    values: list[float] | None = None
    """One for each objective, if the trial is complete, or was pruned after a report."""
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)
    """Notes from Upswing, such as ``"fail_reason"``, ``"traceback"`` and ``"rerun_of"``."""
    constraints: dict[str, float] = field(default_factory=dict)
    """By how much it misses each outcome constraint, and each limit such as ``"y <= 0.8"``."""
    measurements: dict[str, Measurement] = field(default_factory=dict)
    """Its raw results by metric name, once it is in a study. `values` and the rest show these."""
    intermediate_values: dict[int, Any] = field(default_factory=LearningCurve)
    """What was reported at each step: a float or, for several objectives, a tuple of them."""
    started: datetime | None = None
    """`datetime_start`, with its zone."""
    finished: datetime | None = None
    """`datetime_complete`, with its zone."""
    # The rest of the `observation`, which Optuna's record has no place for.
    partial_values: tuple[float | None, ...] | None = None
    standard_errors: tuple[float | None, ...] | None = None
    constraint_errors: dict[str, float] = field(default_factory=dict)
    cost: float | None = None
    discarded: bool = False
    chain: tuple["FrozenTrial", ...] = field(default=(), compare=False, repr=False)
    """The trials that it continues, oldest first. Copies share these records, so only read them."""
    study_folder: Path | None = field(default=None, compare=False, repr=False)
    """Where its study keeps checkpoints."""

    def __post_init__(self) -> None:
        self.list_constraints()

    def list_constraints(self) -> None:
        """Optuna has the constraints that were given as a list among the system attributes."""
        if "0" in self.constraints:
            keys = takewhile(self.constraints.__contains__, map(str, count()))
            listed = tuple(self.constraints[key] for key in keys)
            self.system_attrs = self.system_attrs | {"constraints": listed}

    @property
    def observation(self) -> Observation:
        """What was measured, and how far it counts."""
        values = self.partial_values if self.values is None else tuple(self.values)
        partial = self.values is None and values is not None
        return Observation(
            values,
            self.constraints,
            self.standard_errors,
            self.cost,
            partial,
            self.discarded,
            self.constraint_errors,
            self.measurements,
        )

    def observe(self, seen: Observation) -> None:
        """Take this as the result, in the form in which it is given."""
        values: Any = seen.values
        self.values = None if seen.partial or values is None else list(values)
        self.partial_values = values if seen.partial else None
        self.measurements.update(seen.measurements)
        self.constraints.update(seen.constraints)
        self.list_constraints()
        self.standard_errors = seen.standard_errors or self.standard_errors
        self.constraint_errors.update(seen.constraint_errors)
        self.cost = self.cost if seen.cost is None else seen.cost
        self.discarded = seen.discarded

    @property
    def value(self) -> float | None:
        """The value of the only objective, if the trial has one."""
        if self.values is not None and len(self.values) > 1:
            raise RuntimeError("This trial has several objectives; use values.")
        return self.values[0] if self.values else None

    @property
    def datetime_start(self) -> datetime | None:
        """When the trial started, in local time."""
        return self.started and datetime.fromtimestamp(self.started.timestamp())

    @datetime_start.setter
    def datetime_start(self, time: datetime | None) -> None:
        self.started = time and time.astimezone(UTC)

    @property
    def datetime_complete(self) -> datetime | None:
        """When the trial finished, in local time."""
        return self.finished and datetime.fromtimestamp(self.finished.timestamp())

    @datetime_complete.setter
    def datetime_complete(self, time: datetime | None) -> None:
        self.finished = time and time.astimezone(UTC)

    @property
    def duration(self) -> timedelta | None:
        """How long the trial took, once it has finished."""
        if self.started is None or self.finished is None:
            return None
        return max(self.finished - self.started, timedelta(0))  # Two machines' clocks may differ.

    @property
    def learning_curve(self) -> LearningCurve:
        """`intermediate_values`, with summaries that are quick to read."""
        reports = self.intermediate_values
        return reports if isinstance(reports, LearningCurve) else LearningCurve(reports)

    @property
    def last_step(self) -> int | None:
        """The highest step that has been reported."""
        return self.learning_curve.steps[-1] if self.intermediate_values else None

    @property
    def settings(self) -> Mapping[str, Setting]:
        """Each parameter with its distribution, in the order they were asked for."""
        return Settings(self)

    @property
    def fixed_params(self) -> Mapping[str, Any]:
        """The values that it was queued with, which Optuna keeps among the system attributes."""
        fixed: Mapping[str, Any] = self.system_attrs.get("fixed_params", {})
        return fixed

    @property
    def resumed_from(self) -> "FrozenTrial | None":
        """The trial with the same setting that this one continues, or None."""
        return self.chain[-1].copy() if self.chain else None

    @property
    def chain_start(self) -> int:
        """The number of the first trial of its `chain`, or else its own."""
        return self.chain[0].number if self.chain else self.number

    @property
    def checkpoint_dir(self) -> Path:
        """The folder that it shares with its `chain`. Outside a study, it is a temporary one."""
        if self.study_folder is None:
            self.study_folder = Path(tempfile.mkdtemp(prefix="upswing-"))
        folder = self.study_folder / str(self.chain_start)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note with this record. The study is not changed."""
        self.user_attrs[key] = value

    def copy(self) -> "FrozenTrial":
        """A record that shares nothing that can change."""
        return FrozenTrial(
            self.number,
            self.state,
            values=None if self.values is None else list(self.values),
            params=detached(self.params),
            distributions=dict(self.distributions),
            user_attrs=deepcopy(self.user_attrs) if self.user_attrs else {},
            system_attrs=deepcopy(self.system_attrs) if self.system_attrs else {},
            constraints=dict(self.constraints),
            measurements=dict(self.measurements),
            intermediate_values=LearningCurve(self.intermediate_values),
            started=self.started,
            finished=self.finished,
            partial_values=self.partial_values,
            standard_errors=self.standard_errors,
            constraint_errors=dict(self.constraint_errors),
            cost=self.cost,
            discarded=self.discarded,
            chain=self.chain,
            study_folder=self.study_folder,
        )

    def should_prune(self) -> bool:
        """Never, so that an objective can run to its end on a record."""
        return False

    def _report(self, step: int, values: tuple[float, ...]) -> None:
        """A record keeps the reports that it has."""

    def _set_cost(self, cost: float) -> None:
        self.cost = cost

    def _set_standard_error(self, errors: list[float | None]) -> None:
        self.standard_errors = tuple(errors) or None

    def _set_constraint(self, key: str, value: float) -> None:
        self.constraints[key] = value

    def suggest(self, name: str, distribution: BaseDistribution) -> Any:
        return detached(given_value(name, distribution, self.params))

    def _suggest_fidelity(self, name: str, distribution: FidelityRange) -> Any:
        return self.suggest(name, distribution) if name in self.params else distribution.high

    def __lt__(self, other: "FrozenTrial") -> bool:
        return self.number < other.number

    def __hash__(self) -> int:
        return hash(self.number)
