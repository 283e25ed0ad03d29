"""Everything that can happen to a study. An event, once logged, is never changed.

The order of an event's fields is part of the stored format.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from upswing.history.observation import Observation
from upswing.history.problem import Problem
from upswing.history.source import Source
from upswing.history.trial import FrozenTrial, Setting, TrialState


@dataclass(slots=True)
class StudyCreated:
    """The first event of every log."""

    problem: Problem
    seed: int
    identity: str | None = None
    """A random text that tells its checkpoints from those of any other study of its name."""


@dataclass(slots=True)
class ProblemDeclared:
    """The problem is replaced."""

    problem: Problem
    version: int
    """How many were declared before. Of two edits of one version, the later is made again."""


@dataclass(slots=True)
class SourcesSet:
    """The related studies are replaced."""

    sources: tuple[Source, ...]


@dataclass(slots=True)
class BudgetSet:
    """The most that all the study's trials are to cost, or None for no limit."""

    max_cost: float | None


@dataclass(slots=True)
class StudyAttrSet:
    key: str
    value: Any
    system: bool = False


@dataclass(slots=True)
class TrialAdded:
    """A trial made elsewhere, or a queued one, takes the next number."""

    trial: FrozenTrial
    continues: int | None = None
    """The number of the trial that it ran again or, if negative, how far back that one is."""


@dataclass(slots=True)
class TrialStarted:
    """Starts a rerun, the oldest queued trial or a new one: the order of the log says which.

    Only `Study.optimize` holds a ``lease``, and only it takes reruns.
    """

    time: datetime
    lease: str | None = None
    passed_over: tuple[int, ...] = ()
    """The queued and the lapsed trials that it must leave waiting."""
    rung: float | None = None
    """The share of a whole run that the planner gives a trial that was not queued."""
    resumes: int | None = None
    """A finished trial to be run again in place of a new one, unless another has just done so."""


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
class TrialObserved:
    """A part of a running trial's result, such as a constraint or the cost so far."""

    number: int
    observation: Observation


@dataclass(slots=True)
class ValueReported:
    number: int
    step: int
    values: tuple[float, ...]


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
    reports: dict[int, tuple[float, ...]] | None = None
    """By step, a learning curve that replaces its own."""


TrialUpdate = ParamSet | TrialPlanned | TrialAttrSet | TrialObserved | ValueReported | TrialFinished
"""What a trial's own worker logs."""
Event = (
    StudyCreated
    | ProblemDeclared
    | SourcesSet
    | BudgetSet
    | StudyAttrSet
    | TrialAdded
    | TrialStarted
    | TrialUpdate
    | TrialLapsed
    | TrialCorrected
)
