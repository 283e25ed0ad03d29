"""Descriptors of choices, in the forms that users hold them, as one checked table of floats."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]

MAX_COLUMNS = 10_000
MAX_NUMBERS = 4_000_000
"""The most numbers in one table: choices times columns."""

_tables: WeakValueDictionary[str, Table] = WeakValueDictionary()


def as_table(descriptors: Any, choices: Sequence[Any]) -> Table:
    """One row for each choice, in their order, with NaN for gaps. (choices, columns)"""
    if hasattr(descriptors, "iloc"):
        descriptors = _frame_rows(descriptors, choices)
    elif isinstance(descriptors, Mapping):
        descriptors = [descriptors[key] for key in _found(choices, descriptors)]
    elif hasattr(descriptors, "__array__"):
        descriptors = np.asanyarray(descriptors)
    if not _is_list(descriptors):
        raise TypeError(
            "descriptors must be rows of numbers: lists, an array, a DataFrame or a dict by "
            f"choice, not the {type(descriptors).__name__} {descriptors!r:.60}"
        )
    if len(descriptors) != len(choices):
        raise ValueError(
            f"descriptors needs one row for each of the {len(choices)} choices, "
            f"but has {len(descriptors)}"
        )
    rows, names = _columns_aligned(descriptors, choices)
    if not names:
        raise ValueError("descriptors has no columns")
    if len(names) > MAX_COLUMNS or len(rows) * len(names) > MAX_NUMBERS:
        raise ValueError(
            f"descriptors has {len(rows):,} rows of {len(names):,} numbers, and the limit is "
            f"{MAX_NUMBERS:,} numbers in all, and {MAX_COLUMNS:,} in a row"
        )
    table = np.array([_floats(*each, names) for each in zip(rows, choices, strict=True)])
    # A gap and a zero each get one pattern of bits, so that equal tables have one digest.
    return np.where(np.isnan(table), np.nan, table + 0.0)


def interned(table: Table) -> tuple[Table, str]:
    """The one read-only copy of the table, and a digest that stands for it in comparisons.

    An objective may build its distribution anew in every trial, and a study keeps them all.
    """
    content = table.astype("<f8").tobytes()
    digest = f"{table.shape[1]}:{hashlib.sha256(content).hexdigest()}"
    return _tables.setdefault(digest, np.frombuffer(content, "<f8").reshape(table.shape)), digest


def _is_list(item: Any) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim > 0
    return isinstance(item, Sequence) and not isinstance(item, str | bytes)


def _found(choices: Sequence[Any], labels: Any) -> Sequence[Any]:
    if missing := [choice for choice in choices if choice not in labels]:
        raise ValueError(f"descriptors has no row for the choice {missing[0]!r}")
    return choices


def _frame_rows(frame: Any, choices: Sequence[Any]) -> Any:
    """The rows of a DataFrame or Series: by the index or column that names the choices, if any."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    labels = frame.index.tolist()
    # Row numbers are no labels, though they may equal some choices.
    is_numbered = frame.index.name is None and frame.index.dtype.kind == "i"
    if is_numbered and (labels == list(range(len(choices))) or not _names(labels, choices, all)):
        labels = []
    if not _names(labels, choices, any):
        texts = frame.select_dtypes(exclude=["number", "bool"]).items()
        if keys := [name for name, column in texts if _names(column.tolist(), choices, any)]:
            frame = frame.set_index(keys[0])
            labels = frame.index.tolist()
    if _names(labels, choices, any):
        if repeated := [c for c in _found(choices, labels) if labels.count(c) > 1]:
            raise ValueError(f"descriptors has several rows for the choice {repeated[0]!r}")
        frame = frame.iloc[[labels.index(choice) for choice in choices]]
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(float, na_value=np.nan)
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return [dict(zip(frame.columns, row, strict=True)) for row in cells]


def _names(labels: list[Any], choices: Sequence[Any], quantifier: Any) -> bool:
    texts = set(map(str, labels))
    return bool(quantifier(str(choice) in texts for choice in choices))


def _columns_aligned(rows: Any, choices: Sequence[Any]) -> tuple[list[Any], Sequence[Any]]:
    """Rows of one length, and what to call each column. A lone number is a row of one."""
    if all(hasattr(row, "keys") for row in rows):
        names = list({name: None for row in rows for name in row.keys()})  # noqa: SIM118
        return [[row.get(name) for name in names] for row in rows], names
    rows = [row if _is_list(row) else [row] for row in rows]
    for row, choice in zip(rows, choices, strict=True):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"the descriptors of {choice!r} are {len(row)} numbers, but those of "
                f"{choices[0]!r} are {len(rows[0])}; give None or NaN for a gap"
            )
    return rows, range(len(rows[0]))


def _floats(row: Any, choice: Any, names: Sequence[Any]) -> Table:
    is_numeric = isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype.kind in "biuf"
    if not is_numeric and not set(map(type, row)) <= {float, int}:
        for name, cell in zip(names, row, strict=True):
            if not (cell is None or isinstance(cell, Real | Decimal | np.bool_)):
                raise ValueError(
                    f"descriptor {name!r} of {choice!r} is {cell!r:.60}, which is not a number; "
                    "drop the column, or give None or NaN for a gap"
                )
    floats = row.astype(float).filled(math.nan) if hasattr(row, "filled") else np.array(row, float)
    if (infinite := np.isinf(floats)).any():
        raise ValueError(
            f"descriptor {names[infinite.argmax()]!r} of {choice!r} is infinite; "
            "give None or NaN for a gap"
        )
    return np.asarray(floats)
