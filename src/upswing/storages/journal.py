"""One reader's and writer's view of a study's log."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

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

    def __init__(self, storage: BaseStorage, study_id: int) -> None:
        self.storage = storage
        self._study_id = study_id
        self._lock = Lock()
        self._history: History | None = None
        self._cursor = 0
        self._inside = 0

    @contextmanager
    def reading(self, fresh: bool = True) -> Iterator[History]:
        """The history, which no other thread changes until the block ends.

        Other processes' events are fetched first, unless ``fresh`` is off or a block is open.
        """
        with self._lock:
            if self._history is None or (fresh and not self._inside):
                self.catch_up()
            assert self._history is not None
            self._inside += 1
            try:
                yield self._history
            finally:
                self._inside -= 1

    def catch_up(self) -> None:
        with self._lock:
            start = 0 if self._history is None else self._cursor
            self._fold(self.storage.read(self._study_id, start), start, 0)

    def record(self, *events: Event) -> list[FrozenTrial]:
        """Log the events together, or raise the reason why one cannot apply.

        Returns the history's own records of the trials that they started or added.
        """
        with self.reading(fresh=False) as history:
            for event in events:
                history.check(event)
            unseen = self.storage.append(self._study_id, events, self._cursor)
            outcomes = self._fold(unseen, self._cursor, len(events))
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return [outcome for outcome in outcomes if isinstance(outcome, FrozenTrial)]

    def _fold(self, events: Iterable[Event], position: int, last: int) -> deque[_Outcome]:
        """Fold in the events from this position, and report what became of the last few."""
        # Ctrl-C can strike half way through an event. The history is put back only once it is
        # whole, so after an interruption it is rebuilt from the log.
        history, self._history = self._history, None
        outcomes: deque[_Outcome] = deque(maxlen=last)
        for event in events:
            position += 1
            if history is None:
                assert isinstance(event, StudyCreated)
                history = History(event)
            try:
                history.check(event)
            except (ValueError, UpdateFinishedTrialError) as refusal:
                outcomes.append(refusal)
            else:
                outcomes.append(history.apply(event))
        self._cursor, self._history = position, history
        return outcomes

    def __getstate__(self) -> dict[str, Any]:
        """A copy reads the log for itself."""
        return vars(self) | {"_history": None, "_inside": 0}
