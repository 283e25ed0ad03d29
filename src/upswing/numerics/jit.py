"""Compilation of hot loops for the user's own processor.

Write them as plain loops that allocate nothing: array expressions take Numba many times longer to
compile. Keep a loop and the helpers that it calls in one file, because the cache notices changes to
that file only.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile on first use, with strict floating point, and cache the result on disk."""
    return _cached(function, fastmath=False)


def vectorised(function: Function) -> Function:
    """Like `compiled`, but free to reorder arithmetic. The loop must meet no infinity or NaN."""
    return _cached(function, fastmath=True)


def helper(function: Function) -> Function:
    """A function that only compiled loops call."""
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def _cached(function: Function, fastmath: bool) -> Function:
    loop = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    # If no folder is writable, each process compiles for itself.
    with suppress(RuntimeError, OSError):
        loop._cache = _ForgivingCache(function)  # noqa: SLF001 - It is what `cache=True` sets.
    return cast(Function, loop)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, in which a full disk or a damaged file costs only a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method would first load the whole compiler. A loop needs only the runtime.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()  # With a new, empty index, the loop can be saved again.
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            # The index is written first, and may now name a file with an older version's code.
            with suppress(OSError):
                self.flush()
