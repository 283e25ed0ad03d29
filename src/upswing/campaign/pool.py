"""Choosing a batch from a table of candidates."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from upswing.campaign import experiments
from upswing.campaign.config import Config
from upswing.campaign.experiments import Experiment
from upswing.campaign.priorities import has_values
from upswing.campaign.remarks import listed, logger
from upswing.campaign.table import Table
from upswing.campaign.tolerance import Bounds, Setting
from upswing.constraints.spelling import normalise
from upswing.exceptions import CampaignError
from upswing.study import Study

Key = tuple[Any, ...]


def choose_from(
    table: Table,
    config: Config,
    bounds: Bounds,
    study: Study,
    n: int,
    given: Setting,
    first: Sequence[Setting],
) -> tuple[list[Setting], list[Setting]]:
    """Start up to n trials. It returns their settings, and their cells as they are to be written.

    The batch starts with the values in ``first``, each completed by a candidate if one has them.
    """
    names = list(config.parameters)
    shared = study.problem.shared
    pool = _untried(table, config, bounds, study, given)
    if not pool and not first:
        under = f" under {given}" if given else ""
        raise CampaignError(f"{table.sheet.label} has no allowed candidate that is untried{under}.")
    allowed = [dict(zip(names, key, strict=True)) for key in pool]
    space = study.problem.space
    queued = []
    for values in first:
        matches = (each for each in allowed if has_values(each, values, space))
        queued.append(next(matches, values))
        study.enqueue_trial(queued[-1])
    held = {name: each[name] for each in queued for name in shared if name in each}
    allowed = [each for each in allowed if each not in queued and each.items() >= held.items()]
    most = len(queued) + max(Counter(_key(each, shared) for each in allowed).values(), default=0)
    if most < n:
        sharing = f" that share their {', '.join(shared)}" if shared else ""
        logger.warning("Only %d of the candidates%s are left to try.", most, sharing)
    taken = {normalise(name) for name in [*names, *config.result_columns]}
    trials = study.ask_batch(min(n, most), candidates=allowed or None, given=given)
    settings = [trial.params for trial in trials]
    rows = []
    for setting in settings:
        cells = dict(setting)
        if candidate := pool.get(_key(setting, names)):
            others = candidate.table.other_cells(candidate.row)
            cells |= {name: cell for name, cell in others.items() if normalise(name) not in taken}
            cells |= candidate.params | {name: setting[name] for name in [*shared, *given]}
        rows.append(cells)
    return settings, rows


def _untried(
    table: Table, config: Config, bounds: Bounds, study: Study, given: Setting
) -> dict[Key, Experiment]:
    """The candidates that are allowed and untried, by the key of their allowed setting.

    A given number replaces a candidate's own, but one that names another choice is passed over.
    """
    pool: dict[Key, Experiment] = {}
    outside = []
    choices = {name: v for name, v in given.items() if config.parameters[name].choices}
    has_results = not table.columns.keys().isdisjoint(config.measured)
    for each in experiments.read(table, config, "" if has_results else "Candidates: "):
        if given and not each.is_pending:
            continue
        if any(each.params.get(name, choice) != choice for name, choice in choices.items()):
            continue
        setting = bounds.snap(each.params | given) | given
        if study.allows(setting):
            pool.setdefault(_key(setting, config.parameters), each)
        else:
            outside.append(each.name)
    if outside:
        logger.warning(
            "%d candidates are left out, because they break the ranges or the constraints: %s",
            len(outside),
            listed(outside),
        )
    for trial in study.get_trials(deepcopy=False):
        pool.pop(_key(trial.params, config.parameters), None)
    return pool


def _key(setting: Mapping[str, Any], names: Iterable[str]) -> Key:
    return tuple(setting[name] for name in names)
