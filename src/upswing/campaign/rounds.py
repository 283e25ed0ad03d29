"""The record of a batch in its table: the round, the wells, and what was predicted."""

import math
import re
import statistics
import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from upswing.campaign import writing
from upswing.campaign.experiments import Experiment
from upswing.campaign.numbers import meanings
from upswing.campaign.records import PARTS, Record
from upswing.campaign.sheets import Row, cell_of
from upswing.campaign.table import Table
from upswing.campaign.xlsx import CannotAppend
from upswing.constraints.spelling import normalise
from upswing.exceptions import CampaignError

ROUND = "Round"
WELL = "Well"
_PLATES = ((8, 12), (16, 24), (26, 48))
"""The rows and columns of each size."""


def is_recorded(table: Table | None, results: Sequence[str]) -> bool:
    """Whether a table has the columns of a record, which every later batch then fills."""
    if table is None:
        return False
    needed = [ROUND, *(f"{name} predicted" for name in results)]
    return all(column_of(table, name) is not None for name in needed)


def with_record(
    rows: Sequence[Record], shown: Sequence[Record], table: Table | None, results: Sequence[str]
) -> list[Record]:
    """A batch's rows with its round, wells and predictions. ``shown`` holds the last of those."""
    for name in (ROUND, WELL):
        if any(normalise(key) == normalise(name) for key in shown[0]):
            raise CampaignError(f"--record needs the column {name!r}, which is a parameter's.")
    parts = table.parts if table else []
    rounds = (_round_of(part, row) or 0 for part in parts for row in part.rows)
    number = 1 + max(rounds, default=0)
    width = next(columns for height, columns in _PLATES if len(rows) <= height * columns)
    recorded = []
    for k, (row, own) in enumerate(zip(rows, shown, strict=True)):
        well = f"{string.ascii_uppercase[k // width]}{k % width + 1}"
        predicted = [f"{name} {part}" for name in results for part in PARTS]
        kept = {name: own[name] for name in ["purpose", *predicted] if name in own}
        recorded.append({WELL: well} | row | {ROUND: number} | kept)
    return [{name: each[name] for name in [*rows[0], *each] if name in each} for each in recorded]


def widen(path: Path, content: bytes, table: Table, names: Sequence[str], closed: bool) -> bytes:
    """Give a table's file any of these columns that it lacks, if it can take them."""
    lacking = [name for name in names if column_of(table, name) is None]
    with suppress(CannotAppend):
        if lacking:
            writing.check_writable(path, closed)
            wider = writing.with_columns(content, table, lacking)
            writing.update(path, content, wider)
            return wider
    return content


def foresight(rows: Sequence[Experiment], results: Sequence[str]) -> list[str]:
    """For each result, a sentence on how well the last round that has it was foreseen."""
    sentences = []
    for name in results:
        found = list(_checked(rows, name))
        if not found:
            continue
        last = max(number for number, _, _ in found)
        errors, held = zip(*(rest for number, *rest in found if number == last), strict=True)
        sentence = (
            f"Round {last}, {name}: {sum(held)} of {len(held)} results lay inside the 95% "
            f"intervals that were predicted, and the typical error was "
            f"{statistics.median(errors):.3g}."
        )
        misses = len(held) - sum(held)
        if misses > 1 and misses > 0.2 * len(held):
            sentence += " That is too many misses. Something may have changed between the rounds."
        sentences.append(sentence)
    return sentences


def column_of(table: Table, name: str) -> int | None:
    """The index of a column that is not the campaign's, in any case and spacing."""
    headings = enumerate(table.header[1])
    own = table.columns.values()
    return next((k for k, h in headings if k not in own and normalise(h) == normalise(name)), None)


def _checked(rows: Sequence[Experiment], name: str) -> Iterator[tuple[int, float, bool]]:
    """The round, the error and whether the interval held, of each result that was predicted."""
    columns: dict[int, list[int | None]] = {}
    for each in rows:
        table = each.table
        if id(table) not in columns:
            columns[id(table)] = [column_of(table, f"{name} {part}") for part in PARTS]
        result = each.results.get(name)
        if result is None or result.bound or None in columns[id(table)]:
            continue
        middle, low, high = (_number(table, each.row, k) for k in columns[id(table)])
        number = _round_of(table, each.row)
        if number is not None and not math.isnan(middle + low + high):
            yield number, abs(result.value - middle), low <= result.value <= high


def _number(table: Table, row: Row, column: int | None) -> float:
    """A cell that Upswing wrote, and that a spreadsheet may have saved. NaN if it is no number."""
    cell: Any = None if column is None else cell_of(row, column)
    if isinstance(cell, int | float):
        return float(cell)
    found = meanings(cell.strip()) if isinstance(cell, str) else {}
    return float(found.get(table.numbers.mark, next(iter(found.values()), math.nan)))


def _round_of(table: Table, row: Row) -> int | None:
    """The first whole number in its cell, so that "R2" is round 2."""
    column = column_of(table, ROUND)
    digits = None if column is None else re.search(r"\d{1,9}", str(cell_of(row, column) or ""))
    return int(digits[0]) if digits else None
