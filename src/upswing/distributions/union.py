"""One list of choices from several, for a parameter whose list has changed or depends on others."""

from functools import lru_cache

import numpy as np

from upswing.distributions.categorical import CategoricalDistribution, ChoiceKey
from upswing.distributions.descriptors import MAX_NUMBERS, Table


@lru_cache(maxsize=64)
def union(*distributions: CategoricalDistribution) -> CategoricalDistribution:
    """All their choices, in order of appearance.

    The first decides what the descriptors are. A later one adds its rows if it has as many columns
    and agrees on the choices that both describe. Otherwise its further choices get gaps.
    """
    choices = {k: c for each in distributions for k, c in zip(each.keys, each.choices, strict=True)}
    first = distributions[0].descriptors
    if first is None:
        return CategoricalDistribution(choices.values())
    rows: dict[ChoiceKey, Table] = {}
    for each in distributions:
        if each.descriptors is not None and each.descriptors.shape[1] == first.shape[1]:
            own = dict(zip(each.keys, each.descriptors, strict=True))
            if all(np.array_equal(own[k], rows[k], equal_nan=True) for k in own.keys() & rows):
                rows |= own
    gaps = np.full(first.shape[1], np.nan)
    table = np.array([rows.get(key, gaps) for key in choices])
    # Lists that are each within the limit may pass it together, and the study must go on.
    return CategoricalDistribution(choices.values(), table[:, : MAX_NUMBERS // len(table)])
