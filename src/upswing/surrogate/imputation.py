"""Imputation: where pruned trials would have ended, so that a model can learn from them."""

from collections import defaultdict

import numpy as np

from upswing.history import History, TrialState, scores_of
from upswing.numerics import Array

_RECENT = 100
"""How many complete trials to compare with."""


def with_pruned_imputed(history: History, scores: Array) -> Array:
    """The scores by trial number (n, objectives), filled in for pruned trials where possible.

    A pruned trial is taken to end with the rank that it had, among the complete trials, at its last
    step, but no better than their median. So its reports need not be in the objective's units.
    """
    if not history.roster.counts[TrialState.PRUNED]:
        return scores
    by_step = defaultdict(list)
    for number in np.flatnonzero(history.roster.in_state(TrialState.PRUNED)).tolist():
        by_step[history.trials[number].last_step].append(number)
    by_step.pop(None, None)
    complete = np.flatnonzero(np.isfinite(scores).all(axis=1))[-_RECENT:].tolist()
    objectives, scores = history.objectives, scores.copy()
    for step, pruned in by_step.items():
        peers = [
            number for number in complete if step in history.trials[number].intermediate_values
        ]
        reports = [history.trials[number].intermediate_values[step] for number in peers + pruned]
        then = scores_of(objectives, np.reshape(reports, (len(reports), len(objectives))))
        for k in range(len(objectives)):
            scores[pruned, k] = _guess(
                then[len(peers) :, k], then[: len(peers), k], scores[peers, k]
            )
    return scores


def _guess(reports: Array, then: Array, finally_: Array) -> Array:
    """NaN where there is no telling, which counts as a failure."""
    then, finally_ = np.sort(then[np.isfinite(then)]), np.sort(finally_[np.isfinite(then)])
    if len(then) < 2 or then[0] == then[-1] or finally_[0] == finally_[-1]:
        return np.full(len(reports), np.nan)
    slope = (finally_[-1] - finally_[0]) / (then[-1] - then[0])
    guesses = np.interp(reports, then, finally_) - slope * np.maximum(then[0] - reports, 0)
    return np.where(np.isfinite(reports), np.minimum(guesses, np.median(finally_)), np.nan)
