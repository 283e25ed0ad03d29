"""Choosing a batch from a table of candidates."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from upswing.campaign.config import Config
from upswing.campaign.remarks import listed, logger
from upswing.campaign.table import Experiment, Table
from upswing.campaign.tolerance import Bounds, Setting
from upswing.exceptions import CampaignError
from upswing.study import Study

Key = tuple[Any, ...]


def choose_from(
    table: Table, config: Config, bounds: Bounds, study: Study, n: int, given: Setting
) -> list[tuple[Setting, Experiment]]:
    """Start up to n trials. For each, its setting and the candidate as it is to be written down."""
    names, shared = list(config.parameters), config.shared
    pool = _untried(table, config, bounds, study, given)
    allowed = [dict(zip(names, key, strict=True)) for key in pool]
    if (most := max(Counter(_key(each, shared) for each in allowed).values())) < n:
        sharing = f" that share their {', '.join(shared)}" * bool(shared)
        logger.warning("Only %d of the candidates%s are left to try.", most, sharing)
    chosen = []
    for trial in study.ask_batch(min(n, most), candidates=allowed, given=given):
        each = pool[_key(setting := trial.params, names)]
        held = {name: setting[name] for name in [*shared, *given]}
        written = dict(zip(names, _key(each.params | held, names), strict=True))
        chosen.append((setting, replace(each, params=written)))
    return chosen


def _untried(
    table: Table, config: Config, bounds: Bounds, study: Study, given: Setting
) -> dict[Key, Experiment]:
    """The candidates that are allowed and untried, by the key of their allowed setting.

    A given number replaces a candidate's own, but one that names another choice is passed over.
    """
    pool, outside = dict[Key, Experiment](), []
    choices = {name: v for name, v in given.items() if config.parameters[name].choices}
    for each in table.experiments(config):
        if given and not each.is_pending:
            continue
        if any(each.params.get(name, choice) != choice for name, choice in choices.items()):
            continue
        if study.allows(setting := bounds.snap(each.params | given) | given):
            pool.setdefault(_key(setting, config.parameters), each)
        else:
            outside.append(each.row)
    if outside:
        logger.warning(
            "%d candidates are left out, because they break the ranges or the constraints: %s",
            len(outside),
            listed(outside),
        )
    for trial in study.get_trials(deepcopy=False):
        pool.pop(_key(trial.params, config.parameters), None)
    if not pool:
        under = f" under {given}" * bool(given)
        raise CampaignError(f"{table.sheet.label} has no allowed candidate that is untried{under}.")
    return pool


def _key(setting: Mapping[str, Any], names: Iterable[str]) -> Key:
    return tuple(setting[name] for name in names)
