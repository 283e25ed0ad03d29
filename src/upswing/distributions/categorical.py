"""A choice from a list."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from upswing.distributions.base import BaseDistribution

CategoricalChoiceType = bool | int | float | str | None
ChoiceKey = tuple[object, str]


def choice_key(choice: Any) -> ChoiceKey:
    """What tells choices apart. To ``==``, 1, 1.0 and True are one, and NaN is not even itself."""
    return type(choice), repr(choice)


def detached(choice: Any) -> Any:
    """The choice with new lists and dicts, so that editing them changes no record."""
    if type(choice) is dict:
        return {key: detached(item) for key, item in choice.items()}
    return [detached(item) for item in choice] if type(choice) is list else choice


@dataclass(frozen=True, init=False, eq=False)
class CategoricalDistribution(BaseDistribution):
    """One of ``choices``, in no order. Each keeps its type: 1, 1.0 and True are three choices."""

    choices: tuple[Any, ...]

    def __init__(self, choices: Iterable[Any]) -> None:
        if isinstance(choices, str | set | frozenset):
            # A string is most likely one choice, and the order of a set varies between runs.
            raise TypeError(f"choices must be a list, not the {type(choices).__name__} {choices!r}")
        object.__setattr__(self, "choices", tuple(map(detached, choices)))
        if not self.choices:
            raise ValueError("choices is empty")

    @cached_property
    def keys(self) -> tuple[ChoiceKey, ...]:
        """The `choice_key` of each choice."""
        return tuple(map(choice_key, self.choices))

    @property
    def kind(self) -> str:
        return "categorical"

    @property
    def size(self) -> int:
        return len(set(self.keys))

    def quantile(self, share: float) -> Any:
        return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]

    def value_at(self, coordinate: float) -> Any:
        return self.choices[int(coordinate)]

    def cast(self, value: Any) -> Any:
        return self.choices[self._index(value)]

    def contains(self, value: Any) -> bool:
        return choice_key(value) in self.keys

    def to_internal_repr(self, param_value_in_external_repr: Any) -> float:
        return float(self._index(param_value_in_external_repr))

    def to_external_repr(self, param_value_in_internal_repr: float) -> Any:
        return self.choices[int(param_value_in_internal_repr)]

    def _index(self, value: Any) -> int:
        """The choice of the same type and value or, failing that, the first that is equal."""
        if self.contains(value):
            return self.keys.index(choice_key(value))
        if value in self.choices:
            return self.choices.index(value)
        raise ValueError(f"{value!r} is not one of the choices {list(self.choices)}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CategoricalDistribution) and self.keys == other.keys

    def __hash__(self) -> int:
        return hash(self.keys)
