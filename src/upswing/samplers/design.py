"""Filling a space without a model, while keeping to its known constraints."""

from collections.abc import Sequence

import numpy as np

from upswing.acquisition import Search, greedily
from upswing.history import History
from upswing.numerics import Array
from upswing.samplers import qmc
from upswing.samplers.base import Plan, Request
from upswing.samplers.limits import KnownLimits
from upswing.samplers.stage import Stage


def from_the_middle(history: History, stage: Stage, seed: int, numbers: Sequence[int]) -> Array:
    """Each trial's Sobol point (q, d), with the first ones drawn towards the middle of each range.

    Users centre a range on what they expect, and its corners say little about the rest.
    """
    shares = np.array([qmc.shares(history, stage.space, "sobol", seed, n) for n in numbers])
    reach = np.minimum((np.array(numbers)[:, None] + 3) / 12, 1)
    shares = np.where(stage.domain.categorical, shares, 0.5 + reach * (shares - 0.5))
    return stage.spread_as_believed(shares)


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
    shares = stage.spread_as_believed(rng.random((len(requests), len(stage.space))))
    points = fill(Search(stage.domain, rng), shares, stage.x[:0], limits)
    return [Plan(stage.decode(point)) for point in points]
