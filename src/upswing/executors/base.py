"""The interface of an executor, and the one that uses threads."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from upswing.distributions import BaseDistribution
from upswing.executors.awaiting import awaited
from upswing.history import Measurement
from upswing.history.observation import as_measurements
from upswing.history.validation import as_value, items_of

Result = float | Measurement | Sequence[float | Measurement] | Mapping[str, Any]
"""What an objective returns: a value, one for each objective, or results by name."""
ObjectiveFunc = Callable[[Any], Result | Awaitable[Result]]
"""A function of a trial, or of a proxy for one in another process."""


def plain_result(result: Any) -> list[float | Measurement] | dict[str, Measurement | None]:
    """An objective's result without its own types, such as tensors.

    Raises:
        ValueError: A value is no number.
    """
    if isinstance(result, Mapping):
        return dict.fromkeys(result) | as_measurements(result)
    return [item if isinstance(item, Measurement) else as_value(item) for item in items_of(result)]


class RunningTrial(Protocol):
    """What an executor itself uses of a trial. The objective's other calls are passed on."""

    number: int
    device: Any

    def suggest_all(self, space: Mapping[str, BaseDistribution]) -> dict[str, Any]: ...


class Lost(Exception):
    """A trial gave no result, though its objective raised nothing: it crashed or was stopped."""

    def __init__(self, reason: str, rerun: bool = False, blameless: bool = False) -> None:
        super().__init__(reason, rerun, blameless)
        self.reason = reason
        self.rerun = rerun
        """Whether it was stopped from outside, so that its setting deserves another attempt."""
        self.blameless = blameless
        """Whether its setting cannot be the cause, however often this happens."""

    @classmethod
    def interrupted(cls) -> "Lost":
        """The error for a trial that was running when the study stopped."""
        return cls("It was interrupted.", rerun=True, blameless=True)


class Executor(ABC):
    """Runs one objective on several trials at once."""

    @abstractmethod
    def capacity(self) -> int:
        """How many trials can run at once, now."""

    @abstractmethod
    def call(self, trial: RunningTrial) -> Any:
        """Run the objective and return or raise what it does. Each call has its own thread."""

    def call_off_waiting(self) -> None:  # noqa: B027
        """From now on, give up any trial that waits for a worker."""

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
        return awaited(self.objective(trial))

    def close(self) -> None:
        """A thread runs on. If it gets a result while the process lives, that is kept."""
