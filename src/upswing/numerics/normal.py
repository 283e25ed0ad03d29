"""The normal distribution's tails in log space, with slopes that stay accurate far into them.

With phi and Phi the density and the CDF, ``h(z) = phi(z) + z Phi(z)`` is the expected improvement
of a standard normal over -z (Ament et al. 2023).
"""

import math

import numpy as np

from upswing.numerics import Array
from upswing.numerics.jit import compiled, helper

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_SQRT_HALF = math.sqrt(0.5)
_TAIL = -4.0
"""Below this z, h cancels too badly to be formed directly."""


def log_ei(lead: Array, sd: Array) -> tuple[Array, Array, Array]:
    """``log(sd h(lead / sd))``, and its slopes in the two. Each is shaped like ``lead``."""
    out = np.empty((3, *lead.shape))
    sds = sd if sd.shape == lead.shape else np.broadcast_to(sd, lead.shape).copy()
    _log_ei(lead.ravel(), sds.ravel(), out.reshape(3, -1))
    return out[0], out[1], out[2]


def log_cdf(z: Array) -> tuple[Array, Array]:
    """``log Phi(z)`` and its slope ``phi / Phi``, each shaped like ``z``."""
    out = np.empty((2, *z.shape))
    _log_cdf(z.ravel(), out.reshape(2, -1))
    return out[0], out[1]


def truncated_variance(z: Array) -> tuple[Array, Array]:
    """The variance of a standard normal that is known to lie below z, and its slope."""
    out = np.empty((2, *z.shape))
    _truncated_variance(z.ravel(), out.reshape(2, -1))
    return out[0], out[1]


@helper
def _fraction(x: float, first: int) -> float:
    """The continued fraction ``x + first/(x + (first + 1)/(x + ...))``, for x from 4 up.

    With ``first`` at 2, it is Phi / h at -x. The paper's formula for the tail has accurate
    values, but its slope loses z^2 ulps.
    """
    t = x
    for k in range(5 + int(150.0 / x) if x < 1e3 else 5, first - 1, -1):
        t = x + k / t
    return t


@compiled
def _log_ei(leads: Array, sds: Array, out: Array) -> None:
    for i in range(len(leads)):
        sd = sds[i]
        z = leads[i] / sd
        log_density = -0.5 * z * z - _LOG_SQRT_2PI
        if z <= _TAIL:
            t = _fraction(-z, 2)
            out[0, i] = log_density + math.log(sd / (1.0 - z * t))
            out[1, i] = t / sd
            out[2, i] = (1.0 - z * t) / sd
        else:
            density = math.exp(log_density)
            cdf = 0.5 * math.erfc(-z * _SQRT_HALF)
            gain = sd * (density + z * cdf)
            out[0, i] = math.log(gain)
            out[1, i] = cdf / gain
            out[2, i] = density / gain


@compiled
def _log_cdf(zs: Array, out: Array) -> None:
    for i in range(len(zs)):
        z = zs[i]
        log_density = -0.5 * z * z - _LOG_SQRT_2PI
        if z <= _TAIL:
            slope = 1.0 / _fraction(-z, 2) - z
            out[0, i] = log_density - math.log(slope)
            out[1, i] = slope
        else:
            tail = 0.5 * math.erfc(abs(z) * _SQRT_HALF)
            out[0, i] = math.log(tail) if z < 0 else math.log1p(-tail)
            out[1, i] = math.exp(log_density - out[0, i])


@compiled
def _truncated_variance(zs: Array, out: Array) -> None:
    for i in range(len(zs)):
        z = zs[i]
        if z <= _TAIL:
            v = _fraction(-z, 4)
            u = 3.0 / v - z
            t = 2.0 / u - z
            out[0, i] = (2.0 / u - 1.0 / t) / t
            out[1, i] = (1.0 / t - z) * 2.0 * (3.0 / v - 2.0 / u) / (t * t * u)
        else:
            ratio = math.exp(-0.5 * z * z - _LOG_SQRT_2PI) / (0.5 * math.erfc(-z * _SQRT_HALF))
            out[0, i] = 1.0 - ratio * (z + ratio)
            out[1, i] = ratio * ((z + ratio) * (z + 2.0 * ratio) - 1.0)
