"""The interface of an executor, and the one that uses threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from upswing.distributions import BaseDistribution

ObjectiveFunc = Callable[[Any], float | Sequence[float]]
"""A function of a trial, or of a proxy for one in another process."""


class RunningTrial(Protocol):
    """What an executor itself uses of a trial. The objective's other calls are passed on."""

    number: int

    def suggest_all(self, space: Mapping[str, BaseDistribution]) -> dict[str, Any]: ...


class Lost(Exception):
    """A trial gave no result, though its objective raised nothing: it crashed or was stopped."""

    def __init__(self, reason: str, rerun: bool = False) -> None:
        super().__init__(reason, rerun)
        self.reason = reason
        self.rerun = rerun
        """Whether it was stopped from outside, which says nothing about its parameters."""

    @classmethod
    def interrupted(cls) -> "Lost":
        """The error for a trial that was running when the study stopped."""
        return cls("It was interrupted.", rerun=True)


class Executor(ABC):
    """Runs one objective on several trials at once."""

    @abstractmethod
    def capacity(self) -> int:
        """How many trials can run at once, now."""

    @abstractmethod
    def call(self, trial: RunningTrial) -> Any:
        """Run the objective and return or raise what it does. Each call has its own thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop whatever still runs, as far as that is possible."""


@dataclass(frozen=True)
class Threads(Executor):
    """Runs the objective in threads of this process."""

    objective: ObjectiveFunc
    size: int

    def capacity(self) -> int:
        return self.size

    def call(self, trial: RunningTrial) -> Any:
        return self.objective(trial)

    def close(self) -> None:
        """A thread runs on. If it gets a result while the process lives, that is kept."""
