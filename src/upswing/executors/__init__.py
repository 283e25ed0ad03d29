"""Where an objective runs: in a thread, in a process of its own, or on a Dask cluster.

The study, its sampler and its storage always stay in the process that called ``optimize``.
"""

import os
import sys
from numbers import Integral, Real
from typing import Any

from upswing.executors.base import Executor, Lost, ObjectiveFunc, Threads
from upswing.executors.devices import Devices

__all__ = ["Devices", "Executor", "Lost", "ObjectiveFunc", "executor_for"]


def executor_for(
    objective: ObjectiveFunc,
    executor: Any,
    n_jobs: int | None,
    trial_timeout: float | None,
    devices: Devices | None = None,
) -> Executor | None:
    """The executor that these options of ``optimize`` ask for, or None for the calling thread."""
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and (n_jobs > 0 or n_jobs == -1)):
        raise ValueError(f"n_jobs must be a whole number from 1 up, or -1, not {n_jobs!r}.")
    if trial_timeout is not None and not (isinstance(trial_timeout, Real) and trial_timeout > 0):
        raise ValueError(f"trial_timeout must be None or above 0, not {trial_timeout!r}.")
    dask = sys.modules.get("distributed")  # Whoever has a client has imported it.
    if dask and isinstance(executor, dask.Client):
        if devices is not None:
            raise ValueError("devices are this machine's. With Dask, give each worker its own.")
        from upswing.executors.cluster import Cluster

        return Cluster(objective, executor, None if n_jobs == -1 else n_jobs, trial_timeout)
    if executor not in (None, "thread", "process"):
        raise ValueError(f"executor is 'thread', 'process' or a Dask Client, not {executor!r}.")
    if executor == "thread" and trial_timeout is not None:
        raise ValueError("A thread cannot be stopped, so trial_timeout needs executor='process'.")
    if devices is not None:
        n_jobs = devices.jobs(n_jobs)
    size = _cores() if n_jobs == -1 else n_jobs or 1
    if executor == "process" or trial_timeout is not None:
        from upswing.executors.processes import Processes

        return Processes(objective, size, trial_timeout)
    return Threads(objective, size) if size > 1 else None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
