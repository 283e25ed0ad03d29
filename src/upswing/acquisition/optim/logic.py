"""Constraints with alternatives and counts, whose region is a union of smooth pieces.

There may be astronomically many pieces, so none is listed. A point says which piece it is on: the
nearest alternative of each ``or``, and the amounts that are on. Gradient steps stay on that piece,
and jumps lead to others.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upswing.acquisition.optim.domain import Domain
from upswing.numerics import Array, Indices, Mask

ROUNDING = 1e-12
"""An excess this small is rounding, as when 0.1 + 0.2 exceeds 0.3."""
_FAR = 1e6
_SWEEPS = 4
_MOST_JUMPS = 32
_MOST_SWAPS = 64
_MOST_CELLS = 200_000
"""Points times comparisons that are evaluated at once, which bounds the memory."""


def misses(excess: Array, equal: Mask) -> Array:
    """Above zero just where a comparison is broken. NaN counts as broken."""
    miss: Array = np.fmin(np.maximum(excess, np.where(equal, -excess, -_FAR)), _FAR)
    return miss - ROUNDING


class Node(NamedTuple):
    """Any or all of some parts. A part that is a number is the comparison with that index."""

    is_any: bool
    parts: Sequence["Node | int"]


class Piece(NamedTuple):
    """For each of m points, a part of a region without alternatives."""

    low: Array
    """(m, d)"""
    high: Array
    enforced: Mask
    """Which of the logic's `Logic.smooth` comparisons must hold there, beside the bounds."""

    def of(self, rows: Indices | Mask | slice) -> "Piece":
        return Piece(self.low[rows], self.high[rows], self.enforced[rows])

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.low), self.high)


class Switches(NamedTuple):
    """The s amounts that are counted. A piece keeps one as it is, if a change could do harm."""

    off: Indices
    """The comparison whose excess is at most zero just when the amount is off. (s,)"""
    floor: Array
    """The coordinate of the least amount that is worth switching on, or -inf. (d,)"""
    needed: Mask
    """Whether each comparison needs each to stay off, and to stay on. (2, k, s)"""
    kept: Mask
    """Those that stay as they are in any case. (s,)"""


class _Level(NamedTuple):
    """Nodes of one kind and height, which are evaluated at once."""

    is_any: bool
    nodes: Indices
    parts: Indices
    starts: Indices
    parents: Indices
    """The node of each part."""


class _Tree:
    """Formulas over k comparisons. Values are (comparisons and then nodes, points)."""

    def __init__(self, formulas: Sequence[Node | int], count: int) -> None:
        self._size = count
        self.leaves = np.zeros((len(formulas), count), bool)
        """The comparisons in each formula."""
        groups: dict[tuple[int, bool], dict[int, list[int]]] = defaultdict(dict)

        def add(part: Node | int, formula: int) -> tuple[int, int]:
            """Its height and its index."""
            if isinstance(part, int):
                self.leaves[formula, part] = True
                return 0, part
            heights, parts = zip(*(add(each, formula) for each in part.parts), strict=True)
            groups[max(heights) + 1, part.is_any][self._size] = list(parts)
            self._size += 1
            return max(heights) + 1, self._size - 1

        self.roots = np.array([add(formula, k)[1] for k, formula in enumerate(formulas)], int)
        self._levels = []
        for (_, is_any), group in sorted(groups.items()):
            nodes, sizes = np.array(list(group)), [len(parts) for parts in group.values()]
            parts, starts = np.concatenate(list(group.values())), np.cumsum([0, *sizes[:-1]])
            self._levels.append(_Level(is_any, nodes, parts, starts, np.repeat(nodes, sizes)))

    def values(self, miss: Array) -> Array:
        """A node's value is its total miss or, if it holds, minus its least slack."""
        values = np.empty((self._size, len(miss)))
        values[: miss.shape[1]] = miss.T
        for is_any, nodes, parts, starts, _ in self._levels:
            if is_any:
                values[nodes] = np.minimum.reduceat(values[parts], starts)
            else:
                slack = np.maximum.reduceat(values[parts], starts).clip(max=0)
                values[nodes] = np.add.reduceat(values[parts].clip(0), starts) + slack
        return values

    def cheapest(self, miss: Array) -> Mask:
        """Which comparisons (m, k) to meet so as to meet all formulas with the least miss."""
        values = self.values(miss)
        chosen = np.zeros(values.shape, bool)
        chosen[self.roots] = True
        for is_any, nodes, parts, starts, parents in reversed(self._levels):
            if is_any:
                places = np.arange(len(parts))[:, None]
                ties = np.where(values[parts] == values[parents], places, len(parts))
                k, points = np.nonzero(chosen[nodes])
                chosen[parts[np.minimum.reduceat(ties, starts)[k, points]], points] = True
            else:
                k, points = np.nonzero(chosen[parents])
                chosen[parts[k], points] = True
        return chosen[: miss.shape[1]].T


