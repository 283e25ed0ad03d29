"""Finding a campaign's columns in a file, and reading their cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from upswing.campaign.config import Config, Parameter
from upswing.campaign.names import escape_formula, hint, normalise
from upswing.campaign.numbers import Numbers, meanings
from upswing.campaign.sheets import Row, Sheet, is_blank
from upswing.exceptions import CampaignError

FAILED = {"failed", "fail", "failure"}
UNMEASURED = {"", "-", "\u2013", "\u2014", "na", "n/a", "nan", "null", "pending"}


@dataclass(frozen=True)
class Experiment:
    row: int
    params: dict[str, Any]
    results: dict[str, float]
    """Only what was measured."""
    failed: bool


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    header: Row
    columns: dict[str, int]
    rows: list[Row]
    numbers: Numbers

    @classmethod
    def find(cls, sheets: Sequence[Sheet], names: Sequence[str], label: str) -> Self:
        """The table under the first row that has all these names."""
        headers = [(s, row, _columns(row[1], names)) for s in sheets for row in s.top]
        if not headers:
            raise CampaignError(f"{label} is empty.")
        sheet, header, found = max(headers, key=lambda each: len(each[2]))
        if missing := [name for name in names if name not in found]:
            spare = [str(c) for k, c in enumerate(header[1]) if [k] not in found.values()]
            raise sheet.error(
                header[0], None, f"the header lacks {missing}.{hint(missing[0], spare)}"
            )
        if len(titles := {s.title for s, _, each in headers if len(each) == len(names)}) > 1:
            listed = sorted(map(str, titles))
            raise CampaignError(
                f"{label} has the table on the sheets {listed}. Pick one by --sheet."
            )
        if twice := [name for name, places in found.items() if len(places) > 1]:
            raise sheet.error(
                header[0], twice[0], "there are two columns of this name. Rename one."
            )
        columns = {name: found[name][0] for name in names}
        rows = [row for row in [*sheet.top, *sheet.rest] if row[0] > header[0]]
        cells = {name: [cell_of(row, k) for row in rows] for name, k in columns.items()}
        return cls(sheet, header, columns, rows, Numbers(cells, sheet.separator))

    def experiments(self, config: Config) -> Iterator[Experiment]:
        """One for each row with anything in the campaign's columns, except a repeated header."""
        readers = {name: self._reader(name, each) for name, each in config.parameters.items()}
        named = [cell_of(self.header, k) for k in self.columns.values()]
        for row in self.rows:
            cells = {name: cell_of(row, k) for name, k in self.columns.items()}
            if all(map(is_blank, cells.values())) or list(cells.values()) == named:
                continue
            self._check_width(row)
            params, results, failed = {}, {}, False
            for name, cell in cells.items():
                try:
                    if name in readers:
                        params[name] = readers[name](cell)
                    elif (word := _word(cell)) in FAILED:
                        failed = True
                    elif word not in UNMEASURED:
                        results[name] = float(self.numbers.read(cell, name))
                except ValueError as error:
                    advice = "" if name in readers else " A result is a number, empty or 'failed'."
                    raise self.sheet.error(row[0], name, f"{error}{advice}") from None
            yield Experiment(row[0], params, results, failed)

    def _check_width(self, row: Row) -> None:
        """An unquoted comma in a cell moves the cells after it, which may still be numbers."""
        if self.sheet.separator == "," and len(row[1]) > len(self.header[1]):
            cause = f"it has {len(row[1])} cells, and the header {len(self.header[1])}."
            fix = "Put quotes around a cell that holds a comma, or name the extra column."
            raise self.sheet.error(row[0], None, f"{cause} {fix}")

    def _reader(self, name: str, parameter: Parameter) -> Callable[[Any], Any]:
        distribution, known = parameter.distribution(), dict[tuple[type, Any], Any]()

        def read(cell: Any) -> Any:
            if is_blank(cell):
                raise ValueError("it is empty, and every row needs all its parameters.")
            if parameter.choices is not None:
                if (type(cell), cell) not in known:
                    known[type(cell), cell] = _choice(cell, parameter.known)
                return known[type(cell), cell]
            number = self.numbers.read(cell, name)
            try:
                return distribution.cast(number)
            except ValueError as error:
                raise ValueError(f"{error}.") from None

        return read


def cell_of(row: Row, column: int) -> Any:
    return row[1][column] if column < len(row[1]) else None


def _word(cell: Any) -> str | None:
    return "" if cell is None else cell.strip().casefold() if isinstance(cell, str) else None


def _columns(cells: Sequence[Any], names: Sequence[str]) -> Mapping[str, list[int]]:
    """Where each name stands: as it is written or, failing that, in any case and spacing."""
    texts = ["" if cell is None else str(cell).strip()[:500] for cell in cells]
    loose: dict[str, list[int]] = {}
    for k, text in enumerate(texts):
        if text not in names:
            loose.setdefault(normalise(text.removeprefix("'")), []).append(k)
    folds, found = [normalise(name) for name in names], {}
    for name, fold in zip(names, folds, strict=True):
        exact = [k for k, text in enumerate(texts) if text == name]
        if places := exact or (loose.get(fold) if folds.count(fold) == 1 else None):
            found[name] = places
    return found


def _choice(cell: Any, choices: Sequence[Any]) -> Any:
    text = str(cell).strip()
    numbers = set(meanings(text).values())
    tests: list[Callable[[Any], bool]] = [
        lambda choice: text in (str(choice), escape_formula(str(choice))),
        lambda choice: normalise(choice) == normalise(text),
        lambda choice: bool(numbers & set(meanings(str(choice)).values())),
    ]
    for test in tests:
        if len(matches := [choice for choice in choices if test(choice)]) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"{text!r} is ambiguous: it could be any of {matches}.")
    advice = hint(text, map(str, choices)) or " Add it to choices, or to retired."
    raise ValueError(f"{text[:80]!r} is not one of the choices {choices[:20]}.{advice}")
