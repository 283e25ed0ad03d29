"""Users' values as JSON data that comes back with the same type and the same bits.

What JSON lacks becomes an object with one key, which names the type. So every dict is tagged too.
"""

import base64
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum, EnumType, Flag
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, cast

import numpy as np

_PLAIN = {type(None), bool, int, float, str}
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_TEXTS: dict[type, tuple[str, Callable[[Any], str]]] = {
    bytes: ("bytes", lambda data: base64.b64encode(data).decode()),
    complex: ("complex", repr),
    Decimal: ("decimal", str),
    date: ("date", date.isoformat),
    datetime: ("datetime", datetime.isoformat),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "bytes": base64.b64decode,
    "complex": complex,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "path": Path,
    "dict": lambda pairs: {decoded(key): decoded(item) for key, item in pairs},
    "enum": lambda parts: _member(*parts),
    "array": lambda parts: _array(*parts),
    "scalar": lambda parts: _array(*parts)[()],
}


def encoded(value: Any) -> Any:
    """Raises ``TypeError`` for what only a pickle could hold. Every dict comes back plain."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        return [encoded(item) for item in value]
    if isinstance(value, Enum):
        return {"enum": _member_parts(value)}
    if isinstance(value, dict):
        return {"dict": [[encoded(key), encoded(item)] for key, item in value.items()]}
    if kind in _COLLECTIONS.values():
        return {kind.__name__: [encoded(item) for item in value]}
    if kind in _TEXTS:
        tag, write = _TEXTS[kind]
        return {tag: write(value)}
    if kind is timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, PurePath):
        return {"path": str(value)}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind not in "OV":
        array = np.asarray(value)
        parts = [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]
        return {"array" if kind is np.ndarray else "scalar": parts}
    raise TypeError(
        f"A database cannot hold {value!r}, which is of type {kind.__qualname__}. Use numbers, "
        "text, dates, Enum members, NumPy arrays, or lists, tuples and dicts of them."
    )


def decoded(data: Any) -> Any:
    if type(data) in _PLAIN:
        return data
    if type(data) is list:
        return [decoded(item) for item in data]
    [(tag, content)] = data.items()
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](map(decoded, content))
    return _READERS[tag](content)


def _array(dtype: str, shape: list[int], data: str) -> Any:
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def _member_parts(member: Enum) -> list[Any]:
    """Its module, class, name and value, and whether it is that value too, as in an IntEnum."""
    value = None
    with suppress(TypeError):  # The name is what counts. The value may be a function.
        value = encoded(member.value)
    is_value = type(value) in (int, float, str) and isinstance(member, type(value))
    kind = type(member)
    return [kind.__module__, kind.__qualname__, member.name or repr(value), value, is_value]


def _member(module: str, qualname: str, name: str, value: Any, is_value: bool) -> Enum:
    """The member, if this process has defined its class, and otherwise a stand-in.

    Stored names import nothing: they are looked up in the dicts of what is already loaded.
    """
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, EnumType):
        member = found.__members__.get(name)
        if isinstance(member, Enum):
            return member
        if issubclass(found, Flag) and type(value) is int:
            with suppress(ValueError):
                return found(value)
    return _stand_in(module, qualname, name, json.dumps(value), is_value)


class _StandIn(Enum):
    """The base of stand-ins, each of which equals the member that it stands for."""

    def __eq__(self, other: object) -> bool:
        same_class = isinstance(other, Enum) and type(other).__qualname__ == type(self).__qualname__
        return same_class and self.name == getattr(other, "name", None)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return decoded, (encoded(self),)


@lru_cache(maxsize=4096)
def _stand_in(module: str, qualname: str, name: str, text: str, is_value: bool) -> Enum:
    value = decoded(json.loads(text))
    make = cast(Any, _StandIn)
    mixin = type(value) if is_value else None
    [member] = make(
        qualname.rpartition(".")[2], {name: value}, module=module, qualname=qualname, type=mixin
    )
    return cast(Enum, member)
