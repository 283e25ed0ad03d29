"""Scoping of BLAS threads."""

import threading

import scipy.linalg  # noqa: F401 - SciPy's own BLAS must be loaded before it can be found.
from threadpoolctl import ThreadpoolController


class _OneThread:
    """Use one BLAS thread inside the block, and restore the user's setting after it.

    Our matrices are too small to gain from more, and sums then round the same way on every run.
    The setting is the whole process's, so of overlapping blocks the last to end restores it.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._inside = 0
        self._usual: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._usual = [library.num_threads for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                for library, count in zip(self._libraries, self._usual, strict=True):
                    library.set_num_threads(count)


one_blas_thread = _OneThread()
