"""Second chances: which of the settings that were tried cheaply deserve a higher rung."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from upswing.history import FrozenTrial
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.planner.ladders import Ladder
from upswing.surrogate.fidelity import by_setting
from upswing.surrogate.metric_model import log_chances_to_lead

_LEAST_CHANCE = 0.6
_MOST_WEIGHED = 256


def promising(ladder: Ladder, rung: float, can_pay_for: Callable[[FrozenTrial], bool]) -> list[int]:
    """The trials below a rung whose settings may well lead there, with the best first.

    If no setting is left that has not been tried, all of them are.
    """
    history = ladder.history
    latest = [trials[-1] for trials in by_setting(history)]
    below = []
    rivals = []
    for trial in latest:
        reached = ladder.reached(trial)
        is_broken = any(miss > 0 for miss in trial.constraints.values())
        if trial.number in history.roster.continued or is_broken or not reached:
            continue
        if reached >= rung or (rung < 1 and ladder.rung(trial) >= rung):
            rivals.append(trial.number)
        elif can_pay_for(trial):
            below.append(trial.number)
    with one_blas_thread, suppress(np.linalg.LinAlgError):
        if below and ladder.model is not None:
            encoder = ladder.model.encoder
            reachable = encoder.numbers[encoder.reachable]
            below = np.intersect1d(below, reachable)[-_MOST_WEIGHED:].tolist()
            rivals = np.intersect1d(rivals, reachable).tolist()
            logs = _log_chances(ladder, below, rivals, rung)
            is_exhausted = len(latest) >= encoder.domain.size
            least = -math.inf if is_exhausted else math.log(_LEAST_CHANCE)
            likely = [number for number, log in zip(below, logs, strict=True) if log >= least]
            # A weak rival is most surely beaten by a setting near it, and not by the best one.
            among_themselves = _log_chances(ladder, likely, [], rung)
            return [likely[k] for k in np.argsort(-among_themselves, kind="stable")]
    return []


def _log_chances(ladder: Ladder, numbers: list[int], rivals: list[int], rung: float) -> Array:
    """The log chance that each is feasible, and that no rival beats it at the rung."""
    assert ladder.model is not None
    if not numbers:
        return np.empty(0)
    models, x = ladder.at([*numbers, *rivals], rung)
    own = x[: len(numbers)]
    logs = log_chances_to_lead(models, own, x[len(numbers) :])
    if not rivals:  # All would be sure to lead, so they are ranked against each other.
        logs = log_chances_to_lead(models, own, own) + math.log(2)
    encoder = ladder.model.encoder
    settings = encoder.under_the_conditions(encoder.x[encoder.numbers.searchsorted(numbers)])
    return np.asarray(logs + np.log(ladder.model.chance_feasible(settings) + 1e-300))
