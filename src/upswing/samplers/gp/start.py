"""The first trials, for which there is no model yet."""

import numpy as np

from upswing import acquisition as acq
from upswing.numerics import Array
from upswing.samplers import design
from upswing.samplers.gp import near_baseline, sharing
from upswing.samplers.gp.turn import STARTUP_WITH_SOURCES, Turn


def initial_design(turn: Turn, by_models: bool = True) -> Array:
    """A design point for each trial. With related studies, every other one is their pick.

    Without ``by_models``, neither those studies nor the model of the cost have a say.
    """
    related = turn.inputs.related if by_models else None
    places = turn.numbers
    if related:
        places = [max(number - STARTUP_WITH_SOURCES // 2, number // 2) for number in places]
    seed = turn.options.seed_for(turn.history)
    shares = design.from_the_middle(turn.history, turn.encoder, seed, places)
    baseline = turn.inputs.fitter.baseline
    if baseline is not None:
        shares = _around_the_baseline(turn, baseline, shares)
    elif by_models:
        shares = _cheaper(turn, shares)
    search = turn.search
    if turn.shared:
        leader = sharing.far_from_tried(turn.for_the_leader(search), turn.shared, turn.encoder.x)
        search = sharing.pinned(search, turn.shared, leader)

    def guide(member: int, tried: Array) -> acq.Acquisition | None:
        # Without the contrast of the design's points, results could not show the sources wrong.
        is_theirs = turn.numbers[member] % 2 == 0 and turn.count_ended() < STARTUP_WITH_SOURCES
        return related.portfolio(tried) if related and is_theirs else None

    return design.fill(search, shares, turn.encoder.x, turn.constraints, guide)


def _around_the_baseline(turn: Turn, baseline: Array, shares: Array) -> Array:
    """The first two trials after the baseline lie near it, and so does half of a first batch."""
    numbers = np.array(turn.numbers)
    is_near = np.isin(numbers, (1, 2))
    if len(numbers) > 1:
        is_near |= numbers % 2 == 1
    even = design.evenly(
        turn.history, turn.encoder, turn.options.seed_for(turn.history), turn.numbers
    )
    even = np.pad(even, [(0, 0), (0, len(baseline) - even.shape[1])])
    near = near_baseline.shares_around(baseline, turn.encoder.domain, even, turn.rng)
    return np.where(is_near[:, None], near, shares)


def _cheaper(turn: Turn, shares: Array) -> Array:
    """Each design point, or a random one in its place if that is expected to cost less."""
    if turn.cost is None:
        return shares
    weight = turn.cost.log_weight
    others = turn.random_shares(len(shares))
    own, other = (weight.value(turn.encoder.domain.spread(each)) for each in (shares, others))
    return np.where((other > own)[:, None], others, shares)
