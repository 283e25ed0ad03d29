"""Thompson sampling, with outcome constraints as in SCBO."""

from collections.abc import Sequence

import numpy as np

from upswing.acquisition.base import Acquisition
from upswing.acquisition.composite import Combined
from upswing.acquisition.fantasies import Gate
from upswing.gp import GaussianProcess, Path
from upswing.numerics import Array

_PENALTY = 1e3
"""Per unit of violation. It is steep enough to rank every feasible point above the others."""


def thompson(
    model: GaussianProcess, rng: np.random.Generator, gates: Sequence[Gate] = (), floor: float = 0.0
) -> Acquisition:
    """Thompson sampling: one function drawn from the posterior, by pathwise sampling.

    The value is the draw less ``floor``, and less a steep penalty where a draw of any outcome
    constraint in ``gates`` is violated. So its maximum is the best feasible point of the draw or
    else the least infeasible, as in SCBO (Eriksson and Poloczek 2021).
    """

    def penalised(values: Array) -> tuple[Array, Array]:
        value = values[0] - floor
        slopes = np.ones_like(values)
        for k, gate in enumerate(gates, 1):
            slack, sign = gate.slack(values[k])
            value += _PENALTY * np.minimum(slack, 0)
            slopes[k] = np.where(slack < 0, _PENALTY * sign, 0.0)
        return value, slopes

    paths = [_Draw(each, rng) for each in (model, *(gate.model for gate in gates))]
    return Combined(paths, penalised, logarithmic=False)


class _Draw(Path, Acquisition):
    logarithmic = False
