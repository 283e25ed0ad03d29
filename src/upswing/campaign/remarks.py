"""Remarks about the rows of a table, which are logged as warnings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from upswing.campaign.config import Config
from upswing.campaign.outliers import find_outliers
from upswing.campaign.table import Experiment
from upswing.campaign.tolerance import Bounds, Setting
from upswing.history import Direction, FrozenTrial, StudyDirection, Target, TrialState
from upswing.logging import get_logger
from upswing.study import Study

logger = get_logger(__name__)

_MOST_NAMED = 10


def on_settings(
    config: Config, bounds: Bounds, rows: Sequence[Experiment], settings: Sequence[Setting]
) -> None:
    """Name the rows that break a range or constraint, or have a fraction for an int."""
    _on_rows(
        (each.row, f"is never recommended, because {' and '.join(causes)}")
        for each, setting in zip(rows, settings, strict=True)
        if len(each.params) == len(setting) and (causes := bounds.violations(setting))
    )
    for name, parameter in config.parameters.items():
        if parameter.type == "int":
            _on_rows(
                (each.row, f"has {name} = {value:g}, which counts as the int {setting[name]}")
                for each, setting in zip(rows, settings, strict=True)
                if (value := each.params.get(name, 0)) % 1
            )


def on_ranges(config: Config, rows: Sequence[Experiment]) -> None:
    """Name the results that are not physically possible."""
    for name, result in config.measured.items():
        low, high = result.range
        cause = f"outside its range of {low:g} to {high:g}. Check it; it has not been changed"
        _on_rows(
            (each.row, f"has {name} = {each.results[name]:.12g}, {cause}")
            for each in rows
            if name in each.results and not low <= each.results[name] <= high
        )


def on_outliers(
    config: Config,
    rows: Sequence[Experiment],
    trials: Sequence[FrozenTrial],
    new_study: Callable[[Mapping[str, Direction]], Study],
) -> None:
    """Name the wild results, except those that `on_ranges` names."""
    for name, result in config.measured.items():
        (low, high), goal = result.range, config.goals.get(name)
        way = goal if isinstance(goal, StudyDirection) else StudyDirection.MINIMIZE
        found = [(e, t) for e, t in zip(rows, trials, strict=True) if name in e.results]
        own = [
            FrozenTrial(
                -1,
                TrialState.COMPLETE,
                values=[e.results[name]],
                params=t.params,
                distributions=t.distributions,
            )
            for e, t in found
        ]
        outliers = find_outliers(own, partial(new_study, {name: way}), isinstance(goal, Target))
        _on_rows(
            (
                found[k][0].row,
                f"has {name} = {value:g}, where the other rows suggest about "
                f"{min(max(expected, low), high):.3g}. Check it; it has not been changed",
            )
            for k, expected in outliers.items()
            if low <= (value := found[k][0].results[name]) <= high
        )


def on_recommended(groups: Sequence[Sequence[FrozenTrial]]) -> None:
    """Say what the recommended rows stand for. Each comes first in a group of its replicates."""
    _on_rows(
        (trial.user_attrs["row"], f"has {written}, and is shown at the nearest allowed values")
        for group in groups
        for trial in group
        if (written := trial.user_attrs.get("as written"))
    )
    numbers = [[trial.user_attrs["row"] for trial in group] for group in groups]
    _on_rows(
        (row, f"has the same settings as {listed(sorted(rest))}") for row, *rest in numbers if rest
    )


def listed(rows: Sequence[int]) -> str:
    """The first few of these numbers, as in "rows 2, 3"."""
    first = ", ".join(map(str, rows[:_MOST_NAMED]))
    return f"row{'s' * (len(rows) > 1)} {first}{', ...' * (len(rows) > _MOST_NAMED)}"


def _on_rows(remarks: Iterable[tuple[int, str]]) -> None:
    """Log a sentence about each of the first rows, and only the numbers of the rest."""
    found = list(remarks)
    for row, remark in found[:_MOST_NAMED]:
        logger.warning("Row %d %s.", row, remark)
    if rest := [row for row, _ in found[_MOST_NAMED:]]:
        logger.warning("The same goes for %d more: %s.", len(rest), listed(rest))