@dataclass(frozen=True)
class Logic:
    """Formulas over k comparisons, which one point (d,) must all meet.

    Methods that say so also take flattened batches, each of whose members must meet them.
    """

    domain: Domain
    formulas: Sequence[Node | int]
    excess: Callable[[Array], Array]
    """From points (m, d) to excesses (m, k), as for a `Region`."""
    equal: Mask
    reads: Mask
    """The coordinates that each comparison depends on. (k, d)"""
    slides: Mask
    """Those along which its excess changes gradually. (k, d)"""
    boxes: Array
    """Bounds that each implies, with low above high if it cannot be met. (2, k, d)"""
    smooth: Indices
    """The comparisons that gradient steps must mind, since their boxes do not say it all."""
    switches: Switches

    def violation(self, points: Array) -> Array:
        """Zero for each point or batch that meets the formulas."""
        members = self._members(points)
        count = -(-len(members) * len(self.equal) // _MOST_CELLS)
        blocks = np.array_split(members, count) if count > 1 else [members]
        total = np.concatenate([self._broken(block).sum(axis=0) for block in blocks])
        return total.reshape(len(points), points.shape[1] // members.shape[1]).sum(axis=1)

    def smooth_excess(self, points: Array, enforced: Mask) -> Array:
        """For points or batches. What is not enforced counts as met."""
        excess = self.excess(self._members(points))[:, self.smooth]
        met = np.resize(self.equal[self.smooth], enforced.shape[1]) - 1.0
        return np.where(enforced, excess.reshape(enforced.shape), met)

    def piece(self, points: Array, free: Mask) -> Piece:
        """The nearest piece that each point or batch can reach by sliding its free coordinates."""
        members, switches = self._members(points), self.switches
        miss = misses(excess := self.excess(members), self.equal)
        can_slide = _any_shared(self._members(free), self.slides.T) & self._possible
        enforced = self._tree.cheapest(np.where((miss > 0) & ~can_slide, _FAR, miss))
        is_on = excess[:, switches.off] > 0
        stays_off, stays_on = _any_shared(enforced, switches.needed) | switches.kept
        enforced[:, switches.off] |= stays_off & ~is_on
        low, high = np.repeat(self.domain.bounds[:, None], len(members), axis=1)
        columns, rows = np.nonzero(self._narrows.T)
        if len(rows):
            narrowed, starts = np.unique(columns, return_index=True)
            ends = np.where(enforced[:, rows], self.boxes[:, None, rows, columns], np.nan)
            low[:, narrowed] = np.fmax(low[:, narrowed], np.fmax.reduceat(ends[0], starts, 1))
            high[:, narrowed] = np.fmin(high[:, narrowed], np.fmin.reduceat(ends[1], starts, 1))
        raised = _any_shared(stays_on & is_on, self.slides[switches.off])
        low = np.where(raised, np.maximum(low, np.minimum(switches.floor, members)), low)
        low, high = (np.where(self._members(free), end, members) for end in (low, high))
        width = len(self.smooth) * points.shape[1] // members.shape[1]
        return Piece(
            low.reshape(points.shape),
            np.maximum(low, high).reshape(points.shape),
            enforced[:, self.smooth].reshape(len(points), width),
        )

    def mend(self, points: Array, free: Mask, rng: np.random.Generator | None = None) -> Array:
        """Points or batches after the jumps that bring them nearer to meeting the formulas.

        It is a min-conflicts search. Short jumps are tried first, so the least amounts are the ones
        switched off. With an ``rng``, jumps come in any order and land anywhere in their box.
        """
        members, free = self._members(points).copy(), self._members(free)
        dice, rows = rng or np.random.default_rng(0), np.arange(len(members))
        for _ in range(_SWEEPS):
            miss = misses(self.excess(members[rows]), self.equal)
            broken = self._tree.values(miss)[self._tree.roots].clip(0)
            if not (left := broken.any(axis=0)).any():
                break
            rows, broken = rows[left], broken[:, left]
            lengths = self._lengths(members[rows], free[rows])
            unmet = _any_shared(broken.T > 0, self._tree.leaves) & (miss[left] > 0)
            noise = dice.random(lengths.shape)
            keys = np.where(
                _any_shared(unmet, self._helps) & (lengths > 0),
                noise if rng else lengths + 1e-9 * noise,
                np.inf,
            )
            order = keys.argsort(axis=1)[:, : 3 * members.shape[1] + 32]
            counts, before = np.isfinite(keys).sum(axis=1), broken.sum(axis=0)
            violation = before.copy()
            for rank, jumps in enumerate(order.T):
                if not len(going := np.flatnonzero((violation > 0) & (rank < counts))):
                    break
                here = members[rows[going]]
                shares = rng.random(here.shape) if rng else None
                there = np.where(free[rows[going]], self._jump(here, jumps[going], shares), here)
                after = self._broken(there).sum(axis=0)
                better = after < violation[going]
                members[rows[going[better]]] = there[better]
                violation[going[better]] = after[better]
            rows = rows[(violation > 0) & (violation < before)]
        return members.reshape(points.shape)

    def scatter(self, points: Array, rng: np.random.Generator) -> Array:
        """Points or batches with some amounts at exact values, such as 0, which sampling misses."""
        members = self._members(points).copy()
        chance = rng.random(len(members)) ** 2
        for jump in rng.permutation(self.landings):
            rows = rng.random(len(members)) < chance
            members[rows] = members[rows].clip(*self._jumps[:, jump])
        return members.reshape(points.shape)

    def neighbours(self, points: Array, rng: np.random.Generator) -> tuple[Array, Mask]:
        """Points on other pieces (m, c, d), with what a repair must leave as it is (m, c, d).

        Each makes one jump, or hands one amount over to a coordinate that is at rest. Where there
        are many of either kind, they are a random few.
        """
        lengths = self._lengths(points, np.broadcast_to(self.domain.ordered, points.shape))
        # Each jump is offered twice: to the near end of its box, and to somewhere inside.
        rows, picks, shape = _some(np.tile(lengths > 0, 2), _MOST_JUMPS, rng)
        is_inside, jumps = np.divmod(picks, lengths.shape[1] or 1)
        shares = (is_inside * rng.random(len(rows)) ** 2)[:, None]
        jumped = self._jump(points[rows], jumps, shares).reshape(shape + points.shape[1:])

        amounts = np.flatnonzero(~np.isnan(self.rest))
        rests = points[:, amounts] == self.rest[amounts]
        pairs = (~rests[:, :, None] & rests[:, None]).reshape(len(points), -1)
        rows, picks, shape = _some(pairs, _MOST_SWAPS, rng)
        giver, taker = amounts[np.array(np.divmod(picks, len(amounts) or 1))]
        swapped, each = points[rows], np.arange(len(rows))
        swapped[each, taker], swapped[each, giver] = points[rows, giver], self.rest[giver]
        emptied = np.arange(points.shape[1]) == giver[:, None]
        shape += points.shape[1:]
        return (
            np.hstack([jumped, swapped.reshape(shape)]),
            np.hstack([jumped != points[:, None], emptied.reshape(shape)]),
        )

    @cached_property
    def landings(self) -> Indices:
        """The jumps that put numbers at just one value."""
        low, high = self._jumps
        return np.flatnonzero((~self._jumped | ((low == high) & self.domain.ordered)).all(axis=1))

    @cached_property
    def rest(self) -> Array:
        """For each coordinate, the lowest value that a landing gives it, or NaN. (d,)"""
        values = np.where(self._jumped, self._jumps[0], np.nan)[self.landings]
        return np.fmin.reduce(values, axis=0, initial=np.nan)

    @cached_property
    def _tree(self) -> _Tree:
        return _Tree(self.formulas, len(self.equal))

    @cached_property
    def _possible(self) -> Mask:
        return (self.boxes[0] <= self.boxes[1]).all(axis=1)

    @cached_property
    def _narrows(self) -> Mask:
        """Where a comparison's box is less than the domain. (k, d)"""
        return (self.boxes != self.domain.bounds[:, None]).any(axis=0) & self._possible[:, None]

    @cached_property
    def _jumps(self) -> Array:
        """Boxes to jump into: of each comparison, amount that is on, and choice. (2, j, d)"""
        bounds, floor = self.domain.bounds, self.switches.floor
        boxes = list(self.boxes.swapaxes(0, 1)[self._narrows.any(axis=1)])
        for k in np.flatnonzero(self.reads.any(axis=0) & (bounds[0] < bounds[1])).tolist():
            if self.domain.categorical[k]:
                ends = [(code, code) for code in self.domain.codes(k)]
            else:
                ends = [(floor[k], bounds[1, k])] if bounds[0, k] < floor[k] <= bounds[1, k] else []
            for each in ends:
                boxes.append(bounds.copy())
                boxes[-1][:, k] = each
        distinct = {box.tobytes(): box for box in boxes}
        return np.reshape(list(distinct.values()), (len(distinct), *bounds.shape)).swapaxes(0, 1)

    @cached_property
    def _jumped(self) -> Mask:
        """The coordinates that each jump may change. (j, d)"""
        return (self._jumps != self.domain.bounds[:, None]).any(axis=0)

    @cached_property
    def _helps(self) -> Mask:
        """The jumps that may help each comparison. (k, j)"""
        switches, (low, high) = self.switches, self._jumps
        places = {box.tobytes(): j for j, box in enumerate(self._jumps.swapaxes(0, 1))}
        own = [places.get(box.tobytes(), -1) for box in self.boxes.swapaxes(0, 1)]
        into_box = np.array(own)[:, None] == np.arange(len(low))
        raising = self._jumped & (low == switches.floor) & (high == self.domain.bounds[1])
        switching = into_box[switches.off], _any_shared(self.slides[switches.off], raising.T)
        choosing = _any_shared(self.reads & self.domain.categorical, self._jumped.T)
        return into_box | choosing | _any_shared(switches.needed, np.array(switching)).any(axis=0)

    def _members(self, batches: NDArray[Any]) -> NDArray[Any]:
        return batches.reshape(-1, len(self.domain.axes))

    def _broken(self, points: Array) -> Array:
        """By how much each formula is missed. (formulas, m)"""
        values = self._tree.values(misses(self.excess(points), self.equal))
        return np.maximum(values[self._tree.roots], 0.0)

    def _lengths(self, points: Array, free: Mask) -> Array:
        """How far each jump would take each point. A change of choice counts as 1. (m, j)"""
        jumps, columns = np.nonzero(self._jumped)
        here = points[:, columns]
        gaps = np.abs(here.clip(*self._jumps[:, jumps, columns]) - here).clip(max=1)
        starts = np.flatnonzero(np.diff(jumps, prepend=-1))
        return np.add.reduceat(gaps * free[:, columns], starts, axis=1) if len(jumps) else gaps

    def _jump(self, points: Array, jumps: Indices, shares: Array | None) -> Array:
        """Each point in its box: at the near end, or this share of the way to the far end."""
        low, high = self._jumps[:, jumps]
        reach = 0.0 if shares is None else shares * (high - low)
        return np.where(points < low, low + reach, np.where(points > high, high - reach, points))


def _some(
    wanted: Mask, most: int, rng: np.random.Generator
) -> tuple[Indices, Indices, tuple[int, ...]]:
    """Equally many random cells of each row, the wanted ones first: rows, columns and shape."""
    width = min(most, wanted.sum(axis=1).max(initial=0))
    columns = np.argsort(-rng.random(wanted.shape) * wanted, axis=1)[:, :width]
    return np.repeat(np.arange(len(wanted)), width), columns.ravel(), columns.shape


def _any_shared(left: Mask, right: Mask) -> Mask:
    """The product of two boolean matrices. NumPy is far quicker at it in floats."""
    return left.astype(np.float32) @ right.astype(np.float32) > 0
