"""`InMemoryStorage`, whose studies last as long as the process."""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from upswing.history.checkpoints import default_root
from upswing.history.events import Event
from upswing.storages.base import BaseStorage, deleted, duplicate
from upswing.storages.lock import Lock


class InMemoryStorage(BaseStorage):
    """Keeps each study's events in a list."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._logs: list[list[Event]] = []
        self._leases: set[str] = set()
        self._lock = Lock()
        self._checkpoint_root = default_root()

    def create(self, study_name: str, events: Sequence[Event]) -> int:
        with self._lock:
            if study_name in self._ids:
                raise duplicate(study_name)
            self._ids[study_name] = len(self._logs)
            self._logs.append(list(events))
            return self._ids[study_name]

    def study_ids(self) -> dict[str, int]:
        with self._lock:
            return dict(self._ids)

    def delete(self, study_id: int) -> None:
        with self._lock:
            self._log(study_id).clear()
            self._ids = {name: k for name, k in self._ids.items() if k != study_id}

    def read(self, study_id: int, start: int) -> list[Event]:
        with self._lock:
            return self._log(study_id)[start:]

    def append(self, study_id: int, events: Sequence[Event], start: int) -> list[Event]:
        with self._lock:
            log = self._log(study_id)
            log.extend(events)
            return log[start:]

    @contextmanager
    def lease(self, on_death: Callable[[str], None] | None = None) -> Iterator[str]:
        token = uuid.uuid4().hex
        self._leases.add(token)
        try:
            yield token
        finally:
            self._leases.discard(token)

    def dead_leases(self, tokens: Collection[str]) -> set[str]:
        return set(tokens) - self._leases

    def checkpoint_root(self) -> Path:
        return self._checkpoint_root

    def _log(self, study_id: int) -> list[Event]:
        log = self._logs[study_id]
        if not log:
            raise deleted()
        return log

    def __getstate__(self) -> dict[str, Any]:
        """No worker runs the trials of a copy."""
        return vars(self) | {"_leases": set()}
