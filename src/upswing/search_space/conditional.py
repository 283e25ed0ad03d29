"""Learning, from the trials so far, when an objective asks for each conditional parameter.

A wrong guess costs little: the objective leaves the plan, and the next guess fits that trial too.
"""

from collections.abc import Collection, Sequence

import numpy as np

from upswing.acquisition.optim.conditions import Condition
from upswing.numerics import Array, Mask

_MOST_PARENTS = 2
_RECENT = 10


def rules(
    x: Array, categorical: Mask, sizes: Sequence[float], asked: Collection[int]
) -> list[tuple[int, Sequence[Condition] | None]]:
    """What each coordinate needs, given complete trials (n, d) with NaN for what they lack.

    Coordinates are in order of first appearance. Those already asked for need nothing.
    """
    present = ~np.isnan(x)
    found: dict[bytes, Sequence[Condition] | None] = {}
    children = [k for k in range(x.shape[1]) if k not in asked and not present[:, k].all()]
    for child in children:
        has = present[:, child]
        if has.tobytes() not in found:
            # Of parents that explain as much, a choice is likelier than a number, and a near one
            # than a far one.
            parents = np.flatnonzero(present[has, :child].all(axis=0)).tolist()
            parents.sort(key=lambda k: (0 if categorical[k] else sizes[k], -k))
            found[has.tobytes()] = _explanation(x, has, parents, categorical)
    return [(child, found[present[:, child].tobytes()]) for child in children]


def _explanation(
    x: Array, has: Mask, parents: list[int], categorical: Mask
) -> Sequence[Condition] | None:
    """Conditions that all trials with the parameter meet, and that no trial without it does."""
    options = [_tightest(k, x[has, k], x[~has, k], categorical[k]) for k in parents]
    passes = [option.holds(x[~has, option.parent]) for option in options]
    chosen: list[Condition] = []
    unexplained = np.ones(np.count_nonzero(~has), bool)
    for _ in range(min(len(options), _MOST_PARENTS)):
        best = int(np.argmin([np.count_nonzero(unexplained & rows) for rows in passes]))
        chosen.append(options[best])
        if not (unexplained := unexplained & passes[best]).any():
            return chosen
    # Nothing explains it, so the objective has probably been edited. Go by the latest trials.
    return [] if has[-_RECENT:].all() else None


def _tightest(parent: int, inside: Array, outside: Array, categorical: bool) -> Condition:
    """For a number, the range reaches half way to the nearest value outside it, if there is one."""
    if categorical:
        return Condition(parent, codes=tuple(np.unique(inside).tolist()))
    low, high = inside.min(), inside.max()
    below = outside[outside < low].max(initial=-np.inf)
    above = outside[outside > high].min(initial=np.inf)
    return Condition(parent, (low + below) / 2, (high + above) / 2)
