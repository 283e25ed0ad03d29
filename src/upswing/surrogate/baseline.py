"""The baseline: a setting that the user knows to work, and that the search begins near."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from upswing.history import History, TrialState
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder

FIRST_PLANNED = "first planned"
"""The memo that holds the number of the first trial that the default sampler planned."""
_MOST_ADDED = 5
"""More added trials than this are a table of results, whose first row is nothing special."""


def baseline_of(history: History) -> Mapping[str, Any]:
    """The declared baseline, or else the first trial if the user queued or added it.

    It may lack some parameters, and is empty if there is none.
    """
    if history.problem.baseline or not history.trials:
        return history.problem.baseline
    first = history.trials[0]
    queued = history.own_values(0)
    if queued:
        return queued
    ended = len(history.trials) - history.roster.counts[TrialState.RUNNING]
    added = history.memos.get(FIRST_PLANNED, ended)
    return first.params if 0 < added <= _MOST_ADDED and first.state is TrialState.COMPLETE else {}


def is_baseline(history: History, number: int) -> bool:
    """Whether a trial is the queued baseline, or continues it."""
    return history.roster.origin(number) == 0 and bool(history.own_values(0))


def baseline_point(encoder: Encoder) -> Array | None:
    """The baseline (d,), with NaN for what it leaves open, if there is one."""
    history = encoder.history
    settings = history.foreseen(baseline_of(history))
    chosen = encoder.space.keys() - set(history.problem.unchosen)
    values = {name: each.value for name, each in settings.items() if name in chosen}
    if not values:
        return None
    columns = [k for k, name in enumerate(encoder.space) if name in values]
    point = np.full(encoder.x.shape[1], np.nan)
    point[columns] = encoder.encode([values])[0, columns]
    return point
