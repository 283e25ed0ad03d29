"""The methods that the LogEI paper compares with: Thompson sampling, GIBBON and JES."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from upswing.acquisition.combine import Combined, total
from upswing.acquisition.outlook import Gate
from upswing.acquisition.pointwise import Pointwise
from upswing.acquisition.rules import Worth
from upswing.acquisition.search import Acquisition
from upswing.gp import GaussianProcess, Path
from upswing.numerics import Array
from upswing.numerics.normal import truncated_variance

_PENALTY = 1e3
"""Per unit of violation. It is steep enough to rank every feasible point above the others."""


def thompson(
    model: GaussianProcess, rng: np.random.Generator, gates: Sequence[Gate] = (), floor: float = 0.0
) -> Acquisition:
    """One draw of the objective above ``floor``, less the violations in a draw of each gate.

    Its maximum is the best feasible point of the draw or else the least infeasible, as in SCBO.
    """
    levels = np.array([gate.level for gate in gates])[:, None]

    def penalised(values: Array) -> tuple[Array, Array]:
        slopes = np.vstack([np.ones_like(values[0]), _PENALTY * (values[1:] < levels)])
        return values[0] - floor + (slopes[1:] * (values[1:] - levels)).sum(axis=0), slopes

    paths = [_Draw(each, rng) for each in (model, *(gate.model for gate in gates))]
    return Combined(paths, penalised, logarithmic=False)


def gibbon(model: GaussianProcess, maxima: Array, pending: Array | None = None) -> Acquisition:
    """A lower bound on what a point tells about the maximum, given samples (k,) of it.

    With pending points, the log determinant of the batch's correlations keeps the point away.
    """
    apart = model if pending is None else model.observing(pending)
    parts = [
        Pointwise(apart, _Entropy(model.noise)),
        Pointwise(model, _Entropy(model.noise, maxima)),
    ]
    return total(parts, [1, -1])


def jes(
    model: GaussianProcess, optima: Array, maxima: Array, exactness: float = 1e-4
) -> Acquisition:
    """Joint entropy search, given samples of where (k, d) and how high (k,) the maximum is.

    Each sample is taken as observed with the variance ``exactness``.
    """
    parts = [Pointwise(model, _Entropy(model.noise))]
    for k in range(len(maxima)):
        informed = model.observing(optima[k : k + 1], maxima[k : k + 1], exactness)
        parts.append(Pointwise(informed, _Entropy(model.noise, maxima[k : k + 1])))
    return total(parts, [1.0] + [-1 / len(maxima)] * len(maxima))


class _Draw(Path, Acquisition):
    logarithmic = False


@dataclass(frozen=True)
class _Entropy:
    """Half the log variance of an observation, averaged over any ceilings on the function."""

    noise: float
    ceilings: Array | None = None
    logarithmic = False

    def __call__(self, mean: Array, sd: Array) -> Worth:
        if self.ceilings is None:
            variance = self.noise + sd * sd
            return 0.5 * np.log(variance), np.zeros_like(mean), sd / variance
        z = (self.ceilings[:, None] - mean) / sd
        share, slope = truncated_variance(z)
        variance = self.noise + sd * sd * share
        worth = [np.log(variance), -sd * slope / variance, sd * (2 * share - z * slope) / variance]
        value, by_mean, by_sd = 0.5 * np.mean(worth, axis=1)
        return value, by_mean, by_sd
