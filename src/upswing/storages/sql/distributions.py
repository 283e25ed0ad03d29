"""Distributions as JSON arrays: a fixed tag, and then the attributes in a fixed order."""

import json
from functools import lru_cache
from typing import Any

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    NormalDistribution,
)
from upswing.storages.sql import values

_RANGE = ("low", "high", "log", "step")
_NUMERIC: dict[str, tuple[Any, tuple[str, ...]]] = {
    "FloatDistribution": (FloatDistribution, _RANGE),
    "IntDistribution": (IntDistribution, _RANGE),
    "NormalDistribution": (NormalDistribution, ("mu", "sigma", "log")),
}


def encoded(distribution: Any) -> list[Any]:
    if type(distribution) is CategoricalDistribution:
        return ["CategoricalDistribution", values.encoded(list(distribution.choices))]
    for tag, (kind, names) in _NUMERIC.items():
        if type(distribution) is kind:
            return [tag, *(getattr(distribution, name) for name in names)]
    raise TypeError(f"A database cannot hold the distribution {distribution!r}.")


def decoded(data: list[Any]) -> BaseDistribution:
    """Equal ones share an object. Choices are told apart by text, since 1 == 1.0 == True."""
    return _choices(json.dumps(data[1])) if type(data[1]) is list else _numbers(*data)


@lru_cache(maxsize=4096)
def _numbers(tag: str, *attributes: Any) -> BaseDistribution:
    distribution: BaseDistribution = _NUMERIC[tag][0](*attributes)
    return distribution


@lru_cache(maxsize=1024)
def _choices(text: str) -> BaseDistribution:
    return CategoricalDistribution(values.decoded(json.loads(text)))
