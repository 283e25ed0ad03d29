"""The settings that go first in a batch: the baseline, and those whose result is doubted."""

import math
from collections.abc import Mapping
from typing import Any

from upswing.campaign.fidelity import top_of
from upswing.campaign.remarks import RowName, logger
from upswing.campaign.tolerance import DOSING_ERROR, Setting
from upswing.distributions import BaseDistribution, NumericDistribution
from upswing.history import Problem
from upswing.study import Study


def first_settings(problem: Problem, study: Study, n: int, given: Setting) -> list[Setting]:
    """Up to n settings that the table still lacks. The baseline may be only a part of one.

    A doubted setting is run again once: if a second row has it, pending or not, it is left alone.
    """
    trials = study.get_trials(deepcopy=False)

    def count(values: Setting) -> int:
        return sum(has_values(trial.params, values, problem.space) for trial in trials)

    wanted = []
    baseline = problem.baseline | top_of(problem)
    if problem.baseline and not count(baseline):
        wanted.append((baseline, "is the baseline"))
    for trial in trials:
        if "doubted" in trial.user_attrs:
            values = {name: value for name, value in trial.params.items() if name not in given}
            if count(values) == 1 and study.allows(values | given):
                wanted.append((values, f"repeats row {RowName.of(trial)}, to check its result"))
    chosen: list[Setting] = []
    shared: Setting = {}
    for values, reason in wanted:
        own = {name: values[name] for name in problem.shared if name in values}
        agrees = all(shared.get(name, value) == value for name, value in own.items())
        if len(chosen) < n and agrees:
            chosen.append(values)
            shared |= own
            logger.warning("Experiment %d %s.", len(chosen), reason)
    return chosen


def has_values(
    setting: Mapping[str, Any], values: Setting, space: Mapping[str, BaseDistribution]
) -> bool:
    """Whether a setting has these values, apart from a dosing error or what does not apply."""
    for name, value in values.items():
        if name not in setting:
            continue
        distribution = space[name]
        if isinstance(distribution, NumericDistribution):
            size = min(abs(value), distribution.high - distribution.low)
            if not math.isclose(setting[name], value, abs_tol=DOSING_ERROR * size):
                return False
        elif setting[name] != value:
            return False
    return True
