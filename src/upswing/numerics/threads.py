"""Scoping of BLAS threads."""

import threading
from typing import Any

import scipy.linalg  # noqa: F401 - SciPy's own BLAS must be loaded before it can be found.
from threadpoolctl import ThreadpoolController


class _OneThread:
    """Use one BLAS thread inside the block, and restore the user's setting after it.

    Our matrices are too small to gain from more, and sums then round the same way on every run.
    The setting is the whole process's, so of overlapping blocks the last to end restores it.
    """

    def __init__(self) -> None:
        self._controller = ThreadpoolController()
        self._lock = threading.Lock()
        self._inside = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


one_blas_thread = _OneThread()
