"""Inferring a campaign file from a table of results."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upswing.campaign.numbers import meanings
from upswing.campaign.sheets import Row, Sheet, is_blank
from upswing.campaign.table import AMBIGUOUS_WORDS, RESULT_WORDS, Table, cell_of, word_of
from upswing.constraints.spelling import normalise
from upswing.exceptions import CampaignError

# These match a column's name in lower case, with spaces for underscores.
LABEL = re.compile(
    r"|#|unnamed.*|(.* )?(id|code|barcode)"
    r"|(no|nr|entry|run|row|trial|sample|exp|expt|experiment|reaction|rxn|well|vial|eln|notebook)?"
    r"\.? ?(#|id|index|no|nr|number|name|page)?\.?"
)
_REMARK = re.compile(r"(notes?|comments?|remarks?|operator|date|timestamp)\b.*")
_UNWANTED = re.compile(r"loss|cost|error|instab|impur|defect|latency|perplex|ppl|rmse|mse|\btime")
_OBJECTIVE = re.compile(r"\b(yield|score|loss|accuracy|purity|conversion|selectivity|cost)\b")
_MEASURED = re.compile(
    r"\b(turnover|ton|tof|ee|dr|viscosity|conductivity|strength|hardness|toughness|efficiency"
    r"|absorbance|pdi|recovery|titer|titre|impurity|impurities|latency|rmse|auc|measured)\b"
)
_DERIVED = re.compile(r".*\b(sd|std|stdev|sem|stderr|predicted)\b.*|chance feasible")
_COUNT = re.compile(
    r"\b(n|num|number|count|layers|cycles|steps|epochs|passes|coats|stages|depth|units|trees|leaves"
    r"|estimators|heads|threads|workers|neighbou?rs|iterations|batch size|seed)\b"
)
_ERROR = re.compile(r"\b(sd|std|stdev|sem|stderr)\b")
_CONDITION = re.compile(r"\b(humidity|rh|ambient|room temp\w*|lot)\b")
_STRUCTURE = re.compile(r"smiles|inchi|\bcas\b")

_MOST_CHOICES = 50
_MOST_LEVELS = 5
_INTRODUCTION = "# A draft. Check the ranges, and which columns are results and in which direction."


@dataclass(frozen=True, eq=False)
class _Column:
    name: str
    cells: list[Any]
    numbers: list[float] | None
    """Of the cells that hold one; None if the column is mostly words."""

    @cached_property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")

    @cached_property
    def pattern(self) -> tuple[int, ...]:
        """Each row's level, counted in order of appearance. Twin columns share their pattern."""
        levels: dict[Any, int] = {}
        keys = self.numbers if self.numbers and self.is_full else map(normalise, self.cells)
        return tuple(levels.setdefault(key, len(levels)) for key in keys)

    @cached_property
    def levels(self) -> int:
        return max(self.pattern) + 1

    @property
    def is_full(self) -> bool:
        """Whether every row has a value."""
        if self.numbers is None:
            return not any(map(is_blank, self.cells))
        return len(self.numbers) == len(self.cells)


def infer_config(sheets: Sequence[Sheet], label: str, objectives: Sequence[str] = ()) -> str:
    """The text of a campaign file. A column whose role is in doubt is commented out.

    Unless objectives are named, they are the last numeric column and any that look like one.
    """
    table = _table(sheets, label)
    columns = [_column(table, name) for name in table.columns]
    unused = {c: why for c in columns if (why := _why_unused(c))}
    by_key = {normalise(c.name): c for c in columns}
    if unknown := [name for name in objectives if normalise(name) not in by_key]:
        raise CampaignError(f"{label} has no column {unknown[0]!r}, only {list(table.columns)}.")
    numeric = [c for c in columns if c.numbers and c not in unused]
    results = [by_key[normalise(name)] for name in objectives] or _likely_objectives(numeric)
    inputs = [c for c in columns if c not in results and c not in unused]
    if not results or not inputs:
        raise CampaignError(f"{label} needs a column of settings, and one of results in numbers.")
    parts, total = _mixture([c for c in inputs if c.numbers and c.is_full and "`" not in c.name])
    doubts = {
        c: why for c in inputs if c not in parts and (why := _doubt(c, inputs, results, columns))
    }
    if len(doubts) == len(inputs):  # Something must have been varied.
        del doubts[max(doubts, key=lambda c: c.levels > 1)]

    lines = [_INTRODUCTION]
    if parts:
        names = (c.name if c.name.isidentifier() else f"`{c.name}`" for c in parts)
        lines.append(f"parameter_constraints = [{_quoted(' + '.join(names) + f' == {total}')}]")
    lines += ["", "[parameters]"]
    for c in inputs:
        entry = f"{_key(c.name)} = {_parameter(c, is_part=c in parts)}"
        if _CONDITION.search(c.words) and c not in doubts:
            lines.append(f"# Is {_key(c.name)} measured, and not chosen? Then add: context = true")
        lines += [f"# {doubts[c]} If it is varied, use:", f"# {entry}"] if c in doubts else [entry]
    errors = {c: error for c in results if (error := _error_column(c, results, columns))}
    taken = [*results, *errors.values()]
    lines += [
        f"# {_key(c.name)} is left out: {why}." for c, why in unused.items() if c not in taken
    ]
    lines += ["", "[objectives]"]
    for c in results:
        goal = '"minimize"' if _UNWANTED.search(c.words) else '"maximize"'
        if c in errors:
            goal = f"{{ direction = {goal}, error = {_quoted(errors[c].name)} }}"
        lines.append(f"{_key(c.name)} = {goal}")
    lines.append('# Other forms: { target = 7.0 }, or { direction = "maximize", range = [0, 100] }')
    lines += ["", "[outcomes]", "# viscosity = { max = 55 }", ""]
    typed = {word_of(cell): str(cell).strip() for c in results for cell in c.cells}
    if unclear := [text for word, text in typed.items() if word in AMBIGUOUS_WORDS]:
        lines += [
            "[result_words]",
            '# What do these mean? Give a number, "unmeasured" or "failed".',
        ]
        lines += [*(f"# {_key(text)} = 0" for text in unclear), ""]
    return "\n".join(lines)


