"""Trials as tasks on a Dask cluster. They talk to the study through queues on its scheduler."""

import multiprocessing
import pickle
import threading
import uuid
from contextlib import closing, suppress
from typing import Any

import distributed

from upswing.executors import remote
from upswing.executors.base import Executor, Lost, ObjectiveFunc, RunningTrial
from upswing.executors.processes import Processes

_POLL = 1.0
_SILENCE = 60.0
"""Seconds after which a wait ends even if nothing could be put in its queue."""


class Cluster(Executor):
    """Runs each trial as a Dask task."""

    def __init__(
        self, objective: ObjectiveFunc, client: Any, size: int | None, timeout: float | None
    ) -> None:
        self._client, self._size, self._timeout = client, size, timeout
        # As a task's result it is sent once, and comes back by itself if its worker dies.
        self._objective = client.submit(bytes, remote.packed(objective), pure=False)
        self._closed = threading.Event()

    def capacity(self) -> int:
        """At least 1, so that a cluster which starts workers on demand sees a task."""
        if self._client.scheduler is None:
            raise ConnectionError("The Dask client has closed, or has lost its scheduler.")
        return self._size or max(sum(self._client.nthreads().values()), 1)

    def call(self, trial: RunningTrial) -> Any:
        with closing(_Inbox(self._client, self._closed)) as inbox:
            arguments = self._objective, trial.number, inbox.name, self._timeout
            inbox.task = self._client.submit(_work, *arguments, key=inbox.name)
            return remote.serve(trial, inbox)

    def close(self) -> None:
        self._closed.set()


class _Inbox:
    """The study's end of the channel to a task.

    If a worker dies, Dask runs the task again, and each attempt has its own queue for replies.
    """

    def __init__(self, client: Any, closed: threading.Event) -> None:
        self.name = f"upswing-trial-{uuid.uuid4().hex}"
        self.task: Any = None
        self._client, self._closed = client, closed
        self._queues = {self.name: distributed.Queue(self.name, client)}
        self._sender = self.name

    def send(self, message: bytes) -> None:
        self._queues[self._sender].put(message)

    def receive(self, timeout: float | None = None) -> bytes:
        requests = self._queues[self.name]
        while not self._closed.is_set():
            ended = self.task.done()
            if (item := _next(requests, _POLL)) is not None:
                self._sender, message = item
                if self._sender not in self._queues:
                    self._queues[self._sender] = distributed.Queue(self._sender, self._client)
                return bytes(message)
            if ended and not requests.qsize():
                raise self._failure()
        raise Lost.interrupted()

    def close(self) -> None:
        with suppress(OSError, RuntimeError):  # The cluster may be gone.
            if self.task is not None and not self.task.done():
                self.task.cancel()
            for queue in self._queues.values():
                queue.close()

    def _failure(self) -> BaseException:
        if self.task.cancelled():
            return Lost("Dask cancelled it.", rerun=True)
        if isinstance(error := self.task.exception(), distributed.KilledWorker):
            return Lost("Every Dask worker that took it died.")
        return error or Lost("Its Dask task ended with no result.")


class _Outbox:
    """The task's end of the channel to the study."""

    def __init__(self, name: str) -> None:
        self._task, self._name = name, f"{name}-{uuid.uuid4().hex}"
        self._requests, self._replies = distributed.Queue(name), distributed.Queue(self._name)

    def send(self, message: bytes) -> None:
        self._requests.put([self._name, message])

    def receive(self, timeout: float | None = None) -> bytes:
        address = distributed.get_worker().address
        while True:
            if (reply := _next(self._replies, 5 * _POLL)) is not None:
                return bytes(reply)
            # The scheduler drops a task that is cancelled, or whose client has gone.
            if self._task not in distributed.get_client().processing().get(address, ()):
                raise Lost.interrupted()

    def close(self) -> None:
        """The scheduler keeps a queue until both of its ends have closed it."""
        self._requests.close()
        self._replies.close()


def _next(queue: Any, seconds: float) -> Any:
    """The queue's next item, or None after at most so long.

    The scheduler logs an error for each wait that times out, so a timer ends it with a None. One
    that comes just too late ends the next wait early.
    """

    def wake() -> None:
        with suppress(OSError, RuntimeError):  # The cluster may be gone.
            queue.put(None)

    (timer := threading.Timer(seconds, wake)).start()
    try:
        return queue.get(timeout=_SILENCE)
    except TimeoutError:
        return None
    finally:
        timer.cancel()
        timer.join()


def _work(objective: bytes, number: int, name: str, timeout: float | None) -> None:
    def in_own_process(trial: RunningTrial) -> Any:
        # Dask's workers are daemons, which Python forbids to start processes.
        multiprocessing.current_process().daemon = False
        with closing(Processes(pickle.loads(objective), 1, timeout)) as process:
            return process.call(trial)

    def load() -> Any:
        return pickle.loads(objective) if timeout is None else in_own_process

    with closing(_Outbox(name)) as outbox:
        remote.work(load, number, outbox)
