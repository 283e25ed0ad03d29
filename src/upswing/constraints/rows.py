"""The evaluator of known constraints, for one setting or for many batches at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upswing.constraints.expression import Expression, Input
from upswing.constraints.formula import SLACK, Formula, Junction, parts_of
from upswing.distributions.numeric import Array

_FAR = 1e6


class _Level(NamedTuple):
    """The junctions at one depth. They are all of one kind, and each one's parts are adjacent."""

    is_any: bool
    starts: NDArray[np.intp]
    """Where each junction's parts begin in the level below."""
    parents: NDArray[np.intp]
    """The junction of each of those parts."""


class Rows:
    """Some formulas, with each of their k comparisons as a row of slopes in n inputs.

    Args:
        inputs: The order of the inputs in arrays of values, if the caller has one.
    """

    def __init__(self, formulas: Sequence[Formula], inputs: Sequence[Input] = ()) -> None:
        comparisons = [each for formula in formulas for each in formula.comparisons()]
        excesses = [each.excess for each in comparisons]
        self.inputs = inputs or list(dict.fromkeys(i for each in excesses for i in each.inputs))
        self._places = {term: place for place, term in enumerate(self.inputs)}
        self.equal = np.array([each.sign == "==" for each in comparisons], bool)
        self.is_curved = np.array([bool(each.calls) for each in excesses], bool)
        self.constants = np.array([each.constant for each in excesses])
        self.slopes = np.zeros((len(self.inputs), len(excesses)))
        """Of each input in each comparison, apart from what calls add. (n, k)"""
        self.reads = np.zeros(self.slopes.shape, bool)
        """Which inputs each comparison depends on. (n, k)"""
        for k, excess in enumerate(excesses):
            for term in excess.inputs:
                self.slopes[self._places[term], k] = excess.slopes.get(term, 0.0)
                self.reads[self._places[term], k] = True
        self._curves = {
            k: Expression(0.0, {call: each.slopes[call] for call in each.calls})
            for k, each in enumerate(excesses)
            if each.calls
        }
        self._levels = _levels(formulas)

    def values(self, settings: Sequence[Mapping[str, Any]]) -> Array:
        """The inputs (m, n) of some settings."""
        values = [[term.at(each) for term in self.inputs] for each in settings]
        return np.array(values).reshape(len(settings), len(self.inputs))

    def allow(self, settings: Sequence[Mapping[str, Any]]) -> bool:
        """Whether these settings, as one batch, meet all the formulas."""
        misses = self.misses(self.excess(self.values(settings), len(settings)))
        return not np.count_nonzero(self.violations(misses - SLACK))

    def excess(self, values: Array, size: int = 1) -> Array:
        """From the inputs (m, n) to (m, k). Each run of ``size`` settings is a batch."""
        excess: Array = values @ self.slopes + self.constants
        for k, curve in self._curves.items():
            batches = values.reshape(-1, size, len(self.inputs))
            excess[:, k] += curve.at(batches, self._places).ravel()
        return excess

    def misses(self, excess: Array) -> Array:
        """From excesses (m, k) to what is above zero where a comparison is broken, also by NaN."""
        return np.fmin(np.where(self.equal, np.abs(excess), excess), _FAR)

    def violations(self, misses: Array) -> Array:
        """By how much each formula is missed (m, formulas), from the comparisons' misses (m, k)."""
        return self._totals(np.maximum(misses, 0.0))[0]

    def cheapest(self, costs: Array) -> NDArray[np.bool_]:
        """Which comparisons (m, k) meet all the formulas at the least total of these costs."""
        totals = self._totals(costs)
        chosen = np.ones(totals[0].shape, bool)
        for level, above, below in zip(self._levels, totals, totals[1:], strict=False):
            chosen = chosen[:, level.parents]
            if level.is_any:
                places = np.arange(len(level.parents))
                ties = np.where(below == above[:, level.parents], places, len(places))
                first = np.minimum.reduceat(ties, level.starts, axis=1)
                chosen &= places == first[:, level.parents]
        return chosen

    def _totals(self, costs: Array) -> list[Array]:
        """The costs at each depth, top first. An ``or`` takes the least, an ``and`` the sum."""
        totals = [costs]
        for level in reversed(self._levels):
            combine = np.minimum if level.is_any else np.add
            totals.insert(0, combine.reduceat(totals[0], level.starts, axis=1))
        return totals


def _levels(nodes: Sequence[Formula]) -> list[_Level]:
    """From the top down. A node of the wrong kind for its level is a junction of one part."""
    levels = []
    is_any = True
    while any(isinstance(node, Junction) for node in nodes):
        groups = [parts_of(node, is_any=is_any) for node in nodes]
        sizes = [len(group) for group in groups]
        parents = np.repeat(np.arange(len(groups)), sizes)
        levels.append(_Level(is_any, np.cumsum([0, *sizes[:-1]]), parents))
        nodes = [part for group in groups for part in group]
        is_any = not is_any
    return levels
