"""Distributions as JSON arrays: a fixed tag, and then the attributes in a fixed order.

A log repeats a distribution for every trial. Choices with descriptors may take megabytes, so they
are written in full once, and after that as a digest.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
)
from upswing.distributions.serial import CLASSES
from upswing.storages.sql import values

_DESCRIBED = "DescribedChoices"

Definitions = dict[str, BaseDistribution]
"""The distributions that a log holds in full, by digest."""
_definitions: ContextVar[Definitions] = ContextVar("definitions")


class UndefinedError(LookupError):
    """A digest stands for a distribution in a part of the log that has not been read."""


@contextmanager
def defining(definitions: Definitions) -> Iterator[None]:
    """A block in which these are written and read as digests, and others are added as they pass."""
    token = _definitions.set(definitions)
    try:
        yield
    finally:
        _definitions.reset(token)


def encoded(distribution: Any) -> list[Any]:
    if type(distribution) is CategoricalDistribution:
        if distribution.descriptors is not None:
            digest, *content = _definition(distribution)
            definitions = _definitions.get({})
            if digest in definitions:
                return [_DESCRIBED, digest]
            definitions[digest] = distribution
            return [_DESCRIBED, digest, *content]
        return ["CategoricalDistribution", values.encoded(list(distribution.choices))]
    if type(distribution) in CLASSES.values():
        attributes = (getattr(distribution, name) for name in distribution.__match_args__)
        return [type(distribution).__name__, *attributes]
    raise TypeError(f"A database cannot hold the distribution {distribution!r}.")


def decoded(data: list[Any]) -> BaseDistribution:
    """Equal ones share an object. Choices are told apart by text, since 1 == 1.0 == True."""
    if data[0] == _DESCRIBED:
        return _described(*data[1:])
    if type(data[1]) is not list:
        return _numbers(*data)
    # A notebook may define an Enum's class anew, so its members are looked up each time.
    text = json.dumps(data[1])
    return _choices.__wrapped__(text) if '{"enum"' in text else _choices(text)


@lru_cache(maxsize=64)
def _definition(distribution: CategoricalDistribution) -> tuple[str, Any, str]:
    """The digest, the choices and the packed descriptors."""
    choices = values.encoded(list(distribution.choices))
    table = np.asarray(distribution.descriptors, "<f8").tobytes()
    digest = hashlib.sha256(json.dumps(choices).encode() + table).hexdigest()[:32]
    return digest, choices, base64.b64encode(zlib.compress(table, 1)).decode()


def _described(digest: str, choices: Any = None, packed: str | None = None) -> BaseDistribution:
    definitions = _definitions.get({})
    if digest not in definitions:
        if packed is None:
            raise UndefinedError(digest)
        table = np.frombuffer(zlib.decompress(base64.b64decode(packed)), "<f8")
        rows = table.reshape(len(choices), -1)
        definitions[digest] = CategoricalDistribution(values.decoded(choices), rows)
    return definitions[digest]


@lru_cache(maxsize=4096)
def _numbers(tag: str, *attributes: Any) -> BaseDistribution:
    distribution: BaseDistribution = CLASSES[tag](*attributes)
    return distribution


@lru_cache(maxsize=1024)
def _choices(text: str) -> BaseDistribution:
    return CategoricalDistribution(values.decoded(json.loads(text)))
