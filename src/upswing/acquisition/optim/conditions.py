"""Which coordinates of a point are active, when some exist only for certain values of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from upswing.numerics import Array, Mask


class Condition(NamedTuple):
    """The parent is active and lies from ``low`` to ``high`` or, if given, among the ``codes``."""

    parent: int
    low: float = -np.inf
    high: float = np.inf
    codes: tuple[float, ...] = ()

    def holds(self, values: Array) -> Mask:
        if self.codes:
            return (values[:, None] == self.codes).max(axis=1)
        return (self.low <= values) & (values <= self.high)


@dataclass(frozen=True)
class Conditions:
    """A coordinate that is inactive rests at one value, so it adds no distance or novelty."""

    rules: Sequence[tuple[int, Sequence[Condition] | None]]
    """Coordinates, parents first, each with all that it needs; None if it is never active."""
    resting: Array
    """(d,)"""

    def active(self, points: Array) -> Mask:
        """For points (m, d), or flattened batches of them."""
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
