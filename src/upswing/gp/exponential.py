"""The exponential decay that the kernels' compiled loops share.

Numba's cache does not notice a change here, so delete the ``__pycache__`` beside it after one.
"""

import math

import numpy as np

from upswing.numerics.jit import helper

_FAR = 80.0
"""A kernel is below 1e-31 here. Stopping at it keeps slow subnormal numbers out of products."""
_LOG_2 = math.log(2.0)


@helper
def capped(t: float) -> float:
    """A distance, but no more than `exp_minus` can take."""
    return t if t < _FAR else _FAR


@helper
def exp_minus(t: float) -> float:
    """``exp(-t)`` to a few ulps. Numba cannot vectorise a call of the C library."""
    halvings = np.int32(t * (1 / _LOG_2) + 0.5)
    r = halvings * _LOG_2 - t
    p = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    p = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * p)))
    p = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * p)))
    return p * np.int64((1023 - np.int64(halvings)) << 52).view(np.float64)
