"""Adding rows to an xlsx workbook.

A library that loads a workbook and saves it again changes whatever it does not understand. So the
new cells are spliced into the XML of one worksheet, and every other byte of every part is copied.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from upswing.campaign import sheets
from upswing.campaign.table import Table
from upswing.exceptions import CampaignError

_DEPENDENT_PARTS = re.compile(r"xl/(charts?|tables|pivot|vbaProject)|_xmlsignatures")
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")

Cells = Mapping[tuple[int, int], Any]
"""Values by row and column, both counted from 1."""


class CannotAppend(CampaignError):
    """The table cannot take the rows safely. The message ends a sentence that names the table."""


def create(rows: Sequence[Sequence[Any]]) -> bytes:
    """A new workbook with these rows."""
    import openpyxl

    (book := openpyxl.Workbook()).save(blank := io.BytesIO())
    return _with_cells(blank.getvalue(), book.active.title, _placed(rows, 1))


def append(content: bytes, table: Table, rows: Sequence[Sequence[Any]]) -> bytes:
    """The workbook with these rows under a table in it.

    Raises `CannotAppend` unless the worksheet then reads as its old cells and the new ones.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.namelist()
        grids = (archive.read(part) for part in parts if part.startswith("xl/worksheets/"))
        if any(map(_DEPENDENT_PARTS.match, parts)) or any(map(_FORMULA.search, grids)):
            raise CannotAppend("has formulas, charts or the like, which would go out of date")
    title, new = table.sheet.title or "", _placed(rows, table.last_row + 1)
    plain = {k + 1 for name, k in table.columns.items() if name not in table.numbers.in_percent}
    found = _cells(longer := _with_cells(content, title, new), title)
    # A cell in a percent format shows a hundred times what it stores.
    shares = {
        place: Decimal(str(value)).scaleb(-2)
        for place, value in new.items()
        if isinstance(found.get(place), sheets.Percent)
    }
    if shares:
        found = _cells(longer := _with_cells(content, title, {**new, **shares}), title)
    if any(column in plain for _, column in shares) or found != {**_cells(content, title), **new}:
        raise CannotAppend("has cells under its last row whose format would change the values")
    return longer


def _placed(rows: Sequence[Sequence[Any]], first: int) -> Cells:
    return {
        (number, column): value
        for number, row in enumerate(rows, first)
        for column, value in enumerate(row, 1)
        if not sheets.is_blank(value)
    }


def _cells(content: bytes, title: str) -> Cells:
    [sheet] = sheets.readings("The workbook", content, title)
    rows = [*sheet.top, *sheet.rest]
    return {place: v for number, row in rows for place, v in _placed([row], number).items()}


def _with_cells(content: bytes, title: str, cells: Cells) -> bytes:
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        try:
            target = _part_of(old, title)
            xml = _splice(old.read(target).decode(), cells).encode()
        except (KeyError, StopIteration, UnicodeError):
            raise CannotAppend("is laid out in an unusual way") from None
        for part in old.infolist():
            new.writestr(part, xml if part.filename == target else old.read(part))
    return out.getvalue()


def _part_of(archive: zipfile.ZipFile, title: str) -> str:
    """The name of a worksheet's XML in the archive."""
    listed = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    sheet = next(each for each in listed if each.get("name") == title)
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _splice(xml: str, cells: Cells) -> str:
    """A worksheet's XML with the cells in it. Each takes the style that its place had."""
    from openpyxl.utils import get_column_letter, range_boundaries

    for merged in _elements("mergeCell", xml):
        left, top, right, bottom = range_boundaries(_attribute(merged, "ref"))
        if any(top <= row <= bottom and left <= column <= right for row, column in cells):
            raise CannotAppend("has merged cells under its last row")
    data = next(iter(_elements("sheetData", xml)))
    prefix, rows = data["prefix"], _numbered(_elements("row", data["body"] or ""))
    spans = [
        [_attribute(col, key) for key in ("min", "max", "style")] for col in _elements("col", xml)
    ]
    written = {number: row[0] for number, row in rows.items()}
    by_row: dict[int, dict[int, Any]] = {}
    for (number, column), value in cells.items():
        by_row.setdefault(number, {})[column] = value
    for number, values in by_row.items():
        row = rows.get(number)
        old = _numbered(_elements("c", row["body"] or "")) if row else {}
        own = {column: cell[0] for column, cell in old.items()}
        for column, value in values.items():
            if column in old:
                style = _attribute(old[column], "s")
            elif row and _attribute(row, "customFormat") in ("1", "true"):
                style = _attribute(row, "s")
            else:
                style = next((s for low, high, s in spans if int(low) <= column <= int(high)), "")
            own[column] = _cell(prefix, f"{get_column_letter(column)}{number}", style, value)
        kept = re.sub(r"""\s(r|spans)=["'][^"']*["']""", "", row["attributes"]) if row else ""
        written[number] = f'<{prefix}row r="{number}"{kept}>{_in_order(own)}</{prefix}row>'
    body = f"<{prefix}sheetData>{_in_order(written)}</{prefix}sheetData>"
    head = xml[: data.start()]
    for size in _elements("dimension", head):  # Some readers stop where it says.
        width = range_boundaries(_attribute(size, "ref"))[2] or 1
        corner = get_column_letter(max(width, *(column for _, column in cells)))
        head = head.replace(size[0], f'<{prefix}dimension ref="A1:{corner}{max(written)}"/>')
    return head + body + xml[data.end() :]


def _cell(prefix: str, place: str, style: str, value: Any) -> str:
    start = f'<{prefix}c r="{place}" s="{style or 0}"'
    if isinstance(value, int | float | Decimal):
        kind, number = ("b", int(value)) if isinstance(value, bool) else ("n", value)
        return f'{start} t="{kind}"><{prefix}v>{number}</{prefix}v></{prefix}c>'
    text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
    text = escape(text, {"\r": "&#13;"})
    inline = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
    return f'{start} t="inlineStr">{inline}</{prefix}c>'


def _elements(tag: str, xml: str) -> list[re.Match[str]]:
    """Each element of a kind that never holds another of its kind."""
    start = rf"<(?P<prefix>(?:\w+:)?){tag}(?P<attributes>(?:\s[^>]*?)?)"
    return list(re.finditer(rf"{start}(?:/>|>(?P<body>.*?)</(?P=prefix){tag}>)", xml, re.DOTALL))


def _attribute(element: re.Match[str], name: str) -> str:
    found = re.search(rf"""\s{name}=["']([^"']*)""", element["attributes"])
    return found[1] if found else ""


def _numbered(elements: Sequence[re.Match[str]]) -> dict[int, re.Match[str]]:
    """Rows by number, or cells by column. One that states no place follows the one before."""
    from openpyxl.utils import coordinate_to_tuple

    found, number = {}, 0
    for element in elements:
        place = _attribute(element, "r") or str(number + 1)
        number = int(place) if place.isdigit() else coordinate_to_tuple(place)[1]
        found[number] = element
    return found


def _in_order(parts: Mapping[int, str]) -> str:
    return "".join(parts[key] for key in sorted(parts))
