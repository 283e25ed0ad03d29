"""Filling a space without a model, while keeping to its known constraints."""

from collections.abc import Sequence

import numpy as np

from upswing.acquisition import Search, greedily
from upswing.history import History
from upswing.numerics import Array
from upswing.samplers.base import Plan, Request
from upswing.samplers.limits import KnownLimits
from upswing.samplers.stage import Stage


def fill(search: Search, shares: Array, taken: Array, limits: KnownLimits | None) -> Array:
    """The points (q, d) at these shares of each axis, or others if they are tried or ruled out."""
    preferred = search.domain.spread(shares)

    def pick(member: Search, chosen: Array) -> Array:
        return member.any_new(preferred[len(chosen)], np.vstack([taken, chosen]))

    return greedily(search, len(shares), pick, limits)


def random_plans(
    history: History, requests: Sequence[Request], rng: np.random.Generator
) -> list[Plan]:
    """Random trials that meet the study's known constraints."""
    stage = Stage.of(history, requests[0])
    limits = KnownLimits.of(history.known_constraints, stage, requests[0].companions)
    shares = rng.random((len(requests), len(stage.space)))
    points = fill(Search(stage.domain, rng), shares, stage.x[:0], limits)
    return [Plan(stage.decode(point)) for point in points]
