"""A campaign file in the making: what a table shows, and what the user has said about it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from upswing.campaign.choices import matching_name
from upswing.campaign.numbers import meanings
from upswing.campaign.survey import Column, Mixture, Survey
from upswing.campaign.table import word_of
from upswing.constraints.spelling import hint
from upswing.exceptions import CampaignError

OPEN = "?"
"""Stands for an answer that is still to be given. No campaign accepts it."""
_MOST_LEVELS = 5


@dataclass
class Draft:
    """The user's answers about a table. Whatever is not answered stays a question in the file."""

    survey: Survey
    parameters: list[Column] = field(default_factory=list)
    objectives: dict[Column, Any] = field(default_factory=dict)
    """Each one's goal as the campaign file has it, or `OPEN`."""
    meanings: dict[str, float | str] = field(default_factory=dict)
    """What the words in the objectives' cells mean."""

    def column(self, name: str) -> Column:
        """The column of this name, in any letter case and spacing."""
        names = {each.name: each for each in self.survey.columns}
        if found := matching_name(name, names):
            return names[found]
        raise CampaignError(
            f"{self.survey.label} has no column {name!r}, only {list(names)}.{hint(name, names)}"
        )

    def choose_objectives(self, columns: Sequence[Column]) -> None:
        """Say which results are to be improved. Their goals are still open."""
        for column in columns:
            if column.error and not column.may_be_result:
                raise column.error
            if column in self.parameters:
                raise CampaignError(f"{column.name} cannot be a parameter and an objective.")
        if len(set(columns)) == len(self.survey.columns):
            raise CampaignError("All the columns would be objectives. Leave one that you set.")
        self.objectives = dict.fromkeys(columns, OPEN)

    def choose_parameters(self, columns: Sequence[Column]) -> None:
        """Say which columns are set for an experiment."""
        for column in columns:
            if column.mistake:
                raise column.mistake
            if column in self.objectives:
                raise CampaignError(f"{column.name} cannot be a parameter and an objective.")
            if not column.levels:
                raise CampaignError(f"{column.name} is empty, so it gives no range.")
        self.parameters = [each for each in self.survey.columns if each in columns]

    def set_goal(self, column: Column, goal: str) -> None:
        """The goal is "maximize", "minimize", the start of either, or a target."""
        word = goal.strip().lower().replace("mise", "mize")
        directions = [each for each in ("maximize", "minimize") if each.startswith(word)]
        if len(directions) == 1:
            self.objectives[column] = directions[0]
        else:
            self.objectives[column] = {"target": _number(goal, "maximize, minimize")}

    def set_meaning(self, word: str, meaning: str) -> None:
        """The meaning is a number, "unmeasured" or "failed"."""
        state = meaning.strip().lower()
        is_state = state in ("unmeasured", "failed")
        self.meanings[word] = state if is_state else _number(meaning, "unmeasured, failed")

    @property
    def words(self) -> list[str]:
        """The words in the objectives' cells that need a meaning."""
        spellings = {word_of(word): word for column in self.objectives for word in column.words}
        return list(spellings.values())

    @property
    def is_settled(self) -> bool:
        answers = [*self.objectives.values(), *(self.meanings.get(w, OPEN) for w in self.words)]
        return bool(self.parameters and self.objectives) and OPEN not in answers

    @property
    def candidates(self) -> list[Column]:
        """The parameters or, until they are chosen, the columns that may be."""
        return self.parameters or [c for c in self.survey.columns if c not in self.objectives]

    def doubt(self, column: Column) -> str | None:
        """What the cells show that speaks against a column as a parameter."""
        if column.mistake:
            return f"has a cell that cannot be read ({column.mistake})"
        filled = len(column.values) - column.values.count(None)
        if len(column.levels) < 2:
            return "never changes" if filled else "is empty"
        if 2 * filled < len(column.values):
            return "is empty in most rows"
        if any(column in mixture.parts for mixture in self.survey.mixtures):
            return None
        if filled > 4 and np.all(np.diff(column.numbers) == 1):
            return "counts the rows"
        if not column.is_numeric and len(column.levels) == filled > 4:
            return "has other text in every row"
        leader = self.survey.leader(column, self.candidates)
        return f"follows from {leader.name}" if leader else None

    def parameter(self, column: Column) -> dict[str, Any]:
        """A column's entry under [parameters]. It allows no more than the rows have shown."""
        if not column.is_numeric:
            return {"choices": column.levels}
        mixture = next((each for each in self.survey.mixtures if column in each.parts), None)
        numbers = np.delete(column.numbers, mixture.misses if mixture else [])
        values = [_plain(number) for number in numbers.tolist() if not math.isnan(number)]
        levels = sorted(set(values))
        if len(levels) == 1 or (not mixture and len(levels) <= min(_MOST_LEVELS, len(values) / 2)):
            return {"choices": levels}
        low = levels[0]
        high = levels[-1]
        entry: dict[str, Any] = {"low": low, "high": high}
        if not mixture and 0 < 100 * low <= high and statistics.median(values) < high / 5:
            entry["log"] = True
        if not mixture and all(isinstance(level, int) for level in levels):
            entry["type"] = "int"
        return entry

    def constraint(self, mixture: Mixture) -> str | None:
        """What a mixture asks of the parameters. A part that is not set takes up the rest."""
        names = [each.name for each in mixture.parts if each in self.candidates]
        if len(names) < 2 or any(each in self.objectives for each in mixture.parts):
            return None
        terms = [name if name.isidentifier() else f"`{name}`" for name in names]
        relation = "==" if len(names) == len(mixture.parts) else "<="
        return f"{' + '.join(terms)} {relation} {_plain(mixture.total)}"


def _number(text: str, alternatives: str) -> float:
    found = meanings(text)
    if not found:
        raise CampaignError(f"{text.strip()!r} is not {alternatives} or a number.")
    if "," in text and len(set(found.values())) > 1:
        raise CampaignError(f"{text.strip()!r} is ambiguous. Write the number with no comma.")
    return next(iter(found.values()))


def _plain(number: float) -> float:
    """A whole number as an int."""
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
