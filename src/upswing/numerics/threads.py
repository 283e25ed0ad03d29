"""Scoping of BLAS threads."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

import scipy.linalg  # noqa: F401 - SciPy's own BLAS must be loaded before it can be found.
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    """Use one thread inside the block, and restore the user's setting after it.

    Our matrices are too small to gain from more, and sums then round the same way on every run.
    """
    return cast(AbstractContextManager[object], _controller().limit(limits=1, user_api="blas"))


@cache
def _controller() -> Any:
    return ThreadpoolController()
