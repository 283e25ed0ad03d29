"""The parameters that a sampler of whole vectors plans together."""

from upswing.distributions import BaseDistribution
from upswing.history import History
from upswing.samplers.base import Request


def shared_space(history: History, request: Request) -> dict[str, BaseDistribution]:
    """Those that every complete trial has, each with the range that it was last asked with."""
    names = frozenset.intersection(*history.branches) if history.branches else frozenset()
    own = {name: s.distribution for name, s in request.pinned.items()} | dict(request.wanted)
    return {n: own.get(n, c.distribution) for n, c in history.columns.items() if n in names}
