"""Whether results at a lower fidelity can be trusted: do they rank settings as higher ones do?"""

from collections import defaultdict

import numpy as np

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.rungs import Fidelity
from upswing.numerics import Array

_BADLY = 0.1
"""A rung is badly wrong if its winners lose higher up by this share of their lead."""


def by_setting(history: History) -> list[list[FrozenTrial]]:
    """The trials that have started, grouped by what was chosen, with any lower fidelity first."""
    fidelity = history.problem.fidelity
    groups = defaultdict(list)
    for trial in history.trials:
        if trial.state is not TrialState.WAITING and not trial.discarded:
            # A running trial may not have asked for its planned values yet.
            planned = {n: each.value for n, each in history.plans.get(trial.number, {}).items()}
            setting = planned | trial.params
            for name in history.problem.unchosen if fidelity else ():
                setting.pop(name, None)
            groups[repr(sorted(setting.items()))].append(trial)
    return [sorted(each, key=fidelity.share) if fidelity else each for each in groups.values()]


def trusted_rungs(history: History, fidelity: Fidelity) -> list[float]:
    """The lower rungs that have not ranked settings against the order of the higher ones.

    If one has got them badly wrong, the rungs between it and the top are not trusted either.
    """
    trusted = []
    for rung in fidelity.rungs:
        there, higher = _differences(history, fidelity, rung)
        signs = np.sign(there)
        if (signs * np.sign(higher)).sum(axis=0).min(initial=0) >= 0:
            trusted.append(rung)
        elif ((signs * higher).sum(axis=0) < -_BADLY * np.abs(there).sum(axis=0)).any():
            return []
    return trusted


def _differences(history: History, fidelity: Fidelity, rung: float) -> tuple[Array, Array]:
    """How far apart two settings score at a rung, and at a higher one. Both are (pairs, k)."""
    scores = history.outcomes.scores()
    by_higher = defaultdict(list)
    for trials in by_setting(history):
        results = {
            fidelity.rung(trial): scores[trial.number]
            for trial in trials
            if np.isfinite(scores[trial.number]).all()
        }
        for higher in results if rung in results else ():
            if higher > rung:
                by_higher[higher].append((results[rung], results[higher]))
    differences = [np.empty((0, 2, scores.shape[1]))]
    for results_of_each in by_higher.values():
        settings = np.array(results_of_each)
        first, second = np.triu_indices(len(settings), 1)
        differences.append(settings[first] - settings[second])
    both = np.concatenate(differences)
    return both[:, 0], both[:, 1]
