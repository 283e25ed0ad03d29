"""Worker processes on this machine. Each runs one trial at a time, so a crash costs only that."""

import functools
import os
import pickle
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil
from loky.backend import get_context

from upswing.executors import remote
from upswing.executors.base import Executor, Lost, Objective
from upswing.trial import Trial

_POLL = 0.25
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")
_starting = threading.Lock()


class Processes(Executor):
    def __init__(self, objective: Objective, size: int, timeout: float | None) -> None:
        self._objective, self._size, self._timeout = remote.packed(objective), size, timeout
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def capacity(self) -> int:
        return self._size

    def call(self, trial: Trial) -> Any:
        with self._lock:
            if self._closed:
                raise Lost("It was interrupted.", rerun=True)
            is_new = not self._idle
            self._busy.add(worker := _Worker() if is_new else self._idle.pop())
        try:
            if is_new:
                worker.send(self._objective)
            worker.send(pickle.dumps(trial.number))
            return remote.serve(trial, worker, self._timeout)
        finally:
            with self._lock:
                self._busy.remove(worker)
                if worker.is_free and not self._closed:
                    self._idle.append(worker)
                else:
                    worker.stop()
                    worker.connection.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.stop()
            # Hanging up lets an idle worker flush its files and exit by itself.
            for worker in self._idle:
                worker.connection.close()
            for worker in self._idle:
                worker.process.join(2)
                worker.stop()


class _Worker:
    """A process, and the channel to it."""

    def __init__(self) -> None:
        context = get_context("loky")
        with _starting:
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_work, args=(theirs, os.getpid()))
            self.process.start()
            theirs.close()
        self.is_free = False
        """Whether the last thing that it said was how its trial ended."""

    def send(self, message: bytes) -> None:
        self.is_free = False
        with suppress(OSError):  # The next `receive` says what became of the process.
            self.connection.send_bytes(message)

    def receive(self, timeout: float | None = None) -> bytes:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        # The objective's own children can keep the pipe open, so the process is watched too.
        with suppress(EOFError, OSError):
            while (left := deadline - time.monotonic()) > 0 and self.process.is_alive():
                if self.connection.poll(min(left, _POLL)):
                    break
            if self.connection.poll():
                message: bytes = self.connection.recv_bytes()
                self.is_free = remote.is_last(message)
                return message
        if time.monotonic() >= deadline:
            raise TimeoutError
        raise self._death()

    def stop(self) -> None:
        if self.process.is_alive():
            _kill_tree(self.process.pid)
        self.process.join()

    def _death(self) -> Lost:
        self.process.join(5)
        code = self.process.exitcode
        if code is None or code >= 0:
            return Lost(f"Its process exited with code {code}.")
        name = signal.Signals(-code).name
        return Lost(f"Its process was killed by {name}.", rerun=name in _FROM_OUTSIDE)


class _Pipe:
    """The worker's end."""

    def __init__(self, connection: "Connection[Any, Any]") -> None:
        self.send = connection.send_bytes
        self._connection = connection

    def receive(self, timeout: float | None = None) -> bytes:
        return self._connection.recv_bytes()


def _work(connection: "Connection[Any, Any]", parent: int) -> None:
    # Ctrl-C reaches every process in the terminal, and it is for the parent to act on.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_die_with, args=(psutil.Process(parent),), daemon=True).start()
    pipe: Any = _Pipe(connection)
    with suppress(EOFError, OSError):
        load = functools.cache(functools.partial(pickle.loads, pipe.receive()))
        while True:
            remote.work(load, pickle.loads(pipe.receive()), pipe)


def _die_with(parent: psutil.Process) -> None:
    """No one could store an orphan's result, and its trial will be run again."""
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    _kill_tree(os.getpid())


def _kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        children = root.children(recursive=True)
        # A parent that outlived its child, however briefly, might report that as its result.
        for process in [*children, root] if pid == os.getpid() else [root, *children]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
