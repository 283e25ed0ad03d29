"""Conditional parameters: when an objective asks for each, inferred from the trials.

A wrong guess costs little: the objective leaves the plan, and the next guess fits that trial too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upswing.acquisition.optim.conditions import Condition
from upswing.numerics import Array, Mask

_MOST_PARENTS = 2
_MOST_EDITS = 3
_RECENT = 10


class Activity(NamedTuple):
    """When one parameter is asked for."""

    needs: Sequence[Condition] | None
    """All that must hold, or None if it is no longer asked for."""
    outdated: Mask
    """The trials from before an edit that added or removed it."""


def infer_activity(
    x: Array, complete: Mask, child: int, categorical: Mask, sizes: Sequence[float]
) -> Activity:
    """From the trials (n, d), with NaN for what they lack. Parents come before their children."""
    present, seen = ~np.isnan(x[:, child]), x[complete]
    has, none = present[complete], np.zeros(len(x), bool)
    if not has.any():
        return Activity(None, none)
    # Of parents that explain as much, a choice is likelier than a number, and a near one than a
    # far one.
    parents = np.flatnonzero(~np.isnan(seen[has, :child]).any(axis=0)).tolist()
    parents.sort(key=lambda k: (0 if categorical[k] else sizes[k], -k))
    changes, needs = np.count_nonzero(np.diff(has)), _explanation(seen, has, parents, categorical)
    # Some narrow box holds the last few trials, whatever they are. An edit explains them better.
    if needs is not None and (changes > 1 or _is_simple(needs)):
        return Activity(needs, none)
    numbers = np.flatnonzero(complete)
    if changes <= _MOST_EDITS:
        before = np.arange(len(x)) <= numbers[has != has[-1]][-1]
        return Activity([] if has[-1] else None, before & (present != has[-1]))
    # It may have been added to one branch, or removed from it.
    first, last = np.flatnonzero(has)[[0, -1]]
    needs = _explanation(seen[first : last + 1], has[first : last + 1], parents, categorical)
    if needs is None:
        return Activity([] if has[-_RECENT:].all() else None, none)
    meets = np.all([np.ones(len(x), bool), *(need.holds(x[:, need.parent]) for need in needs)], 0)
    if meets[numbers[last + 1 :]].any():
        return Activity(None, present)
    return Activity(needs, meets & ~present & (np.arange(len(x)) < numbers[first]))


def _is_simple(needs: Sequence[Condition]) -> bool:
    """Whether it is at most one test of a choice, or one threshold."""
    return len(needs) < 2 and all(np.isinf([need.low, need.high]).any() for need in needs)


def _explanation(
    x: Array, has: Mask, parents: list[int], categorical: Mask
) -> Sequence[Condition] | None:
    """Conditions that all trials with the parameter meet, and that no trial without it does."""
    if has.all():
        return []
    options = [_tightest(k, x[has, k], x[~has, k], categorical[k]) for k in parents]
    passes = [option.holds(x[~has, option.parent]) for option in options]
    chosen: list[Condition] = []
    unexplained = np.ones(np.count_nonzero(~has), bool)
    for _ in range(min(len(options), _MOST_PARENTS)):
        best = int(np.argmin([np.count_nonzero(unexplained & rows) for rows in passes]))
        chosen.append(options[best])
        if not (unexplained := unexplained & passes[best]).any():
            return chosen
    return None


def _tightest(parent: int, inside: Array, outside: Array, categorical: bool) -> Condition:
    """For a number, the range reaches half way to the nearest value outside it, if there is one."""
    if categorical:
        return Condition(parent, codes=tuple(np.unique(inside).tolist()))
    low, high = inside.min(), inside.max()
    below = outside[outside < low].max(initial=-np.inf)
    above = outside[outside > high].min(initial=np.inf)
    return Condition(parent, (low + below) / 2, (high + above) / 2)
