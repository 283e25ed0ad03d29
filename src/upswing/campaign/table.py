"""Finding a campaign's columns in a file, and reading its rows as experiments."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from upswing.campaign.config import Config, Parameter
from upswing.campaign.numbers import Measurement, NotANumber, Numbers, meanings
from upswing.campaign.sheets import Row, Sheet, Uncalculated, escape_formula, is_blank
from upswing.campaign.tolerance import DOSING_ERROR
from upswing.constraints.spelling import hint, normalise
from upswing.distributions import BaseDistribution
from upswing.exceptions import CampaignError
from upswing.history import FrozenTrial
from upswing.trial import measured_trial

RESULT_WORDS = dict.fromkeys(["failed", "fail", "failure"], "failed") | dict.fromkeys(
    ["", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "pending"], "unmeasured"
)
"""What a result's cell may say in place of a number, keyed by `word_of`."""
AMBIGUOUS_WORDS = {"trace", "traces", "tr", "nd", "n/d", "nr", "bdl", "<lod", "<loq", "quant"}
"""Words that may stand for a number, or for no measurement. A campaign has to declare them."""
_QUANTITY = re.compile(r"[\W_]*(?!1 ?/)\d")
"""The start of a cell that holds an amount, which a unit such as 1/s does not."""
_MOST_UNITS_ROWS = 3
_PLUS_MINUS = re.compile(r"^[\s']*(\u00b1|\+/?-)")
_NO_ERROR = {"#div/0!", *AMBIGUOUS_WORDS}
"""What stands for an unknown standard error. A spreadsheet gives the first for a lone replicate."""


@dataclass(frozen=True)
class Experiment:
    """One row of a table, with its values as they were written down."""

    row: int
    params: dict[str, Any]
    """A row with no result may lack the conditions, which have yet to be measured."""
    results: dict[str, float]
    """Only what was measured."""
    failed: bool
    standard_errors: dict[str, float] = field(default_factory=dict)
    """Of the results that have an error bar."""
    cost: float | None = None

    @property
    def is_pending(self) -> bool:
        return not self.results and not self.failed

    def trial(
        self, config: Config, setting: Mapping[str, Any], space: Mapping[str, BaseDistribution]
    ) -> FrozenTrial:
        """The row as a trial of the campaign's study, with the setting that it counts as."""
        trial = measured_trial(
            setting,
            space,
            config.values(self.results),
            config.misses(self.results),
            self.failed,
            standard_errors=config.standard_errors(self.standard_errors),
        )
        trial.user_attrs["row"], trial.cost = self.row, self.cost
        trial.constraint_errors = config.constraint_errors(self.results, self.standard_errors)
        return trial


