"""What an acquisition is multiplied by: for risk, for cost, and for the user's beliefs."""

import numpy as np

from upswing import acquisition as acq
from upswing.acquisition.composite import Combined
from upswing.distributions import NormalDistribution
from upswing.distributions.normal import confidence
from upswing.numerics import Array
from upswing.surrogate import StudyModel

_CAUTION = 6.0
"""The power of the chance of being feasible, where that is all that is wanted."""
_AVERSION = 10.0
"""The power of the chance of success. At 1, a long shot at a large gain is always worth a try."""


def log_weight(
    model: StudyModel, log_cost_weight: acq.Acquisition | None
) -> acq.Acquisition | None:
    """The log of the product of all the weights that apply, if any does."""
    data = model.data
    parts = [log_cost_weight] if log_cost_weight else []
    if model.log_success:
        parts.append(acq.total([model.log_success], [_AVERSION]))
    if data.has_only_limits and not data.rows.violations().all():
        # All that is left to gain is another feasible setting, so it must be a likely one.
        chance = acq.total([gate.log_chance for gate in model.model_list.constraints.values()])
        parts.append(Combined([chance], _averse, logarithmic=True))
    if model.encoder.with_prior:
        parts.append(_log_belief(model))
    return acq.total(parts) if parts else None


def _log_belief(model: StudyModel) -> acq.Acquisition:
    """The user's normal beliefs about where the optimum lies, which fade as results come in."""
    precisions, centres = np.zeros((2, model.encoder.x.shape[1]))
    for k, belief in enumerate(model.encoder.space.values()):
        if isinstance(belief, NormalDistribution):
            precisions[k] = belief.spread**-2
            centres[k] = belief.centre
    count = len(model.data.rows.x) + model.data.omitted
    return acq.LogPriorWeight(confidence(count) * precisions, centres)


def _averse(log_chance: Array) -> tuple[Array, Array]:
    """The log of a high power of a chance, and its slope.

    It levels off below 0.1. Where all is unlikely, a steep weight would gather a batch on one spot.
    """
    logs = np.logaddexp(log_chance[0], np.log(0.1))
    return _CAUTION * logs, _CAUTION * np.exp(log_chance - logs)
