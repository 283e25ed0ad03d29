"""The heartbeat, which renews a worker's lease from both a thread and a small process.

The thread shares the worker's connection, so it works when a server has room for no more. The
process works while an objective holds the GIL, and releases the lease if the worker is killed.
It runs this file as a script, and imports Upswing only when first needed: in a short run, never.
"""

import json
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_logger = logging.getLogger(__name__)

_RETRY = 1.0
"""The most seconds between a renewal that failed and the next."""


@contextmanager
def beating(
    renew: Callable[[], bool], release: Callable[[], None], interval: float
) -> Iterator[None]:
    """Call ``renew`` at intervals during the block, and ``release`` if this process dies in it.

    Both must be picklable. ``renew`` returns whether it succeeded.
    """
    import cloudpickle

    calls = cloudpickle.dumps((renew, release)).hex()
    process = _Process(json.dumps([os.getpid(), interval, sys.path, calls], default=str))
    ended = threading.Event()

    def beat() -> None:
        pause = interval
        while not ended.wait(pause):
            pause = _pause(renew(), interval)
            process.ensure_running()

    thread = threading.Thread(target=beat, name="upswing-heartbeat", daemon=True)
    try:
        process.ensure_running()
        thread.start()
        yield
    finally:
        ended.set()
        try:
            if thread.is_alive():
                thread.join()
        finally:
            process.stop()


def _pause(renewed: bool, interval: float) -> float:
    return interval if renewed else min(interval, _RETRY)


class _Process:
    """The worker's handle on its heartbeat process."""

    def __init__(self, orders: str) -> None:
        self._orders = orders
        self._child: subprocess.Popen[bytes] | None = None
        self._reported: set[str] = set()

    def ensure_running(self) -> None:
        if self._child is not None:
            status = self._child.poll()
            if status is None:
                return
            self._report(f"ended with status {status}", self.stop())
        try:
            self._start()
        except OSError as error:
            self._report("cannot start", str(error))

    def stop(self) -> str:
        """Returns the last line of its error output."""
        child = self._child
        self._child = None
        if child is None:
            return ""
        child.kill()
        # On Windows, a venv's python.exe is only a launcher. Closing the input ends its child too.
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=5)[1].decode(errors="replace").strip().split("\n")[-1]
        return ""

    def _start(self) -> None:
        # Ctrl-C is for the worker, and must not reach this process.
        apart: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            apart = {"creationflags": flags}
        self._child = subprocess.Popen(
            [sys.executable or "", "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            **apart,
        )
        assert self._child.stdin is not None
        # The orders hold the database's password, so they go by a pipe and not as arguments.
        self._child.stdin.write(self._orders.encode() + b"\n")
        self._child.stdin.flush()

    def _report(self, what: str, cause: str) -> None:
        if what not in self._reported:
            self._reported.add(what)
            _logger.warning(
                "The heartbeat process %s, and will be started again. Meanwhile, the lease is "
                "renewed only while the objective lets other threads run. %s",
                what,
                cause,
            )


def _main() -> None:
    pid, interval, sys.path, calls = json.loads(sys.stdin.readline())
    # On Windows, loading NumPy hangs while a thread reads the standard input. So the pipe moves.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    hung_up = threading.Event()

    def listen() -> None:
        os.read(pipe, 1)
        hung_up.set()

    threading.Thread(target=listen, daemon=True).start()
    logging.disable()  # Nobody reads the error output before the end, so it must not fill up.
    hung_up.wait(interval)
    import psutil

    renew, release = pickle.loads(bytes.fromhex(calls))
    # The worker's forked children can hold the pipe open, so its process is watched as well.
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        while not hung_up.is_set() and worker.is_running():
            status = worker.status()
            if status == psutil.STATUS_ZOMBIE:
                break
            is_renewed = status != psutil.STATUS_STOPPED and renew()
            hung_up.wait(_pause(is_renewed, interval))
    release()


if __name__ == "__main__":
    _main()
