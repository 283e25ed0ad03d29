"""Keeping BLAS to one thread while a model is at work."""

import threading
from collections import Counter
from typing import Any

import scipy.linalg  # noqa: F401 - SciPy's own BLAS must be loaded before it can be found.
from threadpoolctl import ThreadpoolController


class _OneThread:
    """Use one BLAS thread inside the block, and restore the user's limit after it.

    Our matrices are too small to gain from more, and sums then round the same way on every run.
    Of the blocks that overlap within a limit's scope, the last to end restores it.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lock = threading.Lock()
        self._open_blocks: Counter[Any] = Counter()
        self._usual: dict[Any, int] = {}

    def __enter__(self) -> None:
        with self._lock:
            for library in self._libraries:
                scope = _scope(library)
                self._open_blocks[scope] += 1
                if library.num_threads != 1:
                    self._usual[scope] = library.num_threads
                    _set_limit(library, 1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            for library in self._libraries:
                scope = _scope(library)
                self._open_blocks[scope] -= 1
                if not self._open_blocks[scope] and scope in self._usual:
                    _set_limit(library, self._usual.pop(scope))


def _scope(library: Any) -> Any:
    """What a limit applies to: the library in the whole process, or only in the calling thread."""
    if getattr(library, "threading_layer", None) == "pthreads":
        return library
    return library, threading.get_ident()


def _set_limit(library: Any, count: int) -> None:
    # Since threadpoolctl 3.8, the public method gives OpenBLAS to the first thread that calls it,
    # and ignores all others. We must neither be ignored, nor take it from the user's threads.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


one_blas_thread = _OneThread()
