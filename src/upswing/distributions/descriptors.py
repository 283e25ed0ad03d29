"""Descriptors of choices, in the forms that users hold them, as one checked table of floats."""

import hashlib
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
        descriptors = _rows_of(choices, descriptors.items())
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


def _rows_of(choices: Sequence[Any], rows: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Each choice's row, among pairs of a label and a row."""
    found = defaultdict(list)
    for label, row in rows:
        found[_label(label)].append(row)
    for choice in choices:
        count = len(found[_label(choice)])
        if count != 1:
            problem = "several rows" if count else "no row"
            raise ValueError(f"descriptors has {problem} for the choice {choice!r}")
    return [found[_label(choice)][0] for choice in choices]


def _label(choice: Any) -> Any:
    """The key of a choice's row: a number by value, so that 16.0 names 16, and all else as text."""
    return choice if isinstance(choice, Real | str) and choice == choice else str(choice)


def _frame_rows(frame: Any, choices: Sequence[Any]) -> Any:
    """The rows of a DataFrame or Series: by the index or column that names the choices, if any."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    wanted = set(map(_label, choices))
    index = frame.index
    is_labelled = not wanted.isdisjoint(map(_label, index))
    if index.name is None and index.dtype.kind == "i":  # Row numbers may happen to equal choices.
        is_labelled = wanted <= set(index) and list(index) != list(range(len(choices)))
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if not is_labelled and not wanted.isdisjoint(map(_label, column)):
            frame = frame.set_index(name)
            is_labelled = True
    if is_labelled:
        frame = frame.iloc[_rows_of(choices, zip(frame.index, itertools.count()))]
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(float, na_value=np.nan)
    cells = frame.astype(object).where(frame.notna(), None).to_numpy()
    return [dict(zip(frame.columns, row, strict=True)) for row in cells]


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
    """One choice's row as floats, with NaN for each gap."""
    is_numeric = isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype.kind in "biuf"
    if not is_numeric and not set(map(type, row)) <= {float, int}:
        for name, cell in zip(names, row, strict=True):
            if not (cell is None or isinstance(cell, Real | Decimal | np.bool_)):
                raise ValueError(
                    f"descriptor {name!r} of {choice!r} is {cell!r:.60}, which is not a number; "
                    "drop the column, or give None or NaN for a gap"
                )
    floats = row.astype(float).filled(math.nan) if hasattr(row, "filled") else np.array(row, float)
    infinite = np.isinf(floats)
    if infinite.any():
        raise ValueError(
            f"descriptor {names[infinite.argmax()]!r} of {choice!r} is infinite; "
            "give None or NaN for a gap"
        )
    return np.asarray(floats)
