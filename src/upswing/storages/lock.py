"""A lock that can be pickled and copied along with its owner."""

import threading
from typing import Self


class Lock:
    """A re-entrant lock. A copy of it is a new lock, which nobody holds."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()
