"""Whether results at a lower fidelity can be trusted: do they rank settings as higher ones do?"""

from collections import defaultdict

import numpy as np

from upswing.history import FrozenTrial, History, TrialState
from upswing.history.rungs import Fidelity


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


def agreement(history: History, fidelity: Fidelity, rung: float) -> float:
    """Kendall's rank correlation between the results at a rung and those higher up.

    It comes from each two settings that have results at the same two rungs, and is 1 if there are
    none. With several objectives, it is the lowest.
    """
    scores = history.outcomes.scores()
    pairs = defaultdict(list)
    for trials in by_setting(history):
        results = {
            fidelity.rung(trial): scores[trial.number]
            for trial in trials
            if np.isfinite(scores[trial.number]).all()
        }
        for higher in results if rung in results else ():
            if higher > rung:
                pairs[higher].append((results[rung], results[higher]))
    votes = []
    for results_of_each in pairs.values():
        settings = np.array(results_of_each)
        first, second = np.triu_indices(len(settings), 1)
        votes += list(np.sign(settings[first] - settings[second]).prod(axis=1))
    return float(np.mean(votes, axis=0).min(initial=1)) if votes else 1.0


def trusted_rungs(history: History, fidelity: Fidelity) -> list[float]:
    """The lower rungs that have not ranked settings against the order of the higher ones."""
    return [rung for rung in fidelity.rungs if agreement(history, fidelity, rung) >= 0]
