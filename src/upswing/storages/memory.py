"""Logs that last as long as the process."""

from upswing.exceptions import DuplicatedStudyError
from upswing.history.events import Event, StudyCreated
from upswing.storages.base import BaseStorage
from upswing.storages.lock import Lock


class InMemoryStorage(BaseStorage):
    """Keeps each study's events in a list."""

    def __init__(self) -> None:
        self._logs: dict[str, list[Event]] = {}
        self._lock = Lock()

    def create(self, study_name: str, created: StudyCreated) -> None:
        with self._lock:
            if study_name in self._logs:
                raise DuplicatedStudyError(
                    f"A study named {study_name!r} exists. Pass load_if_exists=True to resume it."
                )
            self._logs[study_name] = [created]

    def append(self, study_name: str, event: Event) -> int:
        with self._lock:
            log = self._logs[study_name]
            log.append(event)
            return len(log) - 1

    def read(self, study_name: str, start: int) -> list[Event]:
        with self._lock:
            return self._logs[study_name][start:]

    def study_names(self) -> list[str]:
        with self._lock:
            return list(self._logs)
