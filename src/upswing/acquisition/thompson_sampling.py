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
    levels = np.array([gate.level for gate in gates])[:, None]

    def penalised(values: Array) -> tuple[Array, Array]:
        slopes = np.vstack([np.ones_like(values[0]), _PENALTY * (values[1:] < levels)])
        return values[0] - floor + (slopes[1:] * (values[1:] - levels)).sum(axis=0), slopes

    paths = [_Draw(each, rng) for each in (model, *(gate.model for gate in gates))]
    return Combined(paths, penalised, logarithmic=False)


class _Draw(Path, Acquisition):
    logarithmic = False
