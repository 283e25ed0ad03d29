"""Observation noise: a learnt variance that all share, plus each one's known standard error."""

import numpy as np

from upswing.gp.warping import Warp
from upswing.numerics import Array

ANY_NOISE = (1e-8, 1.0)
"""Bounds on the learnt noise, as a share of the variance of the warped values."""
NO_NOISE = (1e-8, 1e-8)
MATERIAL_NOISE = 1e-4
"""With less noise than this, a model's values at observed points are taken as known."""

_MOST = 1e6
"""A larger variance says no less, and could overflow."""


def known_noise(warp: Warp, y: Array, standard_errors: Array) -> tuple[Array, Array]:
    """The variances (n,) of the warped values, and their slopes in the warp's log offset.

    By the delta method, each is ``(standard_error * warp'(y))^2``.
    """
    u = (y - warp.origin) / warp.unit
    stretch = warp.offset + np.abs(u)
    sds = np.minimum(standard_errors / warp.unit / stretch / warp.spread, _MOST**0.5)
    growth = -np.mean(warp(y) * u / stretch) / warp.spread
    return sds**2, -2 * sds**2 * (warp.offset / stretch + growth) * (sds < _MOST**0.5)
