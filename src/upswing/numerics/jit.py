"""Compilation of hot loops for the user's own processor.

Write them as plain loops: array expressions take Numba many times longer to compile. Keep a loop
and the helpers that it calls in one file, because the cache notices changes to that file only.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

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
    options = _OPTIONS | {"fastmath": fastmath}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # If no folder is writable, each process compiles for itself.
        return cast(Function, numba.njit(**options)(function))
