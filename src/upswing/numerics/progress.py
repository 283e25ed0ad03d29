"""Letting a caller watch a long computation in its own thread, and end it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[int, int], None]
"""It is told how many steps are done, and of how many. It may raise, to end the work."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report(done: int, total: int) -> None:
    watcher = _watcher.get()
    if watcher is not None:
        watcher(done, total)


@contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
