"""Writing files: CSV text, and new rows in a user's table, which must lose nothing."""

import csv
import io
import itertools
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from upswing.campaign import workbook
from upswing.campaign.numbers import meanings
from upswing.campaign.sheets import MOST_BYTES, MOST_ROWS, escape_formula, is_workbook, text_of
from upswing.campaign.table import Table
from upswing.campaign.xlsx import CannotAppend
from upswing.constraints.spelling import normalise
from upswing.exceptions import CampaignError
from upswing.storages.synced import sync_service

_LOCK_SECONDS = 10
_OFFICE_LOCKS = ("~${}", ".~lock.{}#")
"""The files that Excel and LibreOffice keep beside a table while they have it open."""


class TableChanged(CampaignError):
    """Someone wrote the table after it was read, so the batch is out of date."""


class Appended(NamedTuple):
    """Where a batch was written."""

    path: Path
    obstacle: str | None = None
    """Why that is not the table itself, as the end of a sentence that names the table."""


def as_csv(
    rows: Iterable[Iterable[Any]], separator: str = ",", mark: str = ".", newline: str = "\n"
) -> str:
    """The rows as text that reads back the same, and that no spreadsheet runs as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            text = repr(float(value)).replace(".", mark)
            # 1,234 might be read back as thousands, and 1,2340 cannot.
            is_unclear = (separator, mark) != (",", ".") and len(set(meanings(text).values())) > 1
            return f"{text}0" if is_unclear else text
        return escape_formula(value) if isinstance(value, str) else value

    def line(row: Iterable[Any]) -> str:
        # The writer quotes only those line breaks that its own line ending has.
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerow(map(cell, row))
        return text.getvalue().removesuffix("\r\n") + newline

    return "".join(map(line, rows))


def replace(path: Path, content: bytes) -> None:
    """Write a file of our own. Whatever happens, it has all its old content or all the new."""
    path = path.resolve()
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        _write_new(temporary, content, mode_of=path)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def append(
    path: Path,
    content: bytes,
    table: Table | None,
    batch: Sequence[Mapping[str, Any]],
    closed: bool = False,
) -> Appended:
    """Add rows to a table or, where that is not safe, write them to a new file beside it.

    Args:
        path: The table's file, which need not exist.
        content: What it held when the batch was planned.
        table: The table in that content. If there is none, the batch's keys become the header.
        batch: Each row's cells, by the name of their column.
        closed: Whether the user knows that nobody has the table open on another computer.

    Raises:
        TableChanged: If the file no longer has that content. Nothing is written then.
    """
    header = list(table.header[1] if table else batch[0])
    keys = _keys(table, batch[0]) if table else header
    rows = [[cells.get(key) for key in keys] for cells in batch]
    if path.exists() and not os.access(path, os.W_OK):
        raise CampaignError(f"{path.name} is read-only.")
    suffix = ".xlsx" if is_workbook(content) else path.suffix
    try:
        _check_closed(path)
        service = sync_service(path)
        if service and content and not closed:
            raise CannotAppend(
                f"is synced by {service}, so it may be open elsewhere (if not, use --closed)"
            )
        if table is None:
            longer = _new_table(suffix, [header, *rows])
        elif table.sheet.title is None:
            longer = content + _more_text(content, table, rows)
        else:
            longer = workbook.append(content, table, rows)
        if len(longer) > MOST_BYTES or (table and len(table.rows) + len(rows) > MOST_ROWS):
            raise CampaignError(f"{path.name} would be too large to read, so nothing was added.")
        _update(path, content, longer)
    except CannotAppend as obstacle:
        separate = _new_table(suffix, [header, *rows], table)
        for k in itertools.count(1):
            beside = path.with_name(f"{path.stem}.batch{k}{suffix}")
            with suppress(FileExistsError):
                _write_new(beside, separate, mode_of=path)
                return Appended(beside, str(obstacle))
    return Appended(path)


def _keys(table: Table, row: Mapping[str, Any]) -> list[str]:
    """For each column of a table, the key of the row's cell that goes there, or else empty."""
    names = {k: name for name, k in table.columns.items()}
    others = {normalise(key): key for key in row if key not in table.columns}
    return [
        names.get(k) or others.get(normalise(title), "") for k, title in enumerate(table.header[1])
    ]


