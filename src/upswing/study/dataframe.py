"""Trials as a pandas table, with Optuna's column names."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from upswing.history import FrozenTrial, TrialState

if TYPE_CHECKING:
    import pandas as pd

ATTRS = (
    "number",
    "value",
    "datetime_start",
    "datetime_complete",
    "duration",
    "params",
    "user_attrs",
    "system_attrs",
    "constraints",
    "state",
)


def trials_dataframe(
    trials: Sequence[FrozenTrial],
    attrs: Sequence[str],
    multi_index: bool,
    objectives: int,
    names: Sequence[str] | None,
) -> "pd.DataFrame":
    import pandas as pd

    columns = {}
    rows: list[dict[Any, Any]]
    for attr in attrs:
        if attr in ("value", "values") and objectives > 1:
            attr = "values"
            keys = names or range(objectives)
            blanks = [math.nan] * objectives
            rows = [dict(zip(keys, trial.values or blanks, strict=True)) for trial in trials]
        elif attr == "value" and names:
            rows = [{names[0]: trial.value} for trial in trials]
        elif attr == "measurements":
            rows = [{name: m.value for name, m in trial.measurements.items()} for trial in trials]
        elif attr == "resumed_from":
            numbers = [trial.chain[-1].number if trial.chain else None for trial in trials]
            columns[attr, ""] = pd.Series(numbers, dtype="Int64")
            continue
        else:
            rows = [_cells(getattr(trial, attr)) for trial in trials]
        for key in sorted({key for row in rows for key in row}, key=str):
            cells = [row.get(key) for row in rows]
            # Left to itself, pandas would make one type of the choices 1 and 2.5, or 1 and None.
            mixed = attr == "params" and len({type(row[key]) for row in rows if key in row}) > 1
            columns[attr, key] = pd.Series(cells, dtype=object if mixed else None)
    frame = pd.DataFrame(columns)
    if not multi_index:
        frame.columns = pd.Index([attr if key == "" else f"{attr}_{key}" for attr, key in columns])
    return frame


def _cells(content: Any) -> dict[Any, Any]:
    """A trial's attribute by column: one for each key of a dict, or else a single one."""
    if isinstance(content, dict):
        return content
    return {"": content.name if isinstance(content, TrialState) else content}
