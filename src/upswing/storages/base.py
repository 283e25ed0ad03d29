"""The interface of a storage, which keeps each study's events in order and never reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from upswing.exceptions import DuplicatedStudyError
from upswing.history.checkpoints import default_root
from upswing.history.events import Event


class BaseStorage(ABC):
    """Append-only logs, safe to use from several threads.

    A study's id is never used again, so a name that is deleted and made anew confuses no worker.
    An id that is gone raises ``KeyError``.
    """

    @abstractmethod
    def create(self, study_name: str, events: Sequence[Event]) -> int:
        """Start a log with these events and return its id, or raise ``DuplicatedStudyError``."""

    @abstractmethod
    def study_ids(self) -> dict[str, int]:
        """Every study by name, oldest first."""

    @abstractmethod
    def delete(self, study_id: int) -> None:
        """Remove a study and its log."""

    @abstractmethod
    def read(self, study_id: int, start: int) -> Iterable[Event]:
        """The events from this position on. Positions count from 0, and have no gaps."""

    @abstractmethod
    def append(self, study_id: int, events: Sequence[Event], start: int) -> Iterable[Event]:
        """Add all the events or none. Returns the log from ``start`` to the last of them."""

    @abstractmethod
    def lease(self, on_death: Callable[[str], None] | None = None) -> AbstractContextManager[str]:
        """A new token, which is live until the block ends or this process stops.

        If this process is killed, another may call ``on_death`` with it, which must be picklable.
        """

    @abstractmethod
    def dead_leases(self, tokens: Collection[str]) -> set[str]:
        """Those of the tokens whose worker has gone. It may wait for a silent one to answer."""

    def silent_leases(self, tokens: Collection[str]) -> set[str]:
        """Those of the tokens whose worker seems to have gone. It neither waits nor writes."""
        return set()

    def study_id(self, study_name: str) -> int:
        """The id of the study of this name. Raises ``KeyError`` if there is none."""
        known = self.study_ids()
        if study_name not in known:
            self.check_not_optunas(study_name)
            raise KeyError(f"There is no study named {study_name!r}, only {list(known)[:20]}.")
        return known[study_name]

    def checkpoint_root(self) -> Path:
        """Where its studies keep their checkpoints, unless they name another place."""
        return default_root()

    def impatient(self) -> AbstractContextManager[None]:
        """A block in which no call waits long for the storage, because the user wants to stop."""
        return nullcontext()

    def check_not_optunas(self, study_name: str | None) -> None:  # noqa: B027
        """Raise if Optuna keeps a study of this name here or, given no name, any study."""


def duplicate(study_name: str) -> DuplicatedStudyError:
    """The error for a name that is taken."""
    return DuplicatedStudyError(
        f"A study named {study_name!r} exists. Pass load_if_exists=True to resume it."
    )


def deleted() -> KeyError:
    """The error for a study that is gone."""
    return KeyError("The study has been deleted from its storage.")
