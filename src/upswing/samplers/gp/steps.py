"""The policy of the default sampler: a table of steps, and what each proposes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from upswing import acquisition as acq
from upswing.history.rungs import LOWER_RUNGS, TOP, rung_of
from upswing.numerics import Array
from upswing.samplers import design
from upswing.samplers.gp import basins, failures, local, start
from upswing.samplers.gp.acquisition_factory import AcquisitionFactory
from upswing.samplers.gp.flat_branch import FlatBranch
from upswing.samplers.gp.probe import probe
from upswing.samplers.gp.turn import Turn
from upswing.surrogate import FEWEST_TRIALS, TrainingData
from upswing.surrogate.training_data import squared_distances

_CYCLE = 4
"""The steps come round by the trial's number, modulo this."""
_LOCAL_PLACES = (1, 3)
_EXPLORING_PLACES = (0, 3, 1)
"""The longer the incumbent has been at rest, the more of these explore."""
_FEWEST_FOR_A_CLOSE_LOOK = 10
_NOISY = 0.01
"""As a share of the variance."""
_FEWEST_FOR_A_PROBE = 20
_PROBE_EVERY = 8
_SPREADING = range(7, 32, 4)
_STALLED = "The best trial has stalled, so some trials now look elsewhere."


class Step(NamedTuple):
    """One kind of step. The first in `STEPS` that applies, and finds something, is taken."""

    name: str
    applies: Callable[[Turn], bool]
    propose: Callable[[Turn], Array | None]
    """Gives a point for each of the turn's trials."""


# When each step applies.


def _lacks_a_model(turn: Turn) -> bool:
    return turn.data is None


def _is_scouting_due(turn: Turn) -> bool:
    """On the lowest rung, trials are so cheap that every other one simply fills the space."""
    number = turn.numbers[0]
    is_due = number % 2 == 1 or number <= len(turn.encoder.space) // 2
    return rung_of(turn.history.trials[number]) == LOWER_RUNGS[0] and is_due


def _is_spreading_due(turn: Turn) -> bool:
    """The ends of a front often lie far apart. A reference point says that they are not wanted."""
    is_due = len(turn.numbers) == 1 and turn.numbers[0] in _SPREADING
    return is_due and len(_data(turn).objectives) > 1 and turn.options.reference_point is None


def _has_a_trust_region(turn: Turn) -> bool:
    return turn.options.trust_region


def _is_retry_due(turn: Turn) -> bool:
    return _last_member_is_free(turn) and any(map(failures.is_retry_due, turn.numbers))


def _may_leave_a_flat_branch(turn: Turn) -> bool:
    """One trial in eight takes the usual steps, in case the branch is not flat after all."""
    is_due = any(number % (2 * _CYCLE) for number in turn.numbers)
    return is_due and _has_one_ranking(turn)


def _is_probe_due(turn: Turn) -> bool:
    data = _data(turn)
    if len(data.objectives) == 1 or turn.desirability or len(data.rows.x) < _FEWEST_FOR_A_PROBE:
        return False
    return _last_member_is_free(turn) and any(n % _PROBE_EVERY == 0 for n in turn.numbers)


def _is_restart_due(turn: Turn) -> bool:
    """Place 3 always tries another basin. So does place 0, until it is needed for exploring."""
    if not (_has_place(turn, 0, 3) and _has_stalled(turn)):
        return False
    return _has_place(turn, 3) or not _is_exploring_due(turn)


def _is_exploring_due(turn: Turn) -> bool:
    if not (_has_place(turn, *_EXPLORING_PLACES) and _has_stalled(turn)):
        return False
    return _has_place(turn, *_EXPLORING_PLACES[: int(basins.convergence(_data(turn)))])


def _is_local_due(turn: Turn) -> bool:
    """A batch looks near the incumbent anyway. Pruned trials say too little for a close look."""
    if len(turn.numbers) > 1 or not _has_place(turn, *_LOCAL_PLACES):
        return False
    rows = _data(turn).rows
    has_enough = len(rows.x) >= _FEWEST_FOR_A_CLOSE_LOOK and rows.allowed.sum() >= FEWEST_TRIALS
    return has_enough and _has_one_ranking(turn) and turn.rung is None and not _is_noisy(turn)


def _is_noisy(turn: Turn) -> bool:
    """Whether the averaged model sees noise, in which a close look would chase lucky results.

    The most probable fit is not asked, as it takes a rugged objective for a noisy one.
    """
    if not turn.model.is_averaged:
        return False
    return bool(np.median(turn.model.model_list.objectives[0].process.noise) > _NOISY)


def _always(turn: Turn) -> bool:
    return True


def _has_place(turn: Turn, *places: int) -> bool:
    return any(number % _CYCLE in places for number in turn.numbers)


def _has_one_ranking(turn: Turn) -> bool:
    """Whether the scores order the trials. Not so on a front, or under different conditions."""
    data = _data(turn)
    return len(data.objectives) == 1 and not turn.encoder.context and not data.has_only_limits


