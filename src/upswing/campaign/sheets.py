"""Files as grids of cells: CSV, TSV and xlsx."""

import csv
import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from upswing.constraints.spelling import hint
from upswing.exceptions import CampaignError

MOST_ROWS = 100_000
MOST_COLUMNS = 2_000
MOST_CELLS = 5_000_000
MOST_BYTES = 100_000_000
SUFFIXES = (".csv", ".tsv", ".xlsx")
TOP = 50
"""The header is among this many rows that are not empty."""
_SEPARATORS = ",;\t|"
_CORRUPTION = (zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, TypeError)
_FORMAT_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
"""The parts of a number format in which % is only text, and does not scale the number."""
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
"""How a workbook stores a control character, or the underscore of text that looks like one."""

Row = tuple[int, Sequence[Any]]
"""Its number as a spreadsheet shows it, and its cells."""


class Percent(float):
    """A workbook's number in a percent format, as it is shown: 85 for a stored 0.85."""

    def __str__(self) -> str:
        return f"{self:.15g}%"


@dataclass(frozen=True)
class Uncalculated:
    """A formula that was saved with no result, which must not pass for an empty cell."""


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: a worksheet, or text split at one separator."""

    label: str
    top: list[Row]
    rest: Iterator[Row] = field(repr=False)
    separator: str | None = None
    encoding: str = "utf-8"
    title: str | None = None

    @classmethod
    def of(
        cls,
        label: str,
        cells: Iterable[Sequence[Any]],
        first: int = 1,
        widest: int = MOST_COLUMNS,
        **form: Any,
    ) -> "Sheet":
        rows = _filled(label, cells, first, widest)
        return cls(label, list(itertools.islice(rows, TOP)), rows, **form)

    @classmethod
    def of_frame(cls, label: str, frame: Any, widest: int = MOST_COLUMNS) -> "Sheet":
        """A DataFrame, whose rows count from 0."""
        cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        return cls.of(label, [list(frame.columns), *cells], -1, widest)

    def check_width(self, row: Row, header: Row) -> None:
        """An unquoted comma in a cell moves the cells after it, which may still be numbers."""
        if self.separator == "," and len(row[1]) > len(header[1]):
            cause = f"it has {len(row[1])} cells, and the header {len(header[1])}."
            fix = "Put quotes around a cell that holds a comma, or name the extra column."
            raise self.error(row[0], None, f"{cause} {fix}")

    def error(self, row: int, column: str | None, cause: str) -> CampaignError:
        """An error that says where its cause is."""
        place = f"row {row}" if column is None else f"row {row}, column {column!r}"
        return CampaignError(
            f"{self.label}, {place}: {cause}" if row >= 0 else f"{self.label}: {cause}"
        )


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def escape_formula(text: str) -> str:
    """The text with a quote in front, if a spreadsheet would run it as a formula."""
    is_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def content_of(path: Path) -> bytes:
    """The bytes of a file, which is refused if it is too large."""
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise CampaignError(f"{path.name} is over the limit of {MOST_BYTES // 10**6} MB.")
    return content


def path_in(folder: Path, name: str) -> Path:
    """An existing file that a campaign file names. No error shows what may be a server's login."""
    if (path := folder / Path(name).expanduser()).is_file():
        return path
    if re.search("[@=]|://", name):
        raise CampaignError("There is no such file. Its name may hold a password, so is not shown.")
    near = hint(path.name, (each.name for each in path.parent.glob("*")))
    raise CampaignError(f"There is no file {path}.{near}")


def text_of(content: bytes) -> tuple[str, str]:
    """The text, and its encoding."""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def readings(
    label: str, content: bytes, title: str | None = None, widest: int = MOST_COLUMNS
) -> list[Sheet]:
    """Every way to read the file. The one that holds the expected header is the right one."""
    if is_workbook(content):
        sheets = _worksheets(label, content, widest)
        if title is not None and title not in (titles := [sheet.title for sheet in sheets]):
            raise CampaignError(f"{label} has no sheet {title!r}, only {titles}.")
        return [sheet for sheet in sheets if title in (None, sheet.title)]
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise CampaignError(f"{label} is an old or encrypted workbook. Save it as xlsx or CSV.")
    text, encoding = text_of(content)
    sheets, errors = [], []
    for separator in _SEPARATORS:
        try:
            rows = _split(label, text, separator)
            sheets.append(Sheet.of(label, rows, 1, widest, separator=separator, encoding=encoding))
        except CampaignError as error:
            errors.append((text.count(separator, 0, 100_000), error))
    likeliest = max(text.count(separator, 0, 100_000) for separator in _SEPARATORS)
    if errors and max(count for count, _ in errors) == likeliest:
        raise max(errors, key=lambda each: each[0])[1]
    return sheets


def _split(label: str, text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text.rstrip("\x1a"), newline="")
    row, reader = 0, csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row, cells in enumerate(reader, 1):  # noqa: B007
            yield cells
    except csv.Error as error:
        raise CampaignError(
            f"{label}, row {row + 1}: a quotation mark is out of place ({error})."
        ) from None


def _filled(label: str, cells: Iterable[Sequence[Any]], first: int, widest: int) -> Iterator[Row]:
    """The rows that hold anything, without their trailing blanks."""
    rows = total = 0
    for number, row in enumerate(cells, first):
        width = len(row)
        while width and is_blank(row[width - 1]):
            width -= 1
        rows, total = rows + bool(width), total + width
        limits = (
            (rows - TOP, MOST_ROWS, "rows"),
            (width, widest, "columns"),
            (total, MOST_CELLS, "cells"),
        )
        for count, limit, what in limits:
            if count > limit:
                raise CampaignError(f"{label} is over the limit of {limit:,} {what}.")
        if width:
            yield number, row[:width]


def _worksheets(label: str, content: bytes, widest: int) -> list[Sheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(part.file_size for part in archive.infolist())
        if size > 3 * MOST_BYTES:
            raise CampaignError(
                f"{label} unpacks to over the limit of {3 * MOST_BYTES // 10**6} MB."
            )
        with warnings.catch_warnings(action="ignore"):
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=cached)
                for cached in (True, False)
            )
    except _CORRUPTION as error:
        raise CampaignError(f"{label} cannot be read as an xlsx workbook: {error}") from None
    return [
        Sheet.of(f"{label}, sheet {own.title!r}", _cells(own, other), 1, widest, title=own.title)
        for own, other in zip(values.worksheets, formulas.worksheets, strict=True)
    ]


def _cells(values: Any, formulas: Any) -> Iterator[list[Any]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # The size that a file states is often wrong.
    rows = zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    try:
        while True:
            # openpyxl warns of cells and extensions that do not concern the table.
            with warnings.catch_warnings(action="ignore"):
                block = [list(map(_value, *pair)) for pair in itertools.islice(rows, TOP)]
            if not block:
                return
            yield from block
    except (*_CORRUPTION, ValueError) as error:
        raise CampaignError(f"The sheet {values.title!r} is damaged: {error}") from None


def _value(cell: Any, formula: Any) -> Any:
    """What a workbook's cell shows, with all its digits."""
    if (value := cell.value) is None:
        # A formula that gave empty text has a type; one that was never worked out has none.
        return Uncalculated() if formula and cell.data_type == "n" else None
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)
    if cell.data_type == "n" and "%" in _FORMAT_LITERALS.sub("", cell.number_format):
        return Percent(Decimal(repr(value)).scaleb(2))
    return value
