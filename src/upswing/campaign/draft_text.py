"""A draft as the text of a campaign file.

An open question leaves its section empty, or its value as "?", so no command accepts the file
until the question is answered.
"""

import re
from collections.abc import Iterator

from upswing.campaign.document import as_line, as_value
from upswing.campaign.draft import OPEN, Draft
from upswing.campaign.remarks import listed
from upswing.campaign.survey import Column

_MOST_LISTED = 10
_GOALS = '"maximize", "minimize" or a target such as { target = 7.0 }'


def as_toml(draft: Draft) -> str:
    """The campaign file, with a comment that starts with QUESTION for each open question."""
    sections = [_constraints(draft), _parameters(draft), _objectives(draft), _result_words(draft)]
    texts = ["\n".join(lines) for lines in sections]
    return "\n\n".join(filter(None, texts)) + "\n"


def _constraints(draft: Draft) -> Iterator[str]:
    constraints = []
    for mixture in draft.survey.mixtures:
        if constraint := draft.constraint(mixture):
            constraints.append(constraint)
            names = ", ".join(part.name for part in mixture.parts)
            rows = [draft.survey.row_names[k] for k in mixture.misses]
            exceptions = f", except in {listed(rows)}" if rows else ""
            yield _comment(f"{names} add up to {mixture.total:g}{exceptions}.")
    if constraints and not draft.parameters:
        yield "# If you measure these amounts and do not set them, delete their constraint."
    if constraints:
        yield f"parameter_constraints = {as_value(constraints)}"


def _parameters(draft: Draft) -> Iterator[str]:
    yield "[parameters]"
    if draft.parameters:
        yield from (_parameter(draft, column) for column in draft.parameters)
    else:
        yield "# QUESTION: Which of these do you set for an experiment? Remove the # before each."
        doubts = {column: draft.doubt(column) for column in draft.candidates}
        yield from (f"# {_parameter(draft, each)}" for each, doubt in doubts.items() if not doubt)
        for column, doubt in doubts.items():
            if doubt:
                yield _left_out(draft, column, doubt)
    yield "# The ranges and choices are those of the rows. Widen them to all that you can do."
    yield "# To one that you measure and cannot choose, such as the humidity, add: context = true"


def _parameter(draft: Draft, column: Column) -> str:
    entry = draft.parameter(column)
    line = as_line(column.name, entry)
    levels = entry.get("choices", [])
    if column.is_numeric and len(levels) > 1:
        return f"{line}  # Or any value between: {as_value({'low': levels[0], 'high': levels[-1]})}"
    if "type" in entry:
        return f"{line}  # To allow fractions, remove the type."
    return line


def _left_out(draft: Draft, column: Column, doubt: str) -> str:
    text = f"Not listed: {column.name} {doubt}."
    is_long = not column.is_numeric and len(column.levels) > _MOST_LISTED
    if column.levels and not column.mistake and not is_long:
        text += f" If you do set it freely: {as_line(column.name, draft.parameter(column))}"
    return _comment(text)


def _objectives(draft: Draft) -> Iterator[str]:
    yield "[objectives]"
    if not draft.objectives:
        yield "# QUESTION: Which of these do you want to improve? Remove the # before each, and"
        yield f'# replace its "?" with {_GOALS}.'
        for column in draft.survey.columns:
            if column.may_be_result and column not in draft.parameters:
                yield f"# {as_line(column.name, OPEN)}"
    elif OPEN in draft.objectives.values():
        yield f'# QUESTION: What is the goal? Replace "?" with {_GOALS}.'
    yield from (as_line(column.name, goal) for column, goal in draft.objectives.items())
    yield '# A longer form: { direction = "maximize", range = [0, 100], error = "COLUMN" }'
    yield ""
    yield "[outcomes]"
    yield "# A result that only has to stay within limits goes here, as in: COLUMN = { max = 55 }"


def _result_words(draft: Draft) -> Iterator[str]:
    meanings = {word: draft.meanings.get(word, OPEN) for word in draft.words}
    if meanings:
        yield "[result_words]"
    if OPEN in meanings.values():
        yield '# QUESTION: What do these mean? Replace "?" with a number, "unmeasured" or "failed".'
    yield from (as_line(word, meaning) for word, meaning in meanings.items())


def _comment(text: str) -> str:
    """A comment of one line, whatever characters the names in it have."""
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)
