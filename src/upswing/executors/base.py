"""What the loop needs of an executor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from upswing.trial import Trial

Objective = Callable[[Trial], float | Sequence[float]]


class Lost(Exception):
    """A trial gave no result, through no exception of its own. The study goes on."""

    def __init__(self, reason: str, rerun: bool = False) -> None:
        super().__init__(reason, rerun)
        self.reason = reason
        self.rerun = rerun
        """Whether it was stopped from outside, which says nothing about its parameters."""


class Executor(ABC):
    @abstractmethod
    def capacity(self) -> int:
        """How many trials can run at once, now."""

    @abstractmethod
    def call(self, trial: Trial) -> Any:
        """Run the objective and return or raise what it does. Each call has its own thread."""

    @abstractmethod
    def close(self) -> None:
        """Stop whatever still runs, as far as that is possible."""


@dataclass(frozen=True)
class Threads(Executor):
    objective: Objective
    size: int

    def capacity(self) -> int:
        return self.size

    def call(self, trial: Trial) -> Any:
        return self.objective(trial)

    def close(self) -> None:
        """A thread runs on. If it gets a result while the process lives, that is kept."""
