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
from upswing.logging import get_logger

_logger = get_logger(__name__)

_POLL = 1.0
_SILENCE = 60.0
"""Seconds after which a wait ends even if nothing could be put in its queue."""
_NEEDS_OBJECTIVE = b"O"
_latest_objective: dict[str, bytes] = {}
"""On a worker: the pickled objective that it last fetched, by its token."""


class Cluster(Executor):
    """Runs each trial as a Dask task.

    A worker fetches the objective through its first task's channel. If the tasks depended on a
    future that held it, Dask would send them all to the worker that has that future.
    """

    def __init__(
        self, objective: ObjectiveFunc, client: Any, size: int | None, timeout: float | None
    ) -> None:
        self.client = client
        self.objective = remote.packed(objective)
        self.is_closed = False
        self.waits_for_workers = True
        self._token = uuid.uuid4().hex
        self._size = size
        self._timeout = timeout
        self._had_workers = True

    def capacity(self) -> int:
        """At least 1, so that a cluster which starts workers on demand sees a task."""
        if self.client.scheduler is None:
            raise ConnectionError("The Dask client has closed, or has lost its scheduler.")
        threads = sum(self.client.nthreads().values())
        if self._had_workers and not threads:
            _logger.warning("The Dask cluster has no workers. Trials wait until one joins.")
        self._had_workers = threads > 0
        return self._size or max(threads, 1)

    def call(self, trial: RunningTrial) -> Any:
        with closing(_Inbox(self)) as inbox:
            inbox.task = self.client.submit(
                _work, self._token, trial.number, inbox.name, self._timeout, key=inbox.name
            )
            return remote.serve(trial, inbox)

    def call_off_waiting(self) -> None:
        self.waits_for_workers = False

    def close(self) -> None:
        self.is_closed = True


class _Inbox:
    """The study's end of the channel to a task.

    If a worker dies, Dask runs the task again, and each attempt has its own queue for replies.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.name = f"upswing-trial-{uuid.uuid4().hex}"
        self.task: Any = None
        self._cluster = cluster
        self._queues = {self.name: distributed.Queue(self.name, cluster.client)}
        self._sender = self.name

    def send(self, message: bytes) -> None:
        self._queues[self._sender].put(message)

    def receive(self, timeout: float | None = None) -> bytes:
        cluster = self._cluster
        requests = self._queues[self.name]
        while not cluster.is_closed:
            has_ended = self.task.done()
            if (item := _next(requests, _POLL)) is not None:
                self._sender, message = item
                if self._sender not in self._queues:
                    self._queues[self._sender] = distributed.Queue(self._sender, cluster.client)
                if message != _NEEDS_OBJECTIVE:
                    return bytes(message)
                self.send(cluster.objective)
            elif has_ended and not requests.qsize():
                raise self._failure()
            elif not cluster.waits_for_workers and self._is_waiting() and not requests.qsize():
                raise Lost("No Dask worker took it in time.", rerun=True, blameless=True)
        raise Lost.interrupted()

    def _is_waiting(self) -> bool:
        """Whether no worker has the task. A task sends its result before its worker lets it go."""
        return not any(self.name in tasks for tasks in self._cluster.client.processing().values())

    def close(self) -> None:
        with suppress(OSError, RuntimeError):  # The cluster may be gone.
            if self.task is not None and not self.task.done():
                self.task.cancel()
            for queue in self._queues.values():
                queue.close()

    def _failure(self) -> BaseException:
        if self.task.cancelled():
            return Lost("Dask cancelled it.", rerun=True)
        error = self.task.exception()
        if isinstance(error, distributed.KilledWorker):
            return Lost("Every Dask worker that took it died.")
        return error or Lost("Its Dask task ended with no result.")


class _Outbox:
    """The task's end of the channel to the study."""

    def __init__(self, name: str) -> None:
        self._task = name
        self._name = f"{name}-{uuid.uuid4().hex}"
        self._requests = distributed.Queue(name)
        self._replies = distributed.Queue(self._name)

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

    timer = threading.Timer(seconds, wake)
    timer.start()
    try:
        return queue.get(timeout=_SILENCE)
    except TimeoutError:
        return None
    finally:
        timer.cancel()
        timer.join()


def _work(token: str, number: int, name: str, timeout: float | None) -> None:
    """The task that runs one trial."""

    def fetch() -> Any:
        packed = _latest_objective.get(token)
        if packed is None:
            outbox.send(_NEEDS_OBJECTIVE)
            packed = outbox.receive()
            _latest_objective.clear()
            _latest_objective[token] = packed
        return pickle.loads(packed)

    def in_own_process(trial: RunningTrial) -> Any:
        # Dask's workers are daemons, which Python forbids to start processes.
        multiprocessing.current_process().daemon = False
        with closing(Processes(fetch(), 1, timeout)) as process:
            return process.call(trial)

    def load() -> Any:
        return fetch() if timeout is None else in_own_process

    with closing(_Outbox(name)) as outbox:
        remote.work(load, number, outbox)
