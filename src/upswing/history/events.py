"""Everything that can happen to a study. An event, once logged, is never changed."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from upswing.distributions import BaseDistribution
from upswing.history.objective import Direction
from upswing.history.observation import Observation
from upswing.history.source import Source
from upswing.history.trial import FrozenTrial, Setting, TrialState


@dataclass(slots=True)
class StudyCreated:
    """The first event of every log."""

    directions: tuple[Direction, ...]
    seed: int
    space: dict[str, BaseDistribution]
    parameter_constraints: tuple[str, ...] = ()


@dataclass(slots=True)
class SpaceDeclared:
    """The declared space and its constraints are replaced."""

    space: dict[str, BaseDistribution]
    parameter_constraints: tuple[str, ...]


@dataclass(slots=True)
class RolesDeclared:
    """The parameters that are measured and not chosen, and those that a whole batch shares."""

    context: tuple[str, ...]
    shared: tuple[str, ...]


@dataclass(slots=True)
class SourcesSet:
    """The related studies are replaced."""

    sources: tuple[Source, ...]


@dataclass(slots=True)
class TimeMadeCost:
    """From now on, a trial that ends with no cost of its own costs its duration."""


@dataclass(slots=True)
class BudgetSet:
    """The most that all the study's trials are to cost, or None for no limit."""

    max_cost: float | None


@dataclass(slots=True)
class StudyAttrSet:
    key: str
    value: Any


@dataclass(slots=True)
class MetricsNamed:
    names: tuple[str, ...]


@dataclass(slots=True)
class MetricRangesSet:
    """The lowest and the highest value that each objective can have."""

    ranges: tuple[tuple[float, float], ...]


@dataclass(slots=True)
class TrialAdded:
    """A trial made elsewhere, or a queued one, takes the next number."""

    trial: FrozenTrial


@dataclass(slots=True)
class TrialStarted:
    """Starts a rerun, the oldest queued trial or a new one: the order of the log says which.

    Only `Study.optimize` holds a ``lease``, and only it takes reruns.
    """

    time: datetime
    lease: str | None = None


@dataclass(slots=True)
class TrialPlanned:
    """What a sampler means to hand a trial, and what it must remember for later ones."""

    number: int
    settings: dict[str, Setting]
    memos: dict[str, Any]
    system_attrs: dict[str, Any]


@dataclass(slots=True)
class ParamSet:
    number: int
    name: str
    setting: Setting


@dataclass(slots=True)
class TrialAttrSet:
    number: int
    key: str
    value: Any
    system: bool = False


@dataclass(slots=True)
class ConstraintSet:
    number: int
    key: str
    value: float


@dataclass(slots=True)
class ValueReported:
    number: int
    step: int
    values: tuple[float, ...]


@dataclass(slots=True)
class CostSet:
    """What a running trial has cost so far."""

    number: int
    cost: float


@dataclass(slots=True)
class TrialFinished:
    number: int
    state: TrialState
    observation: Observation
    time: datetime
    reason: str | None = None


@dataclass(slots=True)
class TrialLapsed:
    """A running trial's worker is gone. The trial fails, but still accepts a late result."""

    number: int
    time: datetime
    reason: str
    rerun: bool


@dataclass(slots=True)
class TrialCorrected:
    """A finished trial gets another observation, which may be a discarded one."""

    number: int
    observation: Observation
    settings: dict[str, Setting]
    time: datetime
    reason: str | None


TrialUpdate = (
    ParamSet | TrialPlanned | TrialAttrSet | ConstraintSet | ValueReported | CostSet | TrialFinished
)
"""What a trial's own worker logs."""
Event = (
    StudyCreated
    | SpaceDeclared
    | RolesDeclared
    | SourcesSet
    | TimeMadeCost
    | BudgetSet
    | StudyAttrSet
    | MetricsNamed
    | MetricRangesSet
    | TrialAdded
    | TrialStarted
    | TrialUpdate
    | TrialLapsed
    | TrialCorrected
)
