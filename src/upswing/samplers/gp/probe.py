"""Probes for further pieces of a Pareto front.

A model that is sure of a gap in the front never looks beyond it. But another piece is likely to
differ from the known ones in just those parameters that vary along them.
"""

import numpy as np

from upswing.numerics import Array
from upswing.samplers.gp.turn import Turn
from upswing.surrogate.training_data import squared_distances

_CANDIDATES = 64
_SPREADS = (0.01, 0.3)
"""A parameter counts by its standard deviation along the front, within these bounds."""


def probe(turn: Turn, others: Array) -> Array | None:
    """Of some points of the front with one parameter drawn anew, the farthest from every trial."""
    rows = turn.model.data.rows
    front = rows.x[rows.incumbents()]
    spreads = front.std(axis=0).clip(*_SPREADS)
    points = turn.search.pool
    if points is None:
        domain = turn.encoder.domain
        is_drawn = turn.rng.multinomial(1, spreads / spreads.sum(), _CANDIDATES) > 0
        drawn = domain.spread(turn.random_shares(_CANDIDATES))
        points = domain.snap(np.where(is_drawn, drawn, turn.rng.choice(front, _CANDIDATES)))
    points = turn.rng.permutation(points)[:_CANDIDATES]
    taken = np.vstack([turn.encoder.x, others])
    gaps = squared_distances(spreads * points[:, None], spreads * taken).min(axis=1)
    if turn.region is not None:
        gaps[~turn.region.holds(points)] = 0
    point = points[[gaps.argmax()]]
    return point if gaps.any() and turn.is_safe(point) else None
