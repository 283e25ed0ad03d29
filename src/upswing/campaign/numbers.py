"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, cast

from upswing.campaign.sheets import Uncalculated

_SPACES = " \u00a0\u202f\u2009'\u2019"
_LOOKALIKES = {0x2212: "-"} | {code + 0xFEE0: chr(code) for code in b"0123456789+-.,"}
"""The minus sign, and full-width forms."""
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def meanings(text: str) -> dict[str, float]:
    """What the text is under each decimal mark that makes a number of it."""
    text = text.strip().removeprefix("'").translate(_LOOKALIKES)
    found = {}
    for mark, form in _FORMS.items():
        if len(text) < 100 and form.fullmatch(text):
            plain = re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", ".")
            found[mark] = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    return found


class Numbers:
    """Reads the numbers of one table. 1,234 and 1.234 take their meaning from the other cells."""

    def __init__(self, columns: Mapping[str, Iterable[Any]], separator: str | None) -> None:
        self._marks: dict[str, set[str]] = {}
        self._groups_digits = False
        for name, cells in columns.items():
            texts = {cell for cell in cells if isinstance(cell, str)}
            plain = {text: next(iter(found)) for text in texts if len(found := meanings(text)) == 1}
            self._marks[name] = set(plain.values())
            self._groups_digits |= any("." in text and "," in text for text in plain)
        self._all, self._separator = set[str]().union(*self._marks.values()), separator

    @property
    def mark(self) -> str:
        """The decimal mark to write."""
        return "," if self._all == {","} or (not self._all and self._separator == ";") else "."

    def read(self, cell: Any, column: str) -> float:
        """Raises ``ValueError`` with the cause."""
        if isinstance(cell, Uncalculated):
            raise ValueError("its formula has no saved result. Open the workbook and save it.")
        value: Any
        if isinstance(cell, str):
            # A per cent sign only repeats what the header says.
            found = meanings(cell.strip().removesuffix("%") if "%" in column else cell)
            value = self._choose(cell, found, column) if found else None
        else:
            value = cell if isinstance(cell, Real) and not isinstance(cell, bool) else None
        if value is None or not math.isfinite(value):
            raise ValueError(f"{str(cell)[:80]!r} is not a number.")
        return cast(float, value)

    def _choose(self, text: str, found: dict[str, float], column: str) -> float:
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        own = "." if "." in text else ","
        usual = "," if self._separator == ";" else "."
        marks = self._marks.get(column) or self._all or {usual}
        if marks == {own}:
            return found[own]
        # To take the mark as a separator of thousands needs more than the lack of other evidence.
        is_sure = self._groups_digits or (self._separator == "," == own)
        if len(marks) == 1 and self._all == marks and is_sure:
            return found[next(iter(marks))]
        large = max(found.values(), key=abs)
        raise ValueError(
            f"{text.strip()!r} is ambiguous. Write {large} for thousands, "
            f"or {text.strip()}0 if the mark is a decimal one."
        )
