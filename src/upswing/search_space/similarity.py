"""Which choices are alike: positions for them, from their descriptors or their values."""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from upswing.distributions import CategoricalDistribution
from upswing.gp import Positions
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.search_space.codec import Codec

_SHARE_OF_DESCRIPTORS = 0.6
_SHARE_OF_ORDER = 0.85
_SHARE_OF_INDICES = 0.5
"""The numbers 0, 1, 2 and so on are as often seeds or places in a list as they are amounts."""
_MOST_COMPONENTS = 32
_DUPLICATE = 0.95
"""Columns with a stronger correlation say the same thing."""
_BLOCK = 512


def positions_by_code(codec: Codec) -> Positions | None:
    """Where each of a parameter's codes lies, if it is a choice that has `positions`."""
    if not codec.codes:
        return None
    choices, codes = codec.all_choices()
    found = positions(choices)
    if found is None:
        return None
    rows = np.zeros((max(codes) + 1, found.rows.shape[1]))
    rows[codes] = found.rows
    return found._replace(rows=rows)


@lru_cache(maxsize=256)
def positions(distribution: CategoricalDistribution) -> Positions | None:
    """A row for each choice, or None if nothing makes one pair more alike than another.

    The mean squared distance between two choices is 1, as it is between plain ones.
    """
    if distribution.size < 3:
        return None
    rows = None
    share = _SHARE_OF_DESCRIPTORS
    if distribution.descriptors is not None:
        with one_blas_thread:
            rows = _principal_components(distribution.descriptors)
    if rows is None:
        choices = [c.item() if isinstance(c, np.number) else c for c in distribution.choices]
        if not all(map(_is_number, choices)) or len(set(choices)) < 3:
            return None
        are_indices = set(choices) == set(range(len(choices)))
        rows = _places(choices)
        share = _SHARE_OF_INDICES if are_indices else _SHARE_OF_ORDER
    rows = rows - rows.mean(axis=0)
    return Positions(rows / math.sqrt(2 * np.square(rows).sum() / (len(rows) - 1)), share)


def _is_number(choice: Any) -> bool:
    is_real = isinstance(choice, Real | Decimal) and not isinstance(choice, bool | Enum)
    return is_real and bool(choice == choice)


def _places(numbers: Sequence[Any]) -> Array:
    """Half way between each number's rank and its place on a linear or a log scale. (n, 1)

    People space levels about evenly on the scale that they think in, so the one with more even gaps
    is taken. Ranks cover what neither fits, such as 0.9, 0.99 and 0.999, or -1 for no limit.
    """
    levels = sorted(set(numbers))
    places = np.linspace(0, 1, len(levels))
    with suppress(ArithmeticError), np.errstate(all="raise"):  # An infinity has only its rank.
        values = np.array(levels, float)
        # This is a log scale that passes through zero, about one step below the least other level.
        logs = np.arcsinh(2 * values / np.abs(values[values != 0]).min(initial=np.inf))
        scales = [(each - each[0]) / np.ptp(each) for each in (values, logs)]
        places += min(scales, key=lambda scale: np.square(np.diff(scale)).sum())
    place = dict(zip(levels, places.tolist(), strict=True))
    return np.array([[place[number]] for number in numbers])


def _principal_components(table: Array) -> Array | None:
    """The leading principal components (n, r) of the standardised columns, if any column varies.

    Near copies of a column share its weight. A gap counts as the column's mean, and its variance
    goes to a direction of that choice's own: otherwise two unknown choices would look alike.
    """
    table = table / np.fmax.reduce(np.abs(table), initial=np.finfo(float).tiny)
    # A column that differs only by rounding is constant.
    table = table[:, np.fmax.reduce(table) - np.fmin.reduce(table) > 1e-12]
    if not table.size:
        return None
    scores = np.nan_to_num((table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0))
    units = scores / np.linalg.norm(scores, axis=0)
    blocks = (units[:, k : k + _BLOCK] for k in range(0, units.shape[1], _BLOCK))
    weights = 1 / np.hstack([(np.abs(each.T @ units) > _DUPLICATE).sum(axis=1) for each in blocks])
    unknown = np.isnan(table) @ weights
    least_known = np.argsort(-unknown, kind="stable")[:_MOST_COMPONENTS]
    own = np.where(np.arange(len(table))[:, None] == least_known, np.sqrt(unknown[least_known]), 0)
    columns = np.hstack([scores * np.sqrt(weights), own - own.mean(axis=0)])
    directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.array((directions * lengths)[:, lengths > 1e-6 * lengths[0]][:, :_MOST_COMPONENTS])