@dataclass(frozen=True)
class Table:
    """The rows under a header, and where some named columns stand in them."""

    sheet: Sheet
    header: Row
    columns: dict[str, int]
    units: list[Row]
    """Rows right under the header that give units or types, and no data."""
    rows: list[Row]
    """The other rows under the header, without repeats of the header or the units."""
    last_row: int
    """The number of the last row that holds anything."""
    numbers: Numbers

    @classmethod
    def find(
        cls,
        sheets: Sequence[Sheet],
        names: Sequence[str],
        label: str,
        config: Config | None = None,
        optional: Collection[str] = (),
    ) -> Self:
        """The table under the first row that has most of the names. Only some are optional."""
        headers = [(s, row, _columns(row[1], names)) for s in sheets for row in s.top]
        if not headers:
            raise CampaignError(f"{label} is empty.")
        sheet, header, found = max(headers, key=lambda each: len(each[2]))
        if missing := [name for name in names if name not in found and name not in optional]:
            spare = [str(c) for k, c in enumerate(header[1]) if [k] not in found.values()]
            raise sheet.error(
                header[0], None, f"the header lacks {missing}.{hint(missing[0], spare)}"
            )
        titles = {s.title for s, _, each in headers if found and len(each) == len(found)}
        if len(titles) > 1:
            listed = sorted(map(str, titles))
            way = 'sheet = "NAME"' if len(optional) == len(names) else "--sheet"
            raise CampaignError(f"{label} has the table on the sheets {listed}. Pick one by {way}.")
        if twice := [name for name, places in found.items() if len(places) > 1]:
            raise sheet.error(
                header[0], twice[0], "there are two columns of this name. Rename one."
            )
        columns = {name: found[name][0] for name in names if name in found}

        def cells_of(row: Row) -> list[Any]:
            return [cell_of(row, k) for k in columns.values()]

        rows = [row for row in [*sheet.top, *sheet.rest] if row[0] > header[0]]
        first = [row for row in rows[:_MOST_UNITS_ROWS] if not all(map(is_blank, cells_of(row)))]
        units = list(itertools.takewhile(lambda r: _gives_units(r, rows, columns, config), first))
        headings = [cells_of(row) for row in (header, *units)]
        last_row = [header, *rows][-1][0]
        rows = [row for row in rows if cells_of(row) not in headings]
        cells = {name: [cell_of(row, k) for row in rows] for name, k in columns.items()}
        in_percent = {
            name
            for name, k in columns.items()
            if any("%" in str(cell_of(row, k)) for row in (header, *units))
            or (_may_be_percent(name, config) and _all_in_percent(cells[name]))
        }
        numbers = Numbers(cells, sheet.separator, in_percent)
        return cls(sheet, header, columns, units, rows, last_row, numbers)

    def experiments(self, config: Config) -> Iterator[Experiment]:
        """One for each row with anything in the campaign's columns."""
        readers = {name: self._reader(name, each) for name, each in config.parameters.items()}
        words = RESULT_WORDS | {word_of(word): to for word, to in config.result_words.items()}
        context, error_columns = config.context, config.error_columns
        extra = config.extra_cost_column
        for row in self.rows:
            cells = {name: cell_of(row, k) for name, k in self.columns.items()}
            if all(map(is_blank, cells.values())):
                continue
            self.sheet.check_width(row, self.header)
            params, results, errors, failed = {}, {}, dict[str, float](), False
            for name, cell in cells.items():
                try:
                    if name in readers:
                        if name not in context or not is_unmeasured(cell, config.parameters[name]):
                            params[name] = readers[name](cell)
                    elif name in error_columns.values():
                        if (error := self._standard_error(cell, name, words)) is not None:
                            errors |= {n: error for n, c in error_columns.items() if c == name}
                    elif isinstance(meaning := words.get(word_of(cell)), str):
                        failed |= meaning == "failed"
                    elif meaning is not None:
                        results[name] = meaning
                    else:
                        results[name], error, _ = self._result(cell, name, config)
                        errors = errors if error is None else {name: error} | errors
                except ValueError as cause:
                    raise self.sheet.error(row[0], name, str(cause)) from None
            if (cost := (params | results).get(config.cost or "")) is not None and cost < 0:
                raise self.sheet.error(row[0], config.cost, "a cost cannot be negative.")
            results = {n: each for n, each in results.items() if n not in extra}
            if (results or failed) and (lacking := [n for n in context if n not in params]):
                raise self.sheet.error(
                    row[0], lacking[0], "a row with results needs its conditions."
                )
            yield Experiment(row[0], params, results, failed, errors, cost)

    def other_cells(self, number: int, taken: Sequence[str]) -> dict[str, Any]:
        """A row's cells by their header, except under the names that are taken."""
        row = self.rows[bisect.bisect_left(self.rows, number, key=lambda each: each[0])]
        keys = {normalise(name) for name in taken}
        return {
            str(name).strip(): _portable(cell_of(row, k))
            for k, name in enumerate(self.header[1])
            if not is_blank(name) and k not in self.columns.values() and normalise(name) not in keys
        }

    def choices_for(self, cell: Any, name: str, choices: Sequence[Any]) -> list[Any]:
        """The choices that a cell of this column may mean."""
        if len(matches := matching_choices(str(cell).strip(), choices)) != 1:
            with suppress(ValueError):
                return _dosed_levels(self.numbers.read(cell, name), choices) or matches
        return matches

    def _standard_error(self, cell: Any, name: str, words: Collection[str]) -> float | None:
        if word_of(cell) in words or word_of(cell) in _NO_ERROR:
            return None
        bare = _PLUS_MINUS.sub("", cell) if isinstance(cell, str) else cell
        if (error := self.numbers.measurement(bare, name).value) < 0:
            raise ValueError(
                "a standard error cannot be negative. Leave it empty if it is unknown."
            )
        return error

    def _result(self, cell: Any, name: str, config: Config) -> Measurement:
        if word_of(cell) in AMBIGUOUS_WORDS:
            cells = (cell_of(row, self.columns[name]) for row in self.rows)
            unclear = {word_of(each): str(each).strip() for each in cells}
            undeclared = AMBIGUOUS_WORDS - set(map(word_of, config.result_words))
            lines = "".join(f'\n"{text}" = 0' for key, text in unclear.items() if key in undeclared)
            raise ValueError(
                f"{cell.strip()!r} is ambiguous. In the campaign file, declare it as a number, "
                f'"unmeasured" or "failed". For example:\n[result_words]{lines}'
            )
        try:
            found = self.numbers.measurement(cell, name)
        except NotANumber as error:
            raise ValueError(
                f"{error} A result is a number, empty, 'failed' or one of the [result_words]."
            ) from None
        limits = config.outcomes[name].limits(name).values() if name in config.outcomes else ()
        if (found.side, found.value) in limits:  # ">55" does not meet a limit of 55.
            return Measurement(math.nextafter(found.value, found.side * math.inf), *found[1:])
        return found

    def _reader(self, name: str, parameter: Parameter) -> Callable[[Any], Any]:
        distribution, known = parameter.distribution(), dict[tuple[type, Any], Any]()
        fix = "add it to choices or, if it is not to be suggested, to retired"

        def read(cell: Any) -> Any:
            if is_blank(cell):
                raise ValueError("it is empty, and every row needs all its parameters.")
            if parameter.choices is not None:
                if (type(cell), cell) not in known:
                    matches = self.choices_for(cell, name, parameter.known)
                    known[type(cell), cell] = only_match(cell, matches, parameter.known, fix)
                return known[type(cell), cell]
            number = self.numbers.read(cell, name)
            try:
                # What was done is not always the whole number that was planned.
                if parameter.type == "int" and number % 1 and (number > 0 or not parameter.log):
                    return float(number)
                return distribution.cast(number)
            except ValueError as error:
                raise ValueError(f"{error}.") from None

        return read


