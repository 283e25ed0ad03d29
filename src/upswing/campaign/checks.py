"""What a campaign has to say about its rows, once they are read."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from upswing.campaign.config import Config
from upswing.campaign.experiments import Experiment
from upswing.campaign.outliers import find_outliers
from upswing.campaign.remarks import RowName, listed, on_rows
from upswing.campaign.tolerance import Bounds, Setting
from upswing.history import Direction, FrozenTrial, StudyDirection, Target, TrialState
from upswing.study import Study


def on_settings(
    config: Config, bounds: Bounds, rows: Sequence[Experiment], settings: Sequence[Setting]
) -> None:
    """Name the rows that break a range or constraint, or have a fraction for an int."""
    remarks = []
    for each, setting in zip(rows, settings, strict=True):
        has_conditions = len(each.params) == len(setting)
        if has_conditions and (causes := bounds.violations(setting)):
            remarks.append((each.name, f"is never recommended, because {' and '.join(causes)}"))
        for name, value in each.params.items():
            if config.parameters[name].type == "int" and value % 1:
                remark = f"has {name} = {value:g}, which counts as the int {setting[name]}"
                remarks.append((each.name, remark))
    on_rows(remarks)


def on_ranges(config: Config, rows: Sequence[Experiment]) -> None:
    """Name the results that are not physically possible."""
    for name, result in config.measured.items():
        low, high = result.range
        cause = f"outside its range of {low:g} to {high:g}. Check it; it has not been changed"
        on_rows(
            (each.name, f"has {name} = {each.results[name].value:.12g}, {cause}")
            for each in rows
            if name in each.results and not low <= each.results[name].value <= high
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
                values=[e.results[name].value],
                params=t.params,
                distributions=t.distributions,
            )
            for e, t in found
        ]
        outliers = find_outliers(own, partial(new_study, {name: way}), isinstance(goal, Target))
        on_rows(
            (
                found[k][0].name,
                f"has {name} = {value:g}, where the other rows suggest about "
                f"{min(max(expected, low), high):.3g}. Check it; it has not been changed",
            )
            for k, expected in outliers.items()
            if low <= (value := found[k][0].results[name].value) <= high
        )


def on_recommended(groups: Sequence[Sequence[FrozenTrial]]) -> None:
    """Say what the recommended rows stand for. Each comes first in a group of its replicates."""
    remarks = []
    for group in groups:
        names = [RowName(each.user_attrs.get("sheet"), each.user_attrs["row"]) for each in group]
        for name, trial in zip(names, group, strict=True):
            if written := trial.user_attrs.get("as written"):
                remarks.append((name, f"has {written}, and is shown at the nearest allowed values"))
        if len(group) > 1:
            remarks.append((names[0], f"has the same settings as {listed(sorted(names[1:]))}"))
    on_rows(remarks)