def _has_stalled(turn: Turn) -> bool:
    if len(_data(turn).rows.x) < _FEWEST_FOR_A_CLOSE_LOOK:
        return False
    if turn.rung is not None and turn.rung < TOP:
        return False
    return _last_member_is_free(turn) and _has_one_ranking(turn) and basins.has_stalled(_data(turn))


def _last_member_is_free(turn: Turn) -> bool:
    """Whether a batch's last member can go elsewhere. A shared setting or a sum ties it."""
    has_sums = turn.constraints is not None and turn.constraints.couples
    return len(turn.numbers) == 1 or not (turn.shared or has_sums)


def _data(turn: Turn) -> TrainingData:
    assert turn.data is not None
    return turn.data


# What each step proposes.


def _in_trust_region(turn: Turn) -> Array | None:
    """The best points in TuRBO's box, or a new design once that has collapsed."""
    rows = turn.model.estimates if turn.encoder.context else _data(turn).rows
    ended = turn.count_ended(turn.trust_region.since)
    region = turn.trust_region.after(rows, ended, len(turn.encoder.free), turn.numbers[0])
    turn.memos[turn.trust_region_key] = region.to_memo()
    if not region.seen:
        return start.initial_design(turn)
    search = turn.focused(turn.model)
    points = turn.best_if_new(region.narrowed(search), turn.factory(turn.model, search))
    return turn.global_batch if points is None else points


def _as_last_member(
    propose: Callable[[Turn, Array], Array | None],
) -> Callable[[Turn], Array | None]:
    """A step that finds one point, given the others. In a batch, those come from a global step."""

    def for_all(turn: Turn) -> Array | None:
        others = turn.global_batch[:-1] if len(turn.numbers) > 1 else turn.encoder.x[:0]
        point = propose(turn, others)
        return None if point is None else np.vstack([others, point])

    return for_all


def _retry(turn: Turn, others: Array) -> Array | None:
    """The best point inside a region that fails."""
    avoided = failures.AvoidedRegion.of(turn.model)
    region = avoided and avoided.unvisited(turn.numbers[0])
    if region is None:
        return None
    search = replace(turn.focused(turn.model), around=region.failures.x)
    factory = AcquisitionFactory(turn.options, turn.model, region.log_inside(), search, others[:0])
    point = turn.best_if_new(search, factory, others)
    if point is not None:
        turn.memos["retries"] = region.retries_with(turn.numbers[-1], point[0], turn.history)
    return point


def _beside_a_flat_branch(turn: Turn) -> Array | None:
    """The best points in the other branches, by a model of those alone."""
    branch = FlatBranch.of(_data(turn), turn.encoder.domain.categorical)
    if branch is None or not branch.others(_data(turn)).suffices:
        return None
    model = turn.model_of(branch.others(_data(turn)))
    search = turn.focused(model)
    weight = acq.total([branch, *filter(None, [turn.log_weight])])
    factory = AcquisitionFactory(turn.options, model, weight, search, model.data.failed.x)
    return turn.best_if_new(search, factory)


def _restart(turn: Turn, others: Array) -> Array | None:
    """A local step in another basin than the incumbent's."""
    basin = basins.other_basin(turn.model)
    if basin is None:
        return None
    turn.say_once("restart", logging.INFO, _STALLED)
    data = turn.model.data
    in_the_basin = replace(data, rows=data.rows._replace(allowed=basin.members))
    return local.best_near(turn, basin.centre, in_the_basin, others)


def _explore(turn: Turn, others: Array) -> Array | None:
    turn.say_once("restart", logging.INFO, _STALLED)
    return _far_from_all(turn, others)


def _far_from_all(turn: Turn, others: Array) -> Array | None:
    """Of a few random points, the farthest from every trial."""
    shares = turn.random_shares(8)
    domain = turn.encoder.domain
    gaps = squared_distances(domain.snap(domain.spread(shares))[:, None], turn.encoder.x)
    farthest = shares[[gaps.min(axis=1).argmax()]]
    search = replace(turn.search, tried=turn.search.tried.plus(others))
    point = design.fill(search, farthest, turn.encoder.x, turn.constraints)
    return point if turn.is_safe(point) else None


def _near_the_incumbent(turn: Turn, others: Array) -> Array | None:
    data = _data(turn)
    best = data.rows.ranked()[0]
    return (
        local.best_near(turn, data.rows.x[best], data, others) if data.rows.allowed[best] else None
    )


def _in_the_whole_space(turn: Turn) -> Array:
    return turn.global_batch


STEPS = (
    Step("design", _lacks_a_model, start.initial_design),
    Step("trust region", _has_a_trust_region, _in_trust_region),
    Step("scout", _is_scouting_due, start.initial_design),
    Step("spread", _is_spreading_due, _as_last_member(_far_from_all)),
    Step("retry", _is_retry_due, _as_last_member(_retry)),
    Step("flat branch", _may_leave_a_flat_branch, _beside_a_flat_branch),
    Step("probe", _is_probe_due, _as_last_member(probe)),
    Step("restart", _is_restart_due, _as_last_member(_restart)),
    Step("explore", _is_exploring_due, _as_last_member(_explore)),
    Step("local", _is_local_due, _as_last_member(_near_the_incumbent)),
    Step("global", _always, _in_the_whole_space),
)
