"""The intersection search space: the parameters that every complete trial has."""

from collections.abc import Mapping

from upswing.distributions import BaseDistribution
from upswing.history import History


def intersection_space(
    history: History, asked: Mapping[str, BaseDistribution]
) -> dict[str, BaseDistribution]:
    """Each with the range that the running trial has asked for, or else the latest."""
    names = frozenset.intersection(*history.branches) if history.branches else frozenset()
    return {n: asked.get(n, c.distribution) for n, c in history.columns.items() if n in names}