def _check_closed(path: Path) -> None:
    """A spreadsheet that has the table open would overwrite the new rows when it saves."""
    for each, pattern in itertools.product((path, path.resolve()), _OFFICE_LOCKS):
        lock = each.with_name(pattern.format(each.name))
        if lock.exists():
            raise CannotAppend(f"is open in a spreadsheet program (if not, delete {lock.name})")


def _new_table(suffix: str, rows: Sequence[Sequence[Any]], like: Table | None = None) -> bytes:
    if suffix.lower() == ".xlsx":
        return workbook.create(rows)
    if like is None and suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods", ".numbers"):
        raise CampaignError(f"A new table can be .csv, .tsv or .xlsx, but not {suffix}.")
    if like is None:
        text = as_csv(rows, "\t" if suffix.lower() == ".tsv" else ",")
    else:
        text = as_csv(rows, like.sheet.separator or ",", like.numbers.mark)
    # Excel takes UTF-8 for something else unless it is marked.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _more_text(content: bytes, table: Table, rows: Sequence[Sequence[Any]]) -> bytes:
    """The rows in the separator, decimal mark, line ending and encoding of a text file."""
    text = text_of(content)[0]
    sheet = table.sheet
    unquoted = re.sub(r'"[^"]*"', "", text[:100_000])
    newline = next(iter(re.findall(r"\r\n|\n|\r", unquoted)), "\n")
    added = as_csv(rows, sheet.separator or ",", table.numbers.mark, newline)
    if not text.endswith(("\n", "\r")):
        added = newline + added
    try:
        return added.encode(sheet.encoding)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise CampaignError(f"{sheet.label} cannot hold {character!r}. Save it as UTF-8.") from None


def _update(path: Path, old: bytes, new: bytes) -> None:
    """Change a file's content in place, so that its owner, permissions and links all stay.

    Text only grows at its end. A workbook is overwritten, so a copy is kept until that is done.
    """
    changed = TableChanged(f"{path.name} changed meanwhile, so nothing was added. Try again.")
    start = len(old) if new.startswith(old) else 0
    backup = path.with_name(f"{path.stem}.backup-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        with _locked(path, create=not old) as file:
            if start < len(old):
                try:
                    _write_new(backup, old, mode_of=path)
                except PermissionError:
                    raise CampaignError(f"The folder of {path.name} is read-only.") from None
            if file.read(len(old) + 1) != old:
                backup.unlink(missing_ok=True)
                raise changed
            try:
                _write_from(file, start, new)
            except BaseException:
                _write_from(file, start, old)
                backup.unlink(missing_ok=True)
                raise
            backup.unlink(missing_ok=True)
            # An editor takes no lock, and saves by putting another file in this one's place.
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise changed
    except FileNotFoundError:
        if old:
            raise changed from None
        raise


@contextmanager
def _locked(path: Path, create: bool) -> Iterator[io.FileIO]:
    """The file, open and locked. The lock is on the file itself, so none is left behind."""
    import filelock

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | (os.O_CREAT if create else 0), 0o666)

    try:
        file = io.FileIO(path, "r+", opener=opener)
    except PermissionError:
        if not path.exists():
            raise
        raise CannotAppend("is in use by another program") from None
    with file:
        deadline = time.monotonic() + _LOCK_SECONDS
        try:
            while not filelock.lock_descriptor(file.fileno(), blocking=False):
                if time.monotonic() > deadline:
                    raise CannotAppend("is locked by another program")
                time.sleep(0.02)
        except OSError:
            raise CannotAppend("is on a file system that has no locks") from None
        try:
            yield file
        finally:
            filelock.unlock_descriptor(file.fileno())


def _write_from(file: io.FileIO, start: int, content: bytes) -> None:
    """Make the file hold the content, of which it has the bytes before ``start`` already."""
    file.seek(start)
    while start < len(content):
        start += file.write(content[start:])
    file.truncate()
    os.fsync(file.fileno())


def _write_new(path: Path, content: bytes, mode_of: Path) -> None:
    """Create a file that is no more widely readable than another. If that fails, none is left."""
    file = io.FileIO(path, "x")
    try:
        with file:
            with suppress(OSError):  # The other may not exist, and some drives have no modes.
                shutil.copymode(mode_of, path)
            _write_from(file, 0, content)
    except BaseException:
        path.unlink()
        raise
