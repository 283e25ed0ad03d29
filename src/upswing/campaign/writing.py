"""Adding rows to a user's table without disturbing it."""

import csv
import io
import itertools
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from upswing.campaign.names import escape_formula
from upswing.campaign.numbers import meanings
from upswing.campaign.sheets import content_of, is_workbook, text_of
from upswing.campaign.table import Table
from upswing.exceptions import CampaignError

_PLAIN_PARTS = re.compile(
    r"\[Content_Types\]\.xml|_rels/\.rels|docProps/\w+\.xml|.*/|xl/_rels/workbook\.xml\.rels"
    r"|xl/(workbook|styles|sharedStrings|theme/theme\d+|worksheets/sheet\d+)\.xml"
)
_FRAGILE = re.compile(rb"<(\w+:)?(f|extLst)[ >/]")
"""Formulas would lose their results, and extensions would be lost."""


def as_csv(
    rows: Iterable[Sequence[Any]], separator: str = ",", mark: str = ".", newline: str = "\n"
) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            text = repr(float(value)).replace(".", mark)
            # 1,234 might be read back as thousands, and 1,2340 cannot.
            is_unclear = (separator, mark) != (",", ".") and len(set(meanings(text).values())) > 1
            return text + "0" * is_unclear
        return escape_formula(value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(
        map(cell, r) for r in rows
    )
    return text.getvalue()


def replace(path: Path, content: bytes) -> None:
    """Whatever happens, the file has all of its old content or all of the new."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def create(path: Path, header: Sequence[str], batch: Sequence[Mapping[str, Any]]) -> None:
    rows: list[Sequence[Any]] = [
        header,
        *([params.get(name) for name in header] for params in batch),
    ]
    if path.suffix.lower() != ".xlsx":
        text = as_csv(rows, "\t" if path.suffix.lower() == ".tsv" else ",")
        # Excel takes UTF-8 for something else unless it is marked.
        replace(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))
    else:
        replace(path, _new_workbook(rows))


def append(path: Path, content: bytes, table: Table, batch: Sequence[Mapping[str, Any]]) -> Path:
    """Add the batch to the file that had this content. Returns where it went."""
    names, header = {k: name for name, k in table.columns.items()}, table.header[1]
    rows = [[params.get(names.get(k, "")) for k in range(len(header))] for params in batch]
    if is_workbook(content) and not _is_plain(content):
        options = (path.with_name(f"{path.stem}.batch{k}.xlsx") for k in itertools.count(1))
        beside = next(option for option in options if not option.exists())
        replace(beside, _new_workbook([header, *rows]))
        return beside
    longer = (_longer_workbook if is_workbook(content) else _longer_text)(content, table, rows)
    if not os.access(path, os.W_OK):
        raise CampaignError(f"{path.name} is read-only.")
    if content_of(path) != content:
        raise CampaignError(f"{path.name} changed meanwhile, so nothing was added. Try again.")
    replace(path, longer)
    return path


def _longer_text(content: bytes, table: Table, rows: Sequence[Sequence[Any]]) -> bytes:
    text, sheet = text_of(content)[0], table.sheet
    newline = next(iter(re.findall(r"\r\n|\n|\r", text[:100_000])), "\n")
    added = as_csv(rows, sheet.separator or ",", table.numbers.mark, newline)
    try:
        return content + (newline * (not text.endswith(("\n", "\r"))) + added).encode(
            sheet.encoding
        )
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise CampaignError(f"{sheet.label} cannot hold {character!r}. Save it as UTF-8.") from None


def _new_workbook(rows: Sequence[Sequence[Any]]) -> bytes:
    import openpyxl

    book = openpyxl.Workbook()
    return _with_rows(book, book.active, 1, rows)


def _longer_workbook(content: bytes, table: Table, rows: Sequence[Sequence[Any]]) -> bytes:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), rich_text=True)
    return _with_rows(book, book[table.sheet.title], [table.header, *table.rows][-1][0] + 1, rows)


def _with_rows(book: Any, sheet: Any, first: int, rows: Sequence[Sequence[Any]]) -> bytes:
    for number, row in enumerate(rows, first):
        for column, value in enumerate(row, 1):
            if isinstance(value, str):
                sheet.cell(number, column, value).data_type = "s"  # Never a formula.
            elif isinstance(value, int | float):
                sheet.cell(number, column, value)
    book.save(content := io.BytesIO())
    return content.getvalue()


def _is_plain(content: bytes) -> bool:
    """Whether the workbook has only cells and styles, and so survives being written again."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.namelist()
        sheets = (archive.read(part) for part in parts if part.startswith("xl/worksheets/sheet"))
        return all(map(_PLAIN_PARTS.fullmatch, parts)) and not any(map(_FRAGILE.search, sheets))
