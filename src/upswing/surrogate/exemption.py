"""Where an optional metric's limits do not apply, because trials there do not report it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.acquisition.optim.activation import When
from upswing.history import TrialState
from upswing.numerics import Array, Mask
from upswing.search_space.conditional import infer_activity
from upswing.search_space.encoder import Encoder
from upswing.surrogate.training_data import TrainingData

_FAR_INSIDE = 1e3
_RECENT = 10


@dataclass(frozen=True)
class Exemption:
    """The settings that do not report a metric. As a GP's trend, it lifts them over any limit."""

    needs: Sequence[When] | None
    """All that holds wherever the metric is reported, or None if it no longer is."""

    @classmethod
    def of(cls, data: TrainingData, name: str, encoder: Encoder) -> Self:
        """It is inferred from the trials, as it is for a parameter that only some of them have."""
        if not data.metric(name).optional:
            return cls([])
        # A pruned trial has not come as far as to report anything.
        is_complete = encoder.in_state(TrialState.COMPLETE)
        rows = data.rows.only(is_complete[encoder.numbers.searchsorted(data.rows.numbers)])
        values = data.values(name, rows)
        if not np.isnan(values).any():
            return cls([])
        d = rows.x.shape[1]
        sizes = [each.size for each in encoder.space.values()] + [np.inf]
        x = np.column_stack([rows.x, values])
        needs = infer_activity(x, np.ones(len(x), bool), d, encoder.domain.categorical, sizes).needs
        if needs is None and not np.isnan(values[-_RECENT:]).all():
            return cls([])  # No rule explains it, so it may apply anywhere.
        return cls(needs)

    def holds(self, x: Array) -> Mask:
        """Which points (m, d) are exempt."""
        is_exempt = np.full(len(x), self.needs is None)
        for need in self.needs or ():
            is_exempt |= ~need.holds(x[:, need.parent])
        return is_exempt

    def value(self, x: Array) -> Array:
        return np.where(self.holds(x), _FAR_INSIDE, 0.0)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        return self.value(x), np.zeros_like(x)
