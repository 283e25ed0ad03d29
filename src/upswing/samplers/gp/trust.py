"""TuRBO-1: a box around the best point that grows after successes and shrinks after failures."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upswing.acquisition import Search
from upswing.numerics.boxes import Indices
from upswing.samplers.gp.local import proportions
from upswing.samplers.gp.results import Results

_FIRST_LENGTH = 0.8
_LONGEST = 1.6
_SHORTEST = 2.0**-7
_SUCCESSES = 3


@dataclass(frozen=True)
class TrustRegion:
    """The state of the box. It is kept as a memo."""

    since: int = 0
    """The number of the first trial after the last restart."""
    length: float = _FIRST_LENGTH
    successes: int = 0
    failures: int = 0
    """In trials, so that a failed batch counts for its size."""
    seen: int = 0
    leaders: tuple[int, ...] = ()

    def after(self, results: Results, dimensions: int, next_number: int) -> Self:
        """The state once the results that have come in since the last call are judged."""
        arrived, rows = len(results.x) - self.seen, results.leaders()
        state = replace(self, seen=len(results.x), leaders=tuple(results.numbers[rows].tolist()))
        if arrived <= 0 or not self.leaders:
            return state
        if self._has_improved(results, rows):
            if self.successes + 1 < _SUCCESSES:
                return replace(state, successes=self.successes + 1, failures=0)
            return replace(state, length=min(2 * self.length, _LONGEST), successes=0, failures=0)
        if self.failures + arrived < max(4, dimensions):
            return replace(state, successes=0, failures=self.failures + arrived)
        if self.length / 2 < _SHORTEST:
            return type(self)(since=next_number)
        return replace(state, length=self.length / 2, successes=0, failures=0)

    def narrowed(self, search: Search) -> Search:
        """The search inside the box, where choices stay free."""
        ordered = search.domain.ordered
        half = np.where(ordered, self.length / 2 * proportions(search.scales, ordered), np.inf)
        window = np.clip(search.centre, 0, 1) + np.array([-half, half])
        return replace(search, domain=search.domain.within(window))

    def _has_improved(self, results: Results, rows: Indices) -> bool:
        former = np.isin(results.numbers, self.leaders)
        if former[rows].all():
            return False
        if results.scores.shape[1] > 1 or not former.any() or results.violation()[former].any():
            return True
        scores = results.scores[:, 0]
        return bool(scores[rows[0]] - scores[former].max() > 1e-3 * np.ptp(scores))
