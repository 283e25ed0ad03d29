"""The plain records of a study: its direction, and each trial's state and contents."""

import enum
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from upswing.distributions import BaseDistribution
from upswing.distributions.categorical import detached
from upswing.history.suggest import BaseTrial, given_value

PARTIAL = "partial_values"
"""The system attribute that holds the values of a partly measured trial, with None for the rest."""


class StudyDirection(enum.IntEnum):
    """Which way is better. Each member also equals its name in lower case."""

    MINIMIZE = 1
    MAXIMIZE = 2

    @property
    def sign(self) -> int:
        """The factor that turns a value into a score. Below the study, larger is always better."""
        return 1 if self is StudyDirection.MAXIMIZE else -1

    def __eq__(self, other: object) -> bool:
        return other == (self.name.lower() if isinstance(other, str) else self.value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name.lower())

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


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


@dataclass
class FrozenTrial(BaseTrial):
    """A snapshot of a trial. Pass it to the objective to run the same parameters again."""

    number: int
    state: TrialState
    _: KW_ONLY
    values: list[float] | None = None
    datetime_start: datetime | None = None
    datetime_complete: datetime | None = None
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)
    constraints: dict[str, float] = field(default_factory=dict)
    intermediate_values: dict[int, Any] = field(default_factory=dict)
    """What was reported at each step: a float or, for several objectives, a tuple of them."""

    @property
    def value(self) -> float | None:
        """The objective's value, if the trial has one."""
        if self.values is not None and len(self.values) > 1:
            raise RuntimeError("This trial has several objectives; use values.")
        return None if self.values is None else self.values[0]

    @property
    def duration(self) -> timedelta | None:
        """How long the trial took, once it has finished."""
        if self.datetime_start is None or self.datetime_complete is None:
            return None
        return self.datetime_complete - self.datetime_start

    @property
    def last_step(self) -> int | None:
        """The highest step that has been reported."""
        return max(self.intermediate_values, default=None)

    @property
    def settings(self) -> dict[str, Setting]:
        """Each parameter with its distribution, in the order they were asked for."""
        return {name: Setting(self.params[name], self.distributions[name]) for name in self.params}

    def set_user_attr(self, key: str, value: Any) -> None:
        """Keep a note with this snapshot. The study is not changed."""
        self.user_attrs[key] = value

    def copy(self) -> "FrozenTrial":
        """A snapshot that shares nothing that can change."""
        return FrozenTrial(
            self.number,
            self.state,
            values=None if self.values is None else list(self.values),
            datetime_start=self.datetime_start,
            datetime_complete=self.datetime_complete,
            params=detached(self.params),
            distributions=dict(self.distributions),
            user_attrs=deepcopy(self.user_attrs) if self.user_attrs else {},
            system_attrs=deepcopy(self.system_attrs) if self.system_attrs else {},
            constraints=dict(self.constraints),
            intermediate_values=dict(self.intermediate_values),
        )

    def should_prune(self) -> bool:
        """Never, so that an objective can run to its end on a snapshot."""
        return False

    def _report(self, step: int, values: tuple[float, ...]) -> None:
        """A snapshot keeps the reports that it has."""

    def _set_constraint(self, key: str, value: float) -> None:
        self.constraints[key] = value

    def _suggest(self, name: str, distribution: BaseDistribution) -> Any:
        return given_value(name, distribution, self.params)

    def __lt__(self, other: "FrozenTrial") -> bool:
        return self.number < other.number

    def __hash__(self) -> int:
        return hash(self.number)