def _table(sheets: Sequence[Sheet], label: str) -> Table:
    """The header is the first row of words that is as wide as most of the rows below it."""

    def merit(sheet: Sheet, k: int) -> tuple[int, int]:
        names, below = _names(sheet.top[k]), sheet.top[k + 1 :]
        fitting = sum(len(names) / 2 < len(row[1]) <= len(sheet.top[k][1]) for row in below)
        is_words = not any(meanings(name) for name in names)
        return is_words * (len(names) > 1) * len(names) * fitting, -k

    places = [(sheet, k) for sheet in sheets for k in range(len(sheet.top))]
    best = max(places, key=lambda place: merit(*place), default=None)
    if best is not None and merit(*best)[0]:
        table = Table.find([best[0]], _names(best[0].top[best[1]]), label)
        if table.rows:
            return table
    raise CampaignError(f"{label} has no header row with rows of results under it.")


def _names(row: Row) -> list[str]:
    return list(dict.fromkeys(str(cell).strip() for cell in row[1] if not is_blank(cell)))


def _column(table: Table, name: str) -> _Column:
    cells = [cell_of(row, table.columns[name]) for row in table.rows]
    numbers, errors = [], []
    for row, cell in zip(table.rows, cells, strict=True):
        if (word := word_of(cell)) not in RESULT_WORDS and word not in AMBIGUOUS_WORDS:
            try:
                numbers.append(table.numbers.measurement(cell, name).value)
            except ValueError as error:
                errors.append(table.sheet.error(row[0], name, str(error)))
    column = _Column(name, cells, numbers if numbers and not errors else None)
    is_label = LABEL.fullmatch(column.words) or _REMARK.fullmatch(column.words)
    if errors and len(numbers) > 4 * len(errors) and not is_label:
        raise errors[0]
    return column


def _why_unused(column: _Column) -> str | None:
    """Why the column is surely neither a parameter nor an objective."""
    if _REMARK.fullmatch(column.words):
        return "it holds remarks"
    if _DERIVED.fullmatch(column.words):
        return "it is worked out from the results"
    labels = [normalise(cell) for cell in column.cells if not is_blank(cell)]
    if LABEL.fullmatch(column.words) and len(set(labels)) == len(labels):
        return "it only labels the rows"
    if column.numbers is None and not column.is_full:
        return "some of its cells are empty"
    if column.numbers is None and column.levels > _MOST_CHOICES:
        return "its cells hardly repeat"
    return None


def _likely_objectives(numeric: list[_Column]) -> list[_Column]:
    """Those named like one, those with gaps, and the last unless the results come first."""
    named = [k for k, c in enumerate(numeric) if _OBJECTIVE.search(c.words)]
    last = numeric[-1:] if not named or 2 * named[-1] >= len(numeric) - 1 else []
    # Only a result can be missing from a row, or say that it failed.
    return [c for k, c in enumerate(numeric) if k in named or not c.is_full or c in last]


def _error_column(
    result: _Column, results: list[_Column], columns: list[_Column]
) -> _Column | None:
    """The one that is named as the result's standard deviation, or follows it and has no name."""

    def stem(column: _Column) -> str:
        return re.sub(r"\(.*?\)|\[.*?\]|\b(mean|dev|of)\b|\W", "", _ERROR.sub("", column.words))

    for before, column in zip([None, *columns], columns, strict=False):
        if column in results or not _ERROR.search(column.words) or min(column.numbers or [-1]) < 0:
            continue
        if stem(column) == stem(result) or (before is result and not stem(column)):
            return column
    return None


