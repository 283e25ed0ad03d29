"""Finding whether a study has a setting already, without a look at every trial."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

from upswing.distributions.categorical import choice_key
from upswing.history import FrozenTrial, History


class ParamsIndex:
    """A study's trials by a hash of their values, and of those that they were queued with."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, set[int]] = {}
        self._cursor = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Hashes differ between processes."""
        return ParamsIndex, ()

    def holds(self, history: History, params: Mapping[str, Any]) -> bool:
        """Whether a trial has, or was queued with, just these values."""
        for number in history.changed_since(self._cursor):
            for values in _values_of(history.trials[number]):
                self._numbers.setdefault(_hash(values), set()).add(number)
        self._cursor = history.cursor
        return any(_has(history.trials[n], params) for n in self._numbers.get(_hash(params), ()))


def _values_of(trial: FrozenTrial) -> list[Mapping[str, Any]]:
    fixed = trial.system_attrs.get("fixed_params", trial.params)
    held = trial.system_attrs.get("held", ())
    own = {name: value for name, value in fixed.items() if name not in held}
    return [trial.params, fixed, own or fixed]


def _hash(params: Mapping[str, Any]) -> int:
    def plain(value: Any) -> object:
        if isinstance(value, list | tuple):
            return tuple(map(plain, value))
        if isinstance(value, dict):
            return frozenset((key, plain(item)) for key, item in value.items())
        return value if isinstance(value, Real | str) and value == value else repr(value)

    return hash(plain(dict(params)))


def _has(trial: FrozenTrial, params: Mapping[str, Any]) -> bool:
    def same(name: str, theirs: Any) -> bool:
        if choice_key(theirs) == choice_key(params[name]):
            return True
        # 1 and 1.0 are one number, but two choices.
        distribution = trial.distributions.get(name)
        is_choice = distribution is not None and distribution.kind == "categorical"
        return not is_choice and bool(theirs == params[name])

    return any(
        theirs.keys() == params.keys() and all(same(*item) for item in theirs.items())
        for theirs in _values_of(trial)
    )
