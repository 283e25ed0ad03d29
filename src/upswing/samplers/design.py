"""The initial design: filling a space without a model, within its known constraints."""

from collections.abc import Callable, Sequence

import numpy as np

from upswing.acquisition import Acquisition, Search, greedily
from upswing.history import History
from upswing.numerics import Array
from upswing.samplers import qmc
from upswing.samplers.base import Plan, Request
from upswing.search_space.encoder import Encoder
from upswing.search_space.known_constraints import KnownConstraints

_APART = 0.1
"""As a share of a range."""
_NEAREST = 0.25
"""The first point keeps this share of its distance from the middle."""
_CENTRE_POINTS = (8, 9)
"""They follow the first eight Sobol points, which cover every range evenly."""


def evenly(history: History, encoder: Encoder, seed: int, numbers: Sequence[int]) -> Array:
    """Each trial's Sobol point, as a share of each parameter's range. (q, parameters)"""
    return np.array([qmc.shares(history, encoder.space, "sobol", seed, n) for n in numbers])


def from_the_middle(history: History, encoder: Encoder, seed: int, numbers: Sequence[int]) -> Array:
    """Each trial's Sobol point (q, d). Early lone ones are drawn towards the middle of each range.

    Users centre a range on what they expect, and its corners say little about the rest. A batch may
    be a large share of all that is ever run, so it covers the ranges, but for two centre points.
    In many dimensions, no other point would come near the middle.
    """
    shares = evenly(history, encoder, seed, numbers)
    if len(numbers) == 1:
        reach = np.minimum([_NEAREST + numbers[0] / 12], 1)
    else:
        reach = np.where(np.isin(numbers, _CENTRE_POINTS), _NEAREST, 1)[:, None]
    shares = np.where(
        encoder.domain.categorical[: len(encoder.space)], shares, 0.5 + reach * (shares - 0.5)
    )
    return encoder.spread_by_prior(shares)


def fill(
    search: Search,
    shares: Array,
    taken: Array,
    constraints: KnownConstraints | None,
    guide: Callable[[int, Array], Acquisition | None] | None = None,
) -> Array:
    """The points (q, d) at these shares of each axis, or others if they are tried or ruled out.

    From a member's index and the points so far, a ``guide`` may give an acquisition to pick it by.
    That pick is dropped if it lies close to one of those points.
    """
    preferred = search.domain.spread(shares)

    def pick(member: Search, chosen: Array) -> Array:
        tried = np.vstack([taken, chosen])
        acquisition = guide(len(chosen), tried) if guide else None
        if acquisition:
            point = member.maximize(acquisition)
            if np.abs(tried - point).max(axis=1).min(initial=np.inf) > _APART:
                return point
        return member.any_new(preferred[len(chosen)], tried)

    return greedily(search, len(shares), pick, constraints)


def random_plans(
    history: History, requests: Sequence[Request], rng: np.random.Generator
) -> list[Plan]:
    """Random trials that meet the study's known constraints."""
    encoder = Encoder.for_trial(history, requests[0].number, requests[0].asked, requests[0].pinned)
    constraints = KnownConstraints.of(history.known_constraints, encoder, requests[0].companions)
    shares = encoder.spread_by_prior(rng.random((len(requests), len(encoder.space))))
    points = fill(Search(encoder.domain, rng), shares, encoder.x[:0], constraints)
    return [Plan(encoder.decode(point)) for point in points]