def _doubt(
    column: _Column, inputs: list[_Column], results: list[_Column], columns: list[_Column]
) -> str | None:
    """A question for the user, if the column may well be no parameter."""
    name, rows, numbers = _key(column.name), len(column.cells), column.numbers
    if column.levels == 1:
        return f"Is {name} fixed? It is the same in every row."
    is_counter = numbers is not None and rows > 3 and bool(np.all(np.diff(numbers) == 1))
    is_unique_text = numbers is None and column.levels == rows > 4
    if LABEL.fullmatch(column.words) or is_counter or is_unique_text:
        return f"Does {name} only label the rows?"
    for other in inputs:
        if other is not column and _restates(column, other, inputs):
            return f"Is {name} another way to write {_key(other.name)}? They always go together."
    if numbers is not None and _looks_measured(column, inputs, results, columns):
        return f"Is {name} a result? Then it goes under [objectives] or [outcomes], or nowhere."
    return None


def _restates(column: _Column, other: _Column, inputs: list[_Column]) -> bool:
    """Whether the two are twins, and the other is the better one to keep: a name, not a formula."""

    def rank(c: _Column) -> tuple[bool, bool, int]:
        return c.numbers is not None, bool(_STRUCTURE.search(c.words)), inputs.index(c)

    # In a few rows, columns can go together by chance.
    is_sure = len(column.cells) - column.levels >= 4 or _STRUCTURE.search(column.words)
    return bool(is_sure) and column.pattern == other.pattern and rank(other) < rank(column)


def _looks_measured(
    column: _Column, inputs: list[_Column], results: list[_Column], columns: list[_Column]
) -> bool:
    """By its name or gaps or, if it hardly repeats, by its place and its values."""
    if not column.is_full or _MEASURED.search(column.words) or _OBJECTIVE.search(column.words):
        return True
    rows, place = len(column.cells), columns.index(column)
    first = min(map(columns.index, results))
    if first < place and 2 * sum(columns.index(c) < first for c in inputs) >= len(inputs):
        return True
    if place != first - 1 or rows < 6 or column.levels < 0.8 * rows:
        return False
    others = [c for c in inputs if c is not column and c.numbers and c.levels > 1]
    if len(others) > 1 and all(c.levels <= rows / 2 for c in others):
        return True
    result = columns[first]
    if not (others and column.numbers and result.numbers and result.is_full and result.levels > 1):
        return False
    return bool(abs(np.corrcoef(column.numbers, result.numbers)[0, 1]) > 0.98)


def _parameter(column: _Column, is_part: bool) -> str:
    if column.numbers is None:
        spellings: dict[str, str] = {}
        for text, _ in Counter(str(cell).strip() for cell in column.cells).most_common():
            spellings.setdefault(normalise(text), text)
        return f"{{ choices = [{', '.join(map(_quoted, sorted(spellings.values())))}] }}"
    is_whole = all(number.is_integer() for number in column.numbers)
    numbers = sorted(int(number) if is_whole else number for number in column.numbers)
    low, high, levels = numbers[0], numbers[-1], sorted(set(numbers))
    ends = f"low = {low}, high = {high}"
    if not is_part and 1 < len(levels) <= min(_MOST_LEVELS, len(numbers) / 2):
        return f"{{ choices = {levels} }}  # Or any value between? Then: {{ {ends} }}"
    is_log = low > 0 and high >= 100 * low and numbers[len(numbers) // 2] < high / 5
    ends += ", log = true" * is_log
    if is_whole and _COUNT.search(column.words):
        return f'{{ {ends}, type = "int" }}'
    if is_whole and not is_part:
        return f'{{ {ends} }}  # Only whole numbers? Then add: type = "int"'
    return f"{{ {ends} }}"


def _mixture(columns: list[_Column]) -> tuple[list[_Column], int]:
    """The neighbouring columns that come nearest to always adding up to 1 or 100, and to which."""
    found = []
    for start, stop in itertools.combinations(range(min(len(columns), 40) + 1), 2):
        parts = columns[start:stop]
        if sum(c.levels > 1 for c in parts) < 2 or len(parts[0].cells) < 4:
            continue
        amounts = np.array([c.numbers for c in parts])
        sums = amounts.sum(axis=0)
        for total in (1, 100):
            miss = round(np.abs(sums / total - 1).max(), 9)
            # A sum can also stay near 100 because its parts hardly vary.
            if miss <= 0.02 and sums.std() < amounts.std(axis=1).max() / 2:
                found.append((miss, len(parts), start, total))
    _, count, start, total = min(found, default=(0, 0, 0, 0))
    return columns[start : start + count], total


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
