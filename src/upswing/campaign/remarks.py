"""Remarks about the rows of a table, which are logged as warnings."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from upswing.history import FrozenTrial
from upswing.logging import get_logger

logger = get_logger(__name__)

_MOST_NAMED = 10


class RowName(NamedTuple):
    """Where a person finds a row."""

    sheet: str | None
    """Its worksheet, if the table has several."""
    number: int

    @classmethod
    def of(cls, trial: FrozenTrial) -> Self:
        """That of a trial in a table's study."""
        return cls(trial.user_attrs.get("sheet"), trial.user_attrs["row"])

    def __str__(self) -> str:
        return str(self.number) if self.sheet is None else f"{self.number} of {self.sheet!r}"


def listed(rows: Sequence[RowName | int]) -> str:
    """The first few of these rows, as in "rows 2, 3"."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    more = ", ..." if len(rows) > _MOST_NAMED else ""
    return f"rows {', '.join(map(str, rows[:_MOST_NAMED]))}{more}"


def on_rows(remarks: Iterable[tuple[RowName, str]], where: str = "") -> None:
    """Log a sentence about each of the first rows, and only the names of the rest.

    Args:
        remarks: Each row, with the rest of a sentence that starts with its name.
        where: What to say first, if the rows are not the campaign's own.
    """
    found = list(remarks)
    for row, remark in found[:_MOST_NAMED]:
        logger.warning("%sRow %s %s.", where, row, remark)
    if rest := [row for row, _ in found[_MOST_NAMED:]]:
        logger.warning("%sThe same goes for %d more: %s.", where, len(rest), listed(rest))
