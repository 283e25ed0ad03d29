"""Translation of one study's points into the coordinates of another that shares some parameters."""

import math
from collections.abc import Callable
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from upswing.distributions import CategoricalDistribution, NumericDistribution
from upswing.history import History
from upswing.numerics import Array
from upswing.search_space.codec import Codec
from upswing.search_space.encoder import Encoder

Map = Callable[[Array], Array]

_UNKNOWN = -1.0
"""The code of a choice that the other study has not had."""
_STEP = 1e-6


class Translation:
    """From our points to theirs. What only they have stays as it is in their ``default`` point."""

    def __init__(self, history: History, ours: Encoder, theirs: Encoder, default: Array) -> None:
        self._default = default
        linear = []
        self._others: list[tuple[int, int, Map]] = []
        places = {name: k for k, name in enumerate(theirs.space)}
        for k, (name, own) in enumerate(ours.space.items()):
            other = theirs.space.get(name)
            if other is None:
                continue
            if isinstance(own, CategoricalDistribution):
                self._others.append((k, places[name], _by_choice(history, name, own, theirs)))
            elif not isinstance(own, NumericDistribution):
                continue
            elif not isinstance(other, NumericDistribution):
                if function := _by_nearest_choice(name, own, theirs):
                    self._others.append((k, places[name], function))
            elif own.log != other.log:
                self._others.append((k, places[name], _by_value(own, other)))
            else:
                start, length = own.edges
                their_start, their_length = other.edges
                shift = (start - their_start) / their_length
                linear.append((k, places[name], length / their_length, shift))
        self.is_empty = not (linear or self._others)
        table = np.reshape(linear, (-1, 4)).T
        self._from, self._to = table[:2].astype(int)
        self._slopes, self._shifts = table[2:]
        self._categorical = ours.domain.categorical

    def __call__(self, x: Array) -> Array:
        """(m, our d) to (m, their d). Further columns of ours play no part."""
        points = np.repeat(self._default[None], len(x), axis=0)
        points[:, self._to] = x[:, self._from] * self._slopes + self._shifts
        for k, place, function in self._others:
            points[:, place] = function(x[:, k])
        return points

    def pullback(self, x: Array, by_theirs: Array) -> Array:
        """A gradient in their coordinates (m, their d), as one in ours at x."""
        gradient = np.zeros_like(x)
        gradient[:, self._from] = by_theirs[:, self._to] * self._slopes
        for k, place, function in self._others:
            if not self._categorical[k]:
                rise = function(x[:, k] + _STEP) - function(x[:, k] - _STEP)
                gradient[:, k] = by_theirs[:, place] * rise / (2 * _STEP)
        return gradient


def _by_value(own: NumericDistribution, other: NumericDistribution) -> Map:
    """Between a linear and a log scale."""
    return lambda shares: _shares(other, own.from_unit(shares))


def _shares(other: NumericDistribution, numbers: Array) -> Array:
    """Where any numbers lie in a range, even those that it could not hand out."""
    return other.to_unit(np.maximum(numbers, other.low / 10 if other.log else -np.inf))


def _is_number(choice: Any) -> bool:
    return isinstance(choice, Real) and not isinstance(choice, bool) and math.isfinite(choice)


def _by_choice(history: History, name: str, own: CategoricalDistribution, theirs: Encoder) -> Map:
    """From our list of choices to their list or range."""
    listed, codes = Codec(history, name, own).all_choices()
    other = theirs.space[name]
    # The last entry is for -1, which is the code of a parameter that is inactive.
    table = np.full(max(codes) + 2, 0.5 if isinstance(other, NumericDistribution) else _UNKNOWN)
    for code, choice in zip(codes, listed.choices, strict=True):
        if not isinstance(other, NumericDistribution):
            with suppress(ValueError):
                table[code] = _coordinate(theirs, name, choice)
        elif _is_number(choice):
            table[code] = _shares(other, np.array(choice, float))
    return lambda codes: table[codes.astype(int)]


def _by_nearest_choice(name: str, own: NumericDistribution, theirs: Encoder) -> Map | None:
    """From a range to a list of numbers. None if the list has no number of that scale."""
    choices = getattr(theirs.space[name], "choices", ())
    levels = sorted(c for c in choices if _is_number(c) and (c > 0 or not own.log))
    if not levels:
        return None
    shares = own.to_unit(np.array(levels, float))
    codes = np.array([_coordinate(theirs, name, level) for level in levels])
    return lambda x: codes[np.searchsorted((shares[1:] + shares[:-1]) / 2, x)]


def _coordinate(encoder: Encoder, name: str, value: Any) -> float:
    return float(encoder.encode([{name: value}])[0, list(encoder.space).index(name)])
