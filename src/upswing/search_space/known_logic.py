"""Known constraints with alternatives, counts or choices, as the `Logic` of a domain."""

from collections.abc import Sequence

import numpy as np

from upswing.acquisition import Domain
from upswing.acquisition.optim.logic import ROUNDING, Logic, Node, Switches
from upswing.constraints import Constraint
from upswing.constraints.expression import OPERATORS, Amount, Expression, Switch
from upswing.constraints.formula import Comparison, Formula
from upswing.numerics import Array
from upswing.search_space.terms import Comparisons, Terms

_LEAST_SHARE = 1e-3
"""An amount that must be on gets at least this share of the most that it may have."""


def logic_of(
    constraints: Sequence[Constraint], plain: Comparisons, terms: Terms, domain: Domain
) -> Logic:
    """The `Logic` of these constraints. ``plain`` are the study's others, which have none.

    A sum over a batch is left to the region. Here, the amounts that it counts only stay on or off.
    """
    indices: dict[Comparison, int] = {}

    def node(formula: Formula) -> Node | int:
        if isinstance(formula, Comparison):
            return indices.setdefault(formula, len(indices))
        return Node(formula.is_any, [node(part) for part in formula.parts])

    formulas = [node(c.formula) for c in constraints if not c.sums]
    switches = [term for term in terms.places if isinstance(term, Switch)]
    extents = _extents(terms, domain)
    off = [indices.setdefault(_is_off(s, terms, extents), len(indices)) for s in switches]
    rows = Comparisons(list(indices), terms)
    reads, slides = np.zeros((2, len(indices), len(domain.axes)), bool)
    boxes = np.repeat(domain.bounds[:, None], len(indices), axis=1)
    smooth, needed = [], np.zeros((2, len(indices), len(switches)), bool)
    for k, comparison in enumerate(indices):
        amounts = [term.name for term in comparison.terms if isinstance(term, Amount)]
        reads[k, [terms.columns[name] for name in comparison.names]] = True
        slides[k, [terms.columns[name] for name in amounts]] = True
        slides[k] &= domain.ordered
        is_box = comparison.is_linear and _narrow(boxes[:, k], rows, k, terms, extents)
        smooth += [k] if slides[k].any() and not is_box else []
        for term in comparison.terms:
            if isinstance(term, Switch):
                slope = rows.slopes[terms.places[term], k]
                either = rows.equal[k] or slides[k].any() or not comparison.is_linear
                needed[:, k, switches.index(term)] = either or slope > 0, either or slope < 0
    summed = {term for c in constraints if c.sums for term in c.terms}
    kept = np.array([switch in summed for switch in switches], bool)
    return Logic(
        domain,
        formulas,
        lambda points: rows.excess(terms.at(points)),
        rows.equal,
        reads,
        slides,
        boxes,
        np.array(smooth, int),
        Switches(np.array(off, int), _floors(switches, plain, terms, domain), needed, kept),
    )


def _extents(terms: Terms, domain: Domain) -> Array:
    """Bounds on each term over the domain. (2, t)"""
    options, extents = terms.options(domain), np.empty((2, len(terms.places)))
    for term, k in terms.places.items():
        if isinstance(term, Switch):
            totals = extents[:, [terms.places[Amount(name)] for name in term.names]].sum(axis=1)
            extents[:, k] = totals > 0
        else:
            each = options[term.name]
            values = [
                term.at({term.name: v}) for v in (each if isinstance(each, list) else each[:2])
            ]
            extents[:, k] = np.nan_to_num([min(values), max(values)])
    return extents


def _is_off(switch: Switch, terms: Terms, extents: Array) -> Comparison:
    amounts = [Amount(name) for name in switch.names]
    total = Expression((*amounts, *[OPERATORS["+"]] * (len(amounts) - 1)))
    size = np.abs(extents[:, [terms.places[amount] for amount in amounts]]).max()
    return Comparison(total, "<=", Expression((0.0,)), float(size) or 1.0)


def _floors(switches: Sequence[Switch], plain: Comparisons, terms: Terms, domain: Domain) -> Array:
    """`Switches.floor`: the coordinate of the least amount that is worth switching on. (d,)"""
    floors, extents = np.full(len(domain.axes), -np.inf), _extents(terms, domain)
    boxes = np.repeat(domain.bounds[:, None], len(plain.comparisons), axis=1)
    for k, comparison in enumerate(plain.comparisons):
        if comparison.is_linear:
            _narrow(boxes[:, k], plain, k, terms, extents)
    tops = boxes[1].min(axis=0, initial=1.0)
    for name in {name for switch in switches for name in switch.names} & terms.ranges.keys():
        if (d := terms.ranges[name]).low <= 0 < d.high:
            k = terms.columns[name]
            # A window's top is no limit of the amount.
            top = float(d.from_unit(tops[k])) if 0 < tops[k] < domain.bounds[1, k] else d.high
            least = _LEAST_SHARE * min(top if top > 0 else d.high, d.step or np.inf)
            floors[k] = terms.bound(name, least, -1)
    return floors


def _narrow(box: Array, rows: Comparisons, k: int, terms: Terms, extents: Array) -> bool:
    """Narrow a box (2, d) to what linear comparison k implies. Whether all in it then meets it."""
    moving = {t: p for t in rows.comparisons[k].terms if np.ptp(extents[:, (p := terms.places[t])])}
    numbers = {
        t.name: p for t, p in moving.items() if isinstance(t, Amount) and t.name in terms.ranges
    }
    for sign in (1, -1) if rows.equal[k] else (1,):
        slopes, constant = sign * rows.slopes[:, k], sign * rows.constants[k]
        least = (slopes * extents).min(axis=0)
        if constant + least.sum() > ROUNDING:
            box[0], box[1] = np.inf, -np.inf
            return True
        for name, place in numbers.items():
            if not (slope := slopes[place]):
                continue
            # Rounding undoes the scaling, so that a limit of 0.1 is just that.
            limit = float(f"{-(constant + (least.sum() - least[place])) / slope:.14g}")
            side, (low, high) = 1 if slope > 0 else -1, extents[:, place]
            if (limit < high) if side > 0 else (limit > low):
                bound = terms.bound(name, min(max(limit, low), high), side)
                box[int(side > 0), terms.columns[name]] = bound
    columns = [terms.columns[name] for name in numbers]
    # The two bounds of an equality may have crossed by rounding.
    lows, highs = box[:, columns]
    box[0, columns] = np.where(np.abs(highs - lows) < 1e-14, highs, lows)
    is_pinned = (box[0, columns] == box[1, columns]).all()
    return len(moving) == len(numbers) and (len(numbers) == 1 or bool(is_pinned))
