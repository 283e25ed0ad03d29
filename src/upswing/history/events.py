"""Everything that can happen to a study. An event, once logged, is never changed."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.history.records import FrozenTrial, Setting, StudyDirection, TrialState


@dataclass(frozen=True, slots=True)
class StudyCreated:
    """The first event of every log."""

    directions: tuple[StudyDirection, ...]
    seed: int
    space: dict[str, BaseDistribution]
    parameter_constraints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class StudyAttrSet:
    key: str
    value: Any


@dataclass(frozen=True, slots=True)
class TrialAdded:
    """A trial made elsewhere, or a queued one, takes the next number."""

    trial: FrozenTrial


@dataclass(frozen=True, slots=True)
class TrialStarted:
    """Starts the oldest queued trial, or else a new one: the order of the log says which."""

    time: datetime


@dataclass(frozen=True, slots=True)
class TrialPlanned:
    """What a sampler means to hand a trial, and what it must remember for later ones."""

    number: int
    settings: dict[str, Setting]
    memos: dict[str, Any]
    system_attrs: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ParamSet:
    number: int
    name: str
    setting: Setting


@dataclass(frozen=True, slots=True)
class TrialAttrSet:
    number: int
    key: str
    value: Any


@dataclass(frozen=True, slots=True)
class ConstraintSet:
    number: int
    key: str
    value: float


@dataclass(frozen=True, slots=True)
class TrialFinished:
    """``interrupted`` marks a failure that says nothing about the parameters, such as Ctrl-C."""

    number: int
    state: TrialState
    values: tuple[float, ...] | None
    time: datetime
    reason: str | None = None
    interrupted: bool = False
    constraints: dict[str, float] = field(default_factory=dict)


TrialUpdate = TrialPlanned | ParamSet | TrialAttrSet | ConstraintSet | TrialFinished
Event = StudyCreated | StudyAttrSet | TrialAdded | TrialStarted | TrialUpdate
