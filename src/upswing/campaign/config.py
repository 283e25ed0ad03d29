"""The configuration of a campaign: the schema of its file, and messages for mistakes in it."""

import re
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from upswing.campaign.names import hint
from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from upswing.exceptions import CampaignError

MOST_PARAMETERS = 200
_EXAMPLES = {
    "parameters": 'rate = { low = 0, high = 1 } or solvent = { choices = ["water", "ethanol"] }',
    "objectives": 'yield = "maximize"',
    "outcomes": "viscosity = { max = 55 }",
    "result_words": 'trace = 0.5 or "n.d." = "unmeasured" or exploded = "failed"',
    "parameter_constraints": 'parameter_constraints = ["A + B <= 1"], above the first [section]',
    "cost": 'cost = "hours", above the first [section]',
}


class _Strict(pydantic.BaseModel, extra="forbid", strict=True):
    """No unknown key, and no text in place of a number."""


class Parameter(_Strict):
    """Something that is varied: a range of numbers, or a list of choices."""

    low: Any = None
    high: Any = None
    step: Any = None
    log: bool = False
    type: Literal["float", "int"] = "float"
    choices: list[Any] | None = None
    retired: list[Any] = Field(default_factory=list)
    """Choices that past rows have, and that are not to be suggested."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        listed = {"choices", "retired"}
        if self.choices is not None and (others := self.model_fields_set - listed):
            raise ValueError(f"it has choices, so it cannot have {', '.join(sorted(others))}")
        if self.choices is None and (self.low is None or self.high is None or self.retired):
            raise ValueError("it needs either low and high, or choices")
        if not all(isinstance(each, str | int | float) and each != "" for each in self.known):
            raise ValueError("each choice must be some text, a number, true or false")
        self.distribution()
        return self

    @property
    def known(self) -> list[Any]:
        return [*(self.choices or ()), *self.retired]

    def distribution(self) -> BaseDistribution:
        if self.choices is not None:
            return CategoricalDistribution(self.choices)
        if self.type == "int":
            return IntDistribution(
                self.low, self.high, self.log, 1 if self.step is None else self.step
            )
        return FloatDistribution(self.low, self.high, self.log, self.step)


class Outcome(_Strict):
    """A result that is not optimised, but must stay within limits."""

    min: FiniteFloat | None = None
    max: FiniteFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("it needs min, max or both")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be below max")
        return self

    def limits(self, name: str) -> dict[str, tuple[int, float]]:
        """Constraints by key, as (sign, limit): ``sign * (value - limit)`` must be at most 0."""
        sides = ((">=", -1, self.min), ("<=", 1, self.max))
        return {f"{name} {op} {at}": (sign, at) for op, sign, at in sides if at is not None}


def _american(word: Any) -> Any:
    return word.lower().replace("mise", "mize") if isinstance(word, str) else word


class Config(_Strict):
    """The sections of a campaign file."""

    parameters: dict[str, Parameter] = Field(min_length=1, max_length=MOST_PARAMETERS)
    objectives: dict[
        str, Annotated[Literal["maximize", "minimize"], BeforeValidator(_american)]
    ] = Field(min_length=1)
    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    parameter_constraints: list[str] = Field(default_factory=list)
    cost: str | None = Field(default=None, min_length=1)
    """The column, or the key of a program's output, that says what an experiment cost."""
    result_words: dict[str, FiniteFloat | Literal["unmeasured", "failed"]] = Field(
        default_factory=dict
    )
    """What words such as "trace" mean in a result's cell."""

    @classmethod
    def checked(cls, content: Mapping[str, Any]) -> Self:
        """The configuration, or a `CampaignError` that names each wrong key."""
        try:
            config = cls.model_validate(dict(content))
        except pydantic.ValidationError as error:
            causes = dict.fromkeys(map(_explained, error.errors()[:10]))
            raise CampaignError("\n".join(causes)) from None
        if both := sorted(config.parameters.keys() & {*config.objectives, *config.outcomes}):
            raise CampaignError(f"parameters.{both[0]}: it is listed as a result too. Remove one.")
        parameter = config.parameters.get(config.cost or "")
        if parameter and not all(
            type(level) in (int, float) and level >= 0
            for level in parameter.known or [parameter.low]
        ):
            raise CampaignError(f"cost: the parameter {config.cost!r} is not a number from 0 up.")
        return config

    @property
    def retired(self) -> dict[str, list[Any]]:
        """Each parameter's retired choices, which constraints may still name."""
        return {name: each.retired for name, each in self.parameters.items()}

    @property
    def extra_cost_column(self) -> list[str]:
        """The name of the cost, if there is one and it is no parameter or result as well."""
        named = {*self.parameters, *self.objectives, *self.outcomes}
        return [] if self.cost is None or self.cost in named else [self.cost]


def parse_toml(text: str) -> dict[str, Any]:
    """The sections of a campaign file, or a `CampaignError` with the likely cause."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = lines[int(place[1]) - 1 if place else -1]
        if re.search(r"\r(?!\n)", text):
            advice = "A line ends in CR alone. Save the file with LF or CRLF line endings."
        elif re.search("Cannot (overwrite|declare)|Duplicate", str(error)):
            advice = "A name or a section is there twice."
        elif re.search("[\u2018-\u201e]", line):
            advice = 'Use straight quotes ("), not curly ones.'
        elif odd := re.search("[\u00a0\u2000-\u200f\u202f\u3000\ufeff]", line):
            advice = f"The line holds the invisible character U+{ord(odd[0]):04X}. Type it again."
        elif re.search(r"=\s*-?(\d+,\d|\.\d)", line):
            advice = "Write numbers with a decimal point and a digit before it, as in 0.5."
        else:
            advice = "Text, and names with spaces or signs, go in double quotes."
        raise CampaignError(f"{error}. {advice}") from None


def _explained(error: Any) -> str:
    place, kind = [str(part) for part in error["loc"]], error["type"]
    key, message = ".".join(place), error["msg"].removeprefix("Value error, ")
    given = error["input"] if place[1:2] == ["cost"] else None
    is_stray_cost = isinstance(given, str) and not given.lower().startswith(("min", "max"))
    if "parameter_constraints" in place[1:] or is_stray_cost:
        return f"{key}: move this line above the first [section]."
    if place[0] == "result_words" and len(place) > 1:
        key, message = ".".join(place[:2]), 'it must be a number, "unmeasured" or "failed"'
    elif kind == "extra_forbidden":
        known = (
            Config if len(place) == 1 else Parameter if place[0] == "parameters" else Outcome
        ).model_fields
        return f"{key}: there is no such key, only {', '.join(known)}.{hint(place[-1], known)}"
    if kind == "too_long":
        return f"{key}: the limit is {MOST_PARAMETERS}."
    if kind in ("missing", "too_short"):
        message = f"a section [{key}] with at least one entry is needed"
    elif kind in ("model_type", "dict_type"):
        message = "it must be a table"
    return f"{key}: {message[0].lower()}{message[1:]}. For example: {_EXAMPLES[place[0]]}"
