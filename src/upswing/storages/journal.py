"""One reader's and writer's view of a study's log."""

from collections.abc import Iterator
from contextlib import contextmanager

from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import FrozenTrial, History
from upswing.history.events import Event, StudyCreated
from upswing.storages.base import BaseStorage
from upswing.storages.lock import Lock

_Outcome = FrozenTrial | Exception | None


class Journal:
    """Keeps a `History` in step with a storage, reading only the events after its cursor.

    Writers do not lock each other out. An event that loses a race stays in the log, every reader
    skips it alike, and its writer gets the error.
    """

    def __init__(self, storage: BaseStorage, study_name: str) -> None:
        self._storage = storage
        self._study_name = study_name
        self._lock = Lock()
        self._history: History | None = None
        self._cursor = 0

    @contextmanager
    def reading(self) -> Iterator[History]:
        """The current history, which no other thread changes until the block ends."""
        with self._lock:
            yield self._catch_up()[0]

    def record(self, event: Event) -> None:
        """Log an event, or raise the reason why it cannot apply."""
        self._write(event)

    def record_trial(self, event: Event) -> FrozenTrial:
        """Log an event about a trial, and return the history's own record of that trial."""
        trial = self._write(event)
        assert trial is not None
        return trial

    def _write(self, event: Event) -> FrozenTrial | None:
        with self.reading() as history:
            history.check(event)
            position = self._storage.append(self._study_name, event)
            outcome = self._catch_up(position)[1]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _catch_up(self, position: int | None = None) -> tuple[History, _Outcome]:
        """Fold in the new events, and report what became of the one at ``position``."""
        # Ctrl-C can strike half way through an event. The history is put back only once it is
        # whole, so after an interruption it is rebuilt from the log.
        history, self._history = self._history, None
        start = 0 if history is None else self._cursor
        events = self._storage.read(self._study_name, start)
        if history is None:
            assert isinstance(events[0], StudyCreated)
            history = History(events[0])
        wanted: _Outcome = None
        for index, event in enumerate(events, start):
            outcome = _fold(history, event)
            if index == position:
                wanted = outcome
        self._cursor = start + len(events)
        self._history = history
        return history, wanted


def _fold(history: History, event: Event) -> _Outcome:
    try:
        history.check(event)
    except (ValueError, UpdateFinishedTrialError) as refusal:
        return refusal
    return history.apply(event)
