"""Guessing a campaign file from a table."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from upswing.campaign.names import normalise
from upswing.campaign.numbers import meanings
from upswing.campaign.sheets import Row, Sheet, is_blank
from upswing.campaign.table import FAILED, UNMEASURED, Table, cell_of
from upswing.exceptions import CampaignError

_LABEL = re.compile(
    r"|#|no\.?|nr\.?|.*\b(id|index)|entry|run|row|trial|sample|experiment|unnamed.*"
)
_REMARK = re.compile(r"(notes?|comments?|remarks?|operator|date|timestamp)\b.*")
_UNWANTED = re.compile(r"loss|cost|error|instab|impur|defect|latency|perplex|ppl|rmse|mse|\btime")
_RESULT = re.compile(r"\b(yield|score|loss|accuracy|purity|conversion|selectivity|cost)\b")
_MOST_CHOICES = 50
_INTRODUCTION = "# A draft. Check the ranges, and which columns are results and in which direction."


def infer_config(sheets: Sequence[Sheet], label: str, objectives: Sequence[str] = ()) -> str:
    """Unless objectives are named, they are the last numeric column and any that look like one."""
    table = _table(sheets, label)
    columns = {name: [cell_of(row, k) for row in table.rows] for name, k in table.columns.items()}
    numbers = {name: _numbers(table, name, cells) for name, cells in columns.items()}
    skipped = {n: why for n in columns if (why := _why_unused(n, columns[n], numbers[n]))}
    by_key = {normalise(name): name for name in columns}
    if unknown := [name for name in objectives if normalise(name) not in by_key]:
        raise CampaignError(f"{label} has no column {unknown[0]!r}, only {list(columns)}.")
    measured = [name for name in columns if numbers[name] is not None and name not in skipped]
    chosen = [by_key[normalise(name)] for name in objectives]
    # Only a result can be missing from a row, or say that it failed.
    chosen = chosen or [
        n
        for n in measured
        if len(numbers[n] or ()) < len(table.rows) or n == measured[-1] or _RESULT.search(n.lower())
    ]
    inputs = [name for name in columns if name not in chosen and name not in skipped]
    if not chosen or not inputs:
        raise CampaignError(f"{label} needs a column of settings, and one of results in numbers.")
    amounts = {name: column for name in inputs if (column := numbers[name])}
    lines = [_INTRODUCTION, *_mixture(amounts, len(table.rows)), "", "[parameters]"]
    lines += [f"{_key(n)} = {{ {_parameter(columns[n], numbers[n])} }}" for n in inputs]
    lines += [f"# {_key(n)} is left out: {why}." for n, why in skipped.items() if n not in chosen]
    lines += ["", "[objectives]"]
    lines += [
        f'{_key(n)} = "{"minimize" if _UNWANTED.search(n.lower()) else "maximize"}"' for n in chosen
    ]
    return "\n".join([*lines, "", "[outcomes]", "# viscosity = { max = 55 }", ""])


def _table(sheets: Sequence[Sheet], label: str) -> Table:
    """The header is the first row of words that is as wide as most of the rows below it."""

    def merit(sheet: Sheet, k: int) -> tuple[int, int]:
        names, below = _names(sheet.top[k]), sheet.top[k + 1 :]
        fitting = sum(len(names) / 2 < len(row[1]) <= len(sheet.top[k][1]) for row in below)
        is_words = not any(meanings(name) for name in names)
        return is_words * (len(names) > 1) * len(names) * fitting, -k

    places = [(sheet, k) for sheet in sheets for k in range(len(sheet.top))]
    best = max(places, key=lambda place: merit(*place), default=None)
    if best is None or not merit(*best)[0]:
        raise CampaignError(f"{label} has no header row with rows of results under it.")
    return Table.find([best[0]], _names(best[0].top[best[1]]), label)


def _names(row: Row) -> list[str]:
    return list(dict.fromkeys(str(cell).strip() for cell in row[1] if not is_blank(cell)))


def _numbers(table: Table, name: str, cells: Sequence[Any]) -> list[float] | None:
    """The column's numbers, or None if it is mostly words."""
    found, errors = [], []
    for row, cell in zip(table.rows, cells, strict=True):
        if not is_blank(cell) and str(cell).strip().casefold() not in FAILED | UNMEASURED:
            try:
                found.append(table.numbers.read(cell, name))
            except ValueError as error:
                errors.append(table.sheet.error(row[0], name, str(error)))
    if errors and len(found) > 4 * len(errors):
        raise errors[0]
    return found if found and not errors else None


def _why_unused(name: str, cells: Sequence[Any], numbers: list[float] | None) -> str | None:
    if _REMARK.fullmatch(name.lower()):
        return "it holds remarks"
    distinct = {normalise(cell) for cell in cells}
    is_counter = (
        numbers is not None
        and len(numbers) > 3
        and numbers == [numbers[0] + k for k in range(len(numbers))]
    )
    if (
        len(distinct) == len(cells)
        and _LABEL.fullmatch(name.lower())
        and (is_counter or not numbers)
    ):
        return "it only labels the rows"
    if numbers is None and any(map(is_blank, cells)):
        return "some of its cells are empty"
    if numbers is None and (len(distinct) > _MOST_CHOICES or len(distinct) == len(cells) > 8):
        return "its cells hardly repeat"
    return None


def _parameter(cells: Sequence[Any], numbers: list[float] | None) -> str:
    if numbers is None:
        spellings: dict[str, str] = {}
        for text, _ in Counter(str(cell).strip() for cell in cells).most_common():
            spellings.setdefault(normalise(text), text)
        return f"choices = [{', '.join(map(_quoted, sorted(spellings.values())))}]"
    whole = all(float(number).is_integer() for number in numbers)
    low, high = (int(end) if whole else end for end in (min(numbers), max(numbers)))
    is_log = low > 0 and high >= 100 * low and sorted(numbers)[len(numbers) // 2] < high / 5
    return f"low = {low}, high = {high}" + ', type = "int"' * whole + ", log = true" * is_log


def _mixture(columns: dict[str, list[float]], rows: int) -> list[str]:
    """A constraint for the first neighbouring columns that always add up to about 1 or 100."""
    names = [
        name for name, column in columns.items() if len(column) == rows > 3 and "`" not in name
    ]
    for start, stop in itertools.combinations(range(min(len(names), 40) + 1), 2):
        if len(parts := names[start:stop]) < 2 or any(len(set(columns[n])) < 2 for n in parts):
            continue
        sums = np.sum([columns[name] for name in parts], axis=0).round(9)
        if any(np.abs(sums / whole - 1).max() < 0.02 for whole in (1, 100)):
            total = " + ".join(name if name.isidentifier() else f"`{name}`" for name in parts)
            bounds = [f">= {sums.min()}", f"<= {sums.max()}"] if np.ptp(sums) else [f"== {sums[0]}"]
            return [
                f"parameter_constraints = [{', '.join(_quoted(f'{total} {b}') for b in bounds)}]"
            ]
    return []


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
