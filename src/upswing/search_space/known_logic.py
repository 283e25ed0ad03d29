"""Known constraints with alternatives, counts or choices, whose region is a union of pieces.

There may be astronomically many pieces, so none is listed. A point says which piece it is on: the
nearest alternative of each ``or``, and the amounts that are on. Gradient steps stay on that piece.
A jump leads to another, by moving the point into a box, such as the one where ``a >= 0.1``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from upswing.acquisition import Domain, Region
from upswing.acquisition.optim.region import ROUNDING, Piece, min_conflicts
from upswing.constraints import Constraint
from upswing.constraints.rows import Rows
from upswing.numerics import Array, Indices, Mask
from upswing.search_space.known_inputs import Inputs

_LEAST_SHARE = 1e-3
"""An amount that must be on gets at least this share of the most that it may have."""
_MOST_JUMPS = 32
_MOST_SWAPS = 64
_STUCK = 1e6
"""The cost of a broken comparison that no gradient step can mend."""


class Logic:
    """The pieces of one member's domain. Methods take its points (m, d).

    Args:
        constraints: Those without sums.
        rows: Their k comparisons.
        is_summed: The inputs that a sum reads. Such a switch stays as it is within a piece.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        rows: Rows,
        is_summed: Mask,
        inputs: Inputs,
        domain: Domain,
    ) -> None:
        self.rows = rows
        self.domain = domain
        self._inputs = inputs
        self._has_logic = np.array([c.has_logic for c in constraints], bool)
        is_plain = ~np.repeat(self._has_logic, [len(c.rows.equal) for c in constraints])
        boxes, is_possible = _boxes(rows, inputs, domain)
        self._narrows = ~is_plain & (boxes != domain.bounds[:, None]).any(axis=(0, 2))
        self._boxes = boxes[:, self._narrows]

        switches = inputs.is_switch
        sliding = inputs.coordinates & domain.ordered
        slides = (sliding.any(axis=1) & ~switches) @ rows.reads
        self._can_slide = slides & is_possible
        self._smooth = is_plain | slides & (rows.is_curved | (rows.reads.sum(axis=0) > 1))
        """The comparisons that gradient steps must mind, since no box says it all."""

        # A comparison that a switch could break by changing needs it to stay off, or on.
        either = rows.reads & (rows.equal | rows.is_curved | slides)
        self._needs_off = (either | (rows.slopes > 0))[switches].T.astype(float)
        self._needs_on = (either | (rows.slopes < 0))[switches].T.astype(float)
        self._summed = is_summed[switches]
        self._counted = sliding[switches]
        """The coordinates that each switch adds up. (s, d)"""
        tops = boxes[1, is_plain].min(axis=0, initial=1.0)
        self._zero, self._floor = _off_and_on(inputs, domain, tops)

        lowest, highest = domain.bounds
        each_amount = np.eye(len(lowest), dtype=bool)[self._counted.any(axis=0)]
        jumps = [*self._boxes.swapaxes(0, 1)]
        jumps += [np.where(own, [lowest, self._zero], domain.bounds) for own in self._counted]
        jumps += [np.where(own, [self._floor, highest], domain.bounds) for own in each_amount]
        distinct = {box.tobytes(): box for box in jumps if (box != domain.bounds).any()}
        self._jumps = np.reshape(list(distinct.values()), (-1, *domain.bounds.shape))
        """The boxes (j, 2, d) of the comparisons, of a switch off, and of an amount on."""
        moves = (self._jumps != domain.bounds).any(axis=1)
        is_landing = (~moves | (self._jumps[:, 0] >= self._jumps[:, 1])).all(axis=1)
        self.landings = self._jumps[is_landing]
        """The jumps that put numbers at just one value."""
        values = np.where(moves, self._jumps[:, 1], np.nan)[is_landing]
        self.rest = np.fmin.reduce(values, axis=0, initial=np.nan)
        """For each coordinate, the lowest value that a landing gives it, or NaN. (d,)"""

    def piece(self, points: Array) -> Piece:
        """The nearest piece that each point can reach by gradient steps."""
        values = self._inputs.at(points)
        misses = self.rows.misses(self.rows.excess(values)) - ROUNDING
        # Of alternatives that hold, the one with most slack is cheapest.
        met = 1e-6 * np.exp(np.minimum(misses, 0.0))
        broken = np.where(self._can_slide, 1 + misses, _STUCK)
        needed = self.rows.cheapest(np.where(misses > 0, broken, met))
        lowest, highest = self.domain.bounds
        applies = needed[:, self._narrows, None]
        low = np.where(applies, self._boxes[0], lowest).max(axis=1, initial=-np.inf)
        high = np.where(applies, self._boxes[1], highest).min(axis=1, initial=np.inf)

        is_on = values[:, self._inputs.is_switch] > 0
        stays_off = (~is_on & (self._summed | (needed @ self._needs_off > 0))) @ self._counted
        stays_on = (is_on & (self._summed | (needed @ self._needs_on > 0))) @ self._counted
        floor = np.where(points > self._zero, self._floor, np.minimum(self._floor, points))
        low = np.maximum(low, np.where(stays_on, floor, lowest))
        high = np.minimum(high, np.where(stays_off, np.maximum(self._zero, points), highest))
        return Piece(low, np.maximum(low, high), needed & self._smooth)

    def mend(self, points: Array, free: Mask, rng: np.random.Generator | None) -> Array:
        """The points after the jumps and changes of choice that help them to meet the logic."""

        def moves(points: Array) -> Array:
            shares = rng.random((len(points), 1, points.shape[1])) if rng else 0.0
            return np.hstack([self.jumps(points, shares), self.domain.neighbours(points, [])])

        def violation(points: Array) -> Array:
            misses = self.rows.misses(self.rows.excess(self._inputs.at(points))) - ROUNDING
            return self.rows.violations(misses) @ self._has_logic

        return min_conflicts(points, free, moves, violation, rng)

    def jumps(self, points: Array, shares: Array | float = 0.0) -> Array:
        """Each point in each box (m, j, d): at the near end, or this share of the way across."""
        low, high = self._jumps.swapaxes(0, 1)
        reach = shares * (high - low)
        points = points[:, None]
        return np.where(points < low, low + reach, np.where(points > high, high - reach, points))