def cell_of(row: Row, column: int) -> Any:
    return row[1][column] if column < len(row[1]) else None


def word_of(cell: Any) -> str:
    """A cell's text without case, spaces or the dots of an abbreviation: N.A. gives na."""
    text = "" if cell is None else "".join(str(cell).casefold().split())
    return text if any(map(str.isdigit, text)) else text.replace(".", "")


def is_unmeasured(cell: Any, parameter: Parameter) -> bool:
    """Whether a parameter's cell is empty, or holds a word such as n/a that is no choice."""
    if RESULT_WORDS.get(word_of(cell)) != "unmeasured":
        return False
    return is_blank(cell) or not matching_choices(str(cell).strip(), parameter.known)


def _portable(cell: Any) -> Any:
    """The cell as a number, if that keeps every character of it, and otherwise as text."""
    if cell is None or isinstance(cell, Uncalculated):
        return None
    if isinstance(cell, bool):
        return cell
    text = str(cell).removesuffix(" 00:00:00")
    numbers = meanings(text).values() if len(text) < 16 else ()
    return next((number for number in numbers if str(number) == text), text)


def _gives_units(
    row: Row, rows: Sequence[Row], columns: Mapping[str, int], config: Config | None
) -> bool:
    """Whether no cell of the row could be data: an amount, a choice, or a word for a result."""
    for name, k in columns.items():
        if is_blank(cell := cell_of(row, k)):
            continue
        word = word_of(cell)
        if not isinstance(cell, str) or _QUANTITY.match(cell) or RESULT_WORDS.get(word) == "failed":
            return False
        if config is None:
            others = (other for other in rows if other[1] != row[1])
            is_data = word not in RESULT_WORDS and any(cell_of(o, k) == cell for o in others)
        elif name in config.parameters:
            is_data = bool(matching_choices(cell.strip(), config.parameters[name].known))
        else:
            is_data = word in map(word_of, config.result_words)
        if is_data:
            return False
    return True


def _may_be_percent(name: str, config: Config | None) -> bool:
    """Whether 85% may be read as 85: no range, limit or target could be meant as a fraction."""
    if config is None or (objective := config.objectives.get(name)) is None:
        return config is None or (name not in config.parameters and name not in config.outcomes)
    sizes = [abs(x) for x in (objective.target, *objective.range) if x and math.isfinite(x)]
    return name not in config.outcomes and max(sizes, default=math.inf) > 1


def _all_in_percent(cells: Sequence[Any]) -> bool:
    return all("%" in str(cell) for cell in cells if _QUANTITY.match(str(cell)))


def _columns(cells: Sequence[Any], names: Sequence[str]) -> Mapping[str, list[int]]:
    """Where each name stands: as it is written or, failing that, in any case and spacing."""
    texts = ["" if cell is None else str(cell).strip()[:500] for cell in cells]
    loose: dict[str, list[int]] = {}
    for k, text in enumerate(texts):
        if text not in names:
            loose.setdefault(normalise(text.removeprefix("'")), []).append(k)
    keys, found = [normalise(name) for name in names], {}
    for name, key in zip(names, keys, strict=True):
        exact = [k for k, text in enumerate(texts) if text == name]
        if places := exact or (loose.get(key) if keys.count(key) == 1 else None):
            found[name] = places
    return found


def matching_choices(text: str, choices: Sequence[Any]) -> list[Any]:
    """Those that match as written or, failing that, in any case and spacing, or as numbers."""
    numbers = set(meanings(text).values())
    tests: list[Callable[[str], bool]] = [
        lambda choice: text in (choice, escape_formula(choice)),
        lambda choice: normalise(choice) == normalise(text),
        lambda choice: bool(numbers & set(meanings(choice).values())),
    ]
    found = ([choice for choice in choices if test(str(choice))] for test in tests)
    return next(filter(None, found), [])


def only_match(cell: Any, matches: Sequence[Any], choices: Sequence[Any], fix: str) -> Any:
    """The one choice that a cell matches, or ``ValueError``. The fix is for a new choice."""
    if len(matches) == 1:
        return matches[0]
    text = str(cell).strip()[:80]
    if matches:
        raise ValueError(f"{text!r} is ambiguous: it could be any of {matches}.")
    raise ValueError(
        f"{text!r} is not one of the choices {choices[:20]}.{hint(text, map(str, choices))} "
        f"If it is right, {fix}."
    )


def _dosed_levels(number: float, choices: Sequence[Any]) -> list[Any]:
    """The numeric choices that the number misses by a dosing error, far less than their gaps."""
    levels = sorted(choice for choice in choices if type(choice) in (int, float))
    gap = min((b - a for a, b in itertools.pairwise(levels)), default=math.inf)
    return [v for v in levels if abs(number - v) <= min(DOSING_ERROR * abs(v), gap / 10)]
