"""When two settings are the same, for someone who doses by hand."""

import math
from collections.abc import Mapping
from typing import Any

from upswing.distributions.base import BaseDistribution
from upswing.distributions.numeric import NumericDistribution

DOSING_ERROR = 0.01
"""As a share of the amount or, if that is smaller, of its range."""


def has_values(
    setting: Mapping[str, Any], values: Mapping[str, Any], space: Mapping[str, BaseDistribution]
) -> bool:
    """Whether a setting has these values, apart from a dosing error or what does not apply."""
    for name, value in values.items():
        if name not in setting:
            continue
        distribution = space[name]
        if isinstance(distribution, NumericDistribution):
            size = min(abs(value), distribution.high - distribution.low)
            if not math.isclose(setting[name], value, abs_tol=DOSING_ERROR * size):
                return False
        elif setting[name] != value:
            return False
    return True