@dataclass(frozen=True, kw_only=True)
class UnionOfPieces(Region):
    """The points or flattened batches whose members each meet the logic, and that meet the sums.

    Its excesses are those of each member's comparisons in turn, and then those of the sums.
    """

    logic: Logic

    def violation(self, points: Array) -> Array:
        rows = self.logic.rows
        size = points.shape[1] // len(self.logic.rest)
        own, sums = np.split(self._misses(self.excess(points)), [size * len(rows.equal)], axis=1)
        members = rows.violations(own.reshape(len(points) * size, len(rows.equal))).sum(axis=1)
        return members.reshape(-1, size).sum(axis=1) + sums.sum(axis=1)

    def scatter(self, points: Array, rng: np.random.Generator) -> Array:
        members = self._members(points).copy()
        chance = rng.random(len(members)) ** 2
        for low, high in rng.permutation(self.logic.landings):
            rows = rng.random(len(members)) < chance
            members[rows] = members[rows].clip(low, high)
        return members.reshape(points.shape)

    def _piece(self, points: Array) -> Piece:
        size = points.shape[1] // len(self.logic.rest)
        low, high, own = self.logic.piece(self._members(points))
        enforced = np.ones((len(points), len(self.equal)), bool)
        enforced[:, : size * own.shape[1]] = own.reshape(len(points), size * own.shape[1])
        return Piece(low.reshape(points.shape), high.reshape(points.shape), enforced)

    def _to_a_piece(self, points: Array, free: Mask, rng: np.random.Generator | None) -> Array:
        members = self._members(points)
        mended = self.logic.mend(members, free.reshape(members.shape), rng)
        return self.domain.snap(mended.reshape(points.shape))

    def _moves(self, points: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """Steps within each point's piece, and a random few jumps and swaps. Not for batches."""
        here = points[:, None]
        steps = self.domain.neighbours(points)
        low, high, _ = self.logic.piece(points)
        leaves = self.domain.ordered & ((steps < low[:, None]) | (steps > high[:, None]))
        steps = np.where(leaves, here, steps)

        # Each jump is offered twice: to the near end of its box, and to somewhere inside.
        jumps = self.logic.jumps(points)
        inside = self.logic.jumps(points, rng.random((*jumps.shape[:2], 1)) ** 2)
        jumps = np.hstack([jumps, inside])
        jumps = jumps[_some((jumps != here).any(axis=2), _MOST_JUMPS, rng)]
        options = np.hstack([steps, jumps])

        # A swap hands an amount over to a parameter that is at rest.
        rest = self.logic.rest
        pairs = (~np.isnan(rest) & (points != rest))[:, :, None] & (here == rest)
        rows, picks = _some(pairs.reshape(len(points), -1), _MOST_SWAPS, rng)
        giver, taker = np.divmod(picks, len(rest))
        gives = pairs[rows, giver, taker, None] & (giver[..., None] == range(len(rest)))
        takes = pairs[rows, giver, taker, None] & (taker[..., None] == range(len(rest)))
        swaps = np.where(gives, rest, np.where(takes, points[rows, giver, None], here))
        return np.hstack([options, swaps]), np.hstack([options != here, gives])

    def _members(self, batches: Array) -> Array:
        return batches.reshape(-1, len(self.logic.rest))


def _boxes(rows: Rows, inputs: Inputs, domain: Domain) -> tuple[Array, Mask]:
    """The bounds (2, k, d) that each linear comparison implies, and whether it can be met."""
    boxes = np.repeat(domain.bounds[:, None], len(rows.equal), axis=1)
    is_possible = np.ones(len(rows.equal), bool)
    extremes = inputs.extremes(domain)
    numbers = list(inputs.ranges)
    for sign, applies in ((1, ~rows.is_curved), (-1, ~rows.is_curved & rows.equal)):
        slopes = sign * rows.slopes
        least = (slopes * extremes[:, :, None]).min(axis=0)
        is_possible &= ~applies | (sign * rows.constants + least.sum(axis=0) <= ROUNDING)
        # A number has most room when every other term adds as little as it can.
        room = -(sign * rows.constants + (least.sum(axis=0) - least))
        for place, k in np.argwhere((slopes[: len(numbers)] != 0) & applies & is_possible):
            # Rounding undoes the scaling, so that a limit of 0.1 is just that.
            limit = float(f"{room[place, k] / slopes[place, k]:.14g}")
            name = numbers[place]
            low, high = extremes[:, place]
            if slopes[place, k] > 0 and limit < high:
                boxes[1, k, inputs.columns[name]] = inputs.bound(name, max(limit, low), 1)
            if slopes[place, k] < 0 and limit > low:
                boxes[0, k, inputs.columns[name]] = inputs.bound(name, min(limit, high), -1)
    return boxes.clip(*domain.bounds), is_possible


def _off_and_on(inputs: Inputs, domain: Domain, tops: Array) -> Array:
    """The coordinates (2, d) of each amount's zero, and of the least that is worth switching on.

    ``tops`` (d,) are the most that the constraints without logic allow. Where a domain has no
    such coordinate, it is given as the end of the domain that rules nothing out.
    """
    ends = domain.bounds[::-1].copy()
    for name, d in inputs.ranges.items():
        k = inputs.columns[name]
        if d.low <= 0 < d.high:
            # A window's top is no limit of the amount.
            top = float(d.from_unit(tops[k])) if 0 < tops[k] < domain.bounds[1, k] else d.high
            least = _LEAST_SHARE * min(top if top > 0 else d.high, d.step or np.inf)
            ends[:, k] = inputs.bound(name, 0.0, 1), inputs.bound(name, least, -1)
    return np.where(ends == ends.clip(*domain.bounds), ends, domain.bounds[::-1])


def _some(wanted: Mask, most: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The index of equally many random cells in each row, of which the wanted ones come first."""
    width = min(most, wanted.sum(axis=1).max(initial=0))
    columns = np.argsort(np.where(wanted, rng.random(wanted.shape), 1.0), axis=1)[:, :width]
    return np.arange(len(wanted))[:, None], columns
