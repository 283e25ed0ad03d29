"""Activation rules on points: those that a problem declares, and those inferred from the trials.

A wrong guess costs little: the objective leaves the plan, and the next guess fits that trial too.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from upswing.acquisition.optim.activation import Activation, When
from upswing.constraints.activation import ActivationRules
from upswing.numerics import Array, Mask
from upswing.search_space.codec import Codec

_MOST_PARENTS = 2
_MOST_EDITS = 3
_RECENT = 10


@dataclass(frozen=True)
class DeclaredActivation(Activation):
    """The inferred rules, and on top of them the problem's own."""

    declared: ActivationRules
    codecs: Mapping[str, Codec]
    """Of each parameter, in the order of the coordinates."""
    _known: dict[tuple[float, ...], Mask] = field(default_factory=dict)

    def active(self, points: Array) -> Mask:
        parents = points.reshape(-1, len(self.resting))[:, list(self._parents.values())]
        declared = np.array([self._active_at(tuple(row)) for row in parents.tolist()], bool)
        return super().active(points) & declared.reshape(points.shape)

    @cached_property
    def _parents(self) -> dict[str, int]:
        """The coordinate of each parameter that a rule names."""
        names = set().union(*self.declared.parents.values())
        return {name: k for k, name in enumerate(self.codecs) if name in names}

    def _active_at(self, coordinates: tuple[float, ...]) -> Mask:
        """Which coordinates (d,) the declared rules leave active, given those of the parents."""
        if coordinates not in self._known:
            values = {}
            for name, coordinate in zip(self._parents, coordinates, strict=True):
                with suppress(ValueError):  # It is at rest, or is a choice that has been retired.
                    values[name] = self.codecs[name].decode(coordinate).value
            inactive = self.declared.inactive(values)
            active = np.ones(len(self.resting), bool)
            active[: len(self.codecs)] = [name not in inactive for name in self.codecs]
            self._known[coordinates] = active
        return self._known[coordinates]


class Activity(NamedTuple):
    """When one parameter is asked for."""

    needs: Sequence[When] | None
    """All that must hold, or None if it is no longer asked for."""
    outdated: Mask
    """The trials from before an edit that added or removed it."""


def infer_activity(
    x: Array, complete: Mask, child: int, categorical: Mask, sizes: Sequence[float]
) -> Activity:
    """When the child is asked for, judged by the trials (n, d), which have NaN for what they lack.

    Its absence is explained by earlier parameters, by an edit of the objective, or by both.
    """
    present = ~np.isnan(x[:, child])
    seen = x[complete]
    has = present[complete]
    none = np.zeros(len(x), bool)
    if not has.any():
        return Activity(None, none)
    # Of parents that explain as much, a choice is likelier than a number, and a near one than a
    # far one.
    parents = np.flatnonzero(~np.isnan(seen[has, :child]).any(axis=0)).tolist()
    parents.sort(key=lambda k: (0 if categorical[k] else sizes[k], -k))
    changes = np.count_nonzero(np.diff(has))
    needs = _explanation(seen, has, parents, categorical)
    # If it came or went only once, an edit is likelier than a narrow rule that happens to fit.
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
    meets = np.ones(len(x), bool)
    for need in needs:
        meets &= need.holds(x[:, need.parent])
    if meets[numbers[last + 1 :]].any():
        return Activity(None, present)
    return Activity(needs, meets & ~present & (np.arange(len(x)) < numbers[first]))


def _is_simple(needs: Sequence[When]) -> bool:
    """Whether it is at most one test of a choice, or one threshold."""
    return len(needs) < 2 and all(np.isinf([need.low, need.high]).any() for need in needs)


def _explanation(
    x: Array, has: Mask, parents: list[int], categorical: Mask
) -> Sequence[When] | None:
    """Tests that every trial with the parameter passes and no other does, if there are any."""
    if has.all():
        return []
    options = [_tightest(k, x[has, k], x[~has, k], categorical[k]) for k in parents]
    passes = [option.holds(x[~has, option.parent]) for option in options]
    chosen: list[When] = []
    unexplained = np.ones(np.count_nonzero(~has), bool)
    for _ in range(min(len(options), _MOST_PARENTS)):
        best = int(np.argmin([np.count_nonzero(unexplained & rows) for rows in passes]))
        chosen.append(options[best])
        unexplained &= passes[best]
        if not unexplained.any():
            return chosen
    return None


def _tightest(parent: int, inside: Array, outside: Array, categorical: bool) -> When:
    """The narrowest test of a parent that the ``inside`` values pass.

    A number's range reaches half way to the nearest value outside it, if there is one.
    """
    if categorical:
        return When(parent, codes=tuple(np.unique(inside).tolist()))
    low = inside.min()
    high = inside.max()
    below = outside[outside < low].max(initial=-np.inf)
    above = outside[outside > high].min(initial=np.inf)
    return When(parent, (low + below) / 2, (high + above) / 2)
