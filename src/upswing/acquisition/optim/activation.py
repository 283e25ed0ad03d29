"""Activation rules: some coordinates of a point exist only for certain values of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upswing.numerics import Array, Mask


class When(NamedTuple):
    """A test that a parent lies from ``low`` to ``high`` or, if given, among the ``codes``."""

    parent: int
    low: float = -np.inf
    high: float = np.inf
    codes: tuple[float, ...] = ()

    def holds(self, values: Array) -> Mask:
        if self.codes:
            return (values[:, None] == self.codes).max(axis=1)
        return (self.low <= values) & (values <= self.high)


@dataclass(frozen=True)
class Activation:
    """The activation rules of a domain.

    A coordinate that is inactive rests at one value, so it adds no distance or novelty.
    """

    rules: Sequence[tuple[int, Sequence[When] | None]]
    """Coordinates, parents first, each with the tests that it needs, or None if never active."""
    resting: Array
    """The value of each coordinate while it is inactive. (d,)"""

    def active(self, points: Array) -> Mask:
        """Which coordinates are active, in points (m, d) or flattened batches of them."""
        rows = points.reshape(-1, len(self.resting))
        active = np.ones(rows.shape, bool)
        for child, needs in self.rules:
            active[:, child] = needs is not None
            for need in needs or ():
                active[:, child] &= active[:, need.parent] & need.holds(rows[:, need.parent])
        return active.reshape(points.shape)

    def canonical(self, points: Array, active: Mask | None = None) -> Array:
        """The points with whatever is inactive at rest."""
        active = self.active(points) if active is None else active
        return np.where(active, points, np.resize(self.resting, points.shape[1]))
