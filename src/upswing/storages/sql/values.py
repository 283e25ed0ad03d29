"""Users' values as JSON data that comes back with the same type and the same bits.

What JSON lacks becomes an object with one key, which names the type. So every dict is tagged too.
"""

import base64
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any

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
        "text, dates, NumPy arrays, or lists, tuples and dicts of them."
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
