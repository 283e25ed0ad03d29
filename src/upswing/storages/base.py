"""What a storage must do: keep each study's events in order. It never interprets them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from upswing.history.events import Event, StudyCreated


class BaseStorage(ABC):
    """Append-only logs by study name, safe to use from several threads."""

    @abstractmethod
    def create(self, study_name: str, created: StudyCreated) -> None:
        """Start a log with this event at position 0, or raise ``DuplicatedStudyError``."""

    @abstractmethod
    def append(self, study_name: str, event: Event) -> int:
        """Add an event and return its position. Positions have no gaps."""

    @abstractmethod
    def read(self, study_name: str, start: int) -> Sequence[Event]:
        """The events from this position on. Raises ``KeyError`` for an unknown study."""

    @abstractmethod
    def study_names(self) -> list[str]:
        """The names of all studies, oldest first."""
