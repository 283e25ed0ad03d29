"""A flat branch: a choice under which no other parameter matters, and whose value leads so far.

Every trial there ties with the incumbent, so it always looks nearly worth another. Meanwhile a
better branch that is narrow is never searched, because most of it is worse.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upswing import acquisition as acq
from upswing.numerics import Array, Mask
from upswing.surrogate import TrainingData

_FEWEST_TIES = 4
_RULED_OUT = -1e3


@dataclass(frozen=True)
class FlatBranch(acq.Acquisition):
    """One choice of one coordinate. As a log weight, it rules out the points that have it."""

    axis: int
    code: float
    logarithmic = True

    @classmethod
    def of(cls, data: TrainingData, categorical: Mask) -> Self | None:
        """The incumbent's choice whose trials all have just its score, if there is one."""
        rows = data.rows
        best = rows.ranked()[0]
        ties = rows.scores[:, 0] == rows.scores[best, 0]
        for axis in np.flatnonzero(categorical).tolist() if ties.sum() >= _FEWEST_TIES else ():
            members = rows.x[:, axis] == rows.x[best, axis]
            if members.sum() >= _FEWEST_TIES and ties[members].all():
                return cls(axis, rows.x[best, axis])
        return None

    def others(self, data: TrainingData) -> TrainingData:
        """The data of the other branches."""
        rows = data.rows.only(data.rows.x[:, self.axis] != self.code)
        return replace(data, rows=rows, trimmed=True)

    def value(self, x: Array) -> Array:
        return np.where(x[:, self.axis] == self.code, _RULED_OUT, 0.0)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), np.zeros_like(x)
