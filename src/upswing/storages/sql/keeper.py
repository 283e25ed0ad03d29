"""The small process that renews a worker's lease.

A thread would starve while an objective holds the GIL. This file runs as a script, and imports
Upswing only once there is something to do, which in a short run is never.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def kept(renew: Callable[[], None], release: Callable[[], None], interval: float) -> Iterator[None]:
    """Have ``renew`` called at intervals while this process runs, and ``release`` if it dies."""
    import cloudpickle

    # The orders hold the database's password, so they go by a pipe and not as arguments.
    keeper = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert keeper.stdin is not None
    try:
        orders = [os.getpid(), interval, sys.path, cloudpickle.dumps((renew, release)).hex()]
        keeper.stdin.write(json.dumps(orders, default=str).encode() + b"\n")
        keeper.stdin.flush()
        yield
    finally:
        keeper.kill()
        keeper.wait()
        with suppress(OSError):
            keeper.stdin.close()


def _keep() -> None:
    pid, interval, sys.path, calls = json.loads(sys.stdin.readline())
    hung_up = threading.Event()

    def listen() -> None:
        os.read(sys.stdin.fileno(), 1)
        hung_up.set()

    threading.Thread(target=listen, daemon=True).start()
    hung_up.wait(interval)
    import psutil

    from upswing.exceptions import StorageInternalError

    renew, release = pickle.loads(bytes.fromhex(calls))
    # The worker's forked children can hold the pipe open, so its process is watched as well.
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        while not hung_up.is_set() and worker.is_running():
            if (status := worker.status()) == psutil.STATUS_ZOMBIE:
                break
            if status != psutil.STATUS_STOPPED:
                with suppress(StorageInternalError):
                    renew()
            hung_up.wait(interval)
    release()


if __name__ == "__main__":
    _keep()
