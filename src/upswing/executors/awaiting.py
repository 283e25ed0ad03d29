"""Awaiting the result of an ``async def`` objective."""

import os
import threading
from collections.abc import Awaitable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

_starting = threading.Lock()


def awaited(result: Any) -> Any:
    """The result itself or, if it can be awaited, what that gives.

    All of a process's objectives share one event loop, as the clients and locks that they share
    need. It has its own thread, since the caller's may be running another, as a notebook's is.
    """
    if not isinstance(result, Awaitable):
        return result
    import asyncio

    with _starting:
        loop = _loop_of(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_outcome(result), loop)
    try:
        value, error = future.result()
    finally:
        future.cancel()  # It is still running after Ctrl-C.
    if error is not None:
        raise error
    return value


async def _outcome(result: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """Even ``SystemExit`` is for the caller, and must not end the loop."""
    try:
        return await result, None
    except BaseException as error:
        return None, error


@cache
def _loop_of(pid: int) -> "asyncio.AbstractEventLoop":
    """A forked process needs a loop of its own."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="upswing-async", daemon=True).start()
    return loop
