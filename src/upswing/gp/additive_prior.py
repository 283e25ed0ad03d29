"""What to expect of a function before there are results: the prior of the averaged model."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upswing.gp.additive import AdditiveMatern, Gaps
from upswing.gp.chains import Draws
from upswing.gp.fit import Data
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array

USUAL_NOISE = math.exp(-5)
"""The median variance of the noise, by default."""

# The mean and the standard deviation of each hyperparameter, all of which are normal.
_LOG_JOINT_VARIANCE = (math.log(0.5), 1.0)
_LOG_MAIN_VARIANCE = (math.log(0.5), 1.0)
_LOG_L = (math.log(0.4), 0.6)
_LOG_IMPORTANCE = (0.0, 0.7)
_LOG_ROUGHNESS = (0.0, 0.5)
_LOG_FURTHER_NOISE = (-10.0, 2.0)
"""The noise beyond that which the standard errors state, if most values have one."""
_CONSTANT = (-0.3, 0.7)
"""A search gathers good values, so their average flatters the places that it has not seen."""
_PLAIN_CONSTANT = (0.0, 0.7)
_DEPTH = (0.4, 0.5)
_OTHER_DEPTH = (0.1, 0.4)

_CHOICE_LENGTH = 2.7
"""A choice's joint lengthscale, as a multiple of a number's. Its values are all far apart."""
_MAIN_LENGTH = 0.5
_POSITION_LENGTH = 1.25
"""The lengthscale of a main effect: of a number or a choice; and of the positions of choices."""
_CHOICE_STEP = 0.42
"""In a bowl, another choice counts as far away as this share of a range."""


@dataclass(frozen=True)
class Bowls:
    """A `Trend` that falls with the squared distance from each of some centres."""

    centres: Array
    """A coordinate that is NaN does not count. (c, d)"""
    data: Data
    depths: Array
    """How steep each bowl is, in each draw. (S, c)"""

    def shapes(self, x: Array) -> Array:
        """The bowls (c, m) at a depth of 1. Each averages about 0 over the unit cube."""
        squares = np.minimum(np.square((x - self._places) / self.data.spans), 1.0)
        return self._averages - np.vecdot(squares, self._weights)

    def value(self, x: Array) -> Array:
        return self.depths @ self.shapes(x)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        gaps = (x - self._places) / self.data.spans
        is_flat = self.data.categorical | (np.abs(gaps) > 1)
        slopes = np.where(is_flat, 0.0, gaps * self._weights * (-2 / self.data.spans))
        return self.value(x), (self.depths @ slopes.reshape(len(gaps), -1)).reshape(-1, *x.shape)

    @cached_property
    def _places(self) -> Array:
        """(c, 1, d)"""
        return np.where(np.isnan(self.centres), 0.0, self.centres)[:, None]

    @cached_property
    def _weights(self) -> Array:
        """(c, 1, d)"""
        weights = np.where(self.data.categorical, _CHOICE_STEP**2, 1.0)
        weights *= 4 / math.sqrt(len(weights))
        return np.where(np.isnan(self.centres), 0.0, weights)[:, None]

    @cached_property
    def _averages(self) -> Array:
        """About 0.7 of random choices differ from a given one. (c, 1)"""
        squares = np.where(self.data.categorical, 0.7, 1 / 12 + (self._places - 0.5) ** 2)
        return np.asarray(np.vecdot(squares, self._weights))


class AdditivePrior:
    """The `SampledPrior` of an `AdditiveMatern` kernel, for standardised values.

    Each coordinate has a log importance s and a log roughness e. Its joint lengthscale is
    ``L sqrt(d) exp(-s - e/2)``. Its main effect has a share of the variance in proportion to
    ``exp(2 s)``, and a lengthscale in proportion to ``exp(-e)``. So what the data say of one part
    of the kernel informs the other.

    Args:
        data: The training data.
        dimensions: How many coordinates are active at a time; by default, all that vary.
        noise: Bounds on the variance of the noise.
        centres: The centres (c, d) of the mean's `Bowls`. The last is expected to be the deepest.
        usual_noise: The median variance of the noise.
    """

    def __init__(
        self,
        data: Data,
        dimensions: float | None = None,
        noise: tuple[float, float] = ANY_NOISE,
        centres: Array | None = None,
        usual_noise: float = USUAL_NOISE,
    ) -> None:
        d = data.x.shape[1]
        self._data = data
        self._noise = noise
        self._centres = np.empty((0, d)) if centres is None else centres
        self._gaps = Gaps(data.categorical, data.embedding)
        rows, columns = np.tril_indices(len(data.x))
        self._pairs = np.ascontiguousarray(self._gaps(data.x, data.x.T)[:, rows, columns])
        self._shapes = Bowls(self._centres, data, np.empty(0)).shapes(data.x)
        active = dimensions or np.count_nonzero(np.ptp(data.x, axis=0)) or 1
        lengths = np.where(data.categorical, _CHOICE_LENGTH, data.spans)
        self._joint_rates = math.sqrt(5 / active) / lengths
        self._main_rates = math.sqrt(3) / _MAIN_LENGTH / data.spans
        shares = data.embedding.shares if data.embedding else np.zeros(d)
        self._embedded = np.flatnonzero(shares)

        depths = [_OTHER_DEPTH] * (len(self._centres) - 1) + [_DEPTH] if len(self._centres) else []
        is_noise_known = data.standard_errors is not None and np.median(data.standard_errors) > 0
        normals = {
            "log joint variance": [_LOG_JOINT_VARIANCE],
            "log main variance": [_LOG_MAIN_VARIANCE],
            "log L": [_LOG_L],
            "log noise": [_LOG_FURTHER_NOISE if is_noise_known else (math.log(usual_noise), 2.0)],
            "constant": [_CONSTANT if depths else _PLAIN_CONSTANT],
            "depths": depths,
            "log importances": [_LOG_IMPORTANCE] * d,
            "log roughnesses": [_LOG_ROUGHNESS] * d,
            "log odds of positions": [(math.log(s / (1 - s)), 2.0) for s in shares[self._embedded]],
        }
        self._means, self._sds = np.array([row for rows in normals.values() for row in rows]).T
        self.size = len(self._means)
        self._places = {}
        start = 0
        for name, table in normals.items():
            self._places[name] = np.s_[:, start : start + len(table)]
            start += len(table)

    def draws(self, positions: Array) -> Draws:
        kernel, noise, constant, depths = self._hyperparameters(positions)
        trend = Bowls(self._centres, self._data, depths) if depths.size else None
        return Draws(kernel, noise, constant, trend)

    def at_the_data(self, positions: Array) -> tuple[Array, Array, Array]:
        kernel, noise, constant, depths = self._hyperparameters(positions)
        return constant + depths @ self._shapes, kernel.at(self._pairs), noise

    def _hyperparameters(self, positions: Array) -> tuple[AdditiveMatern, Array, Array, Array]:
        """The kernel, the noise, and the mean's constant and depths."""
        place = self._places
        normals = self._means + self._sds * positions
        exponentials = np.exp(normals)
        importances = exponentials[place["log importances"]]
        roughnesses = exponentials[place["log roughnesses"]]
        joint_variance = exponentials[place["log joint variance"]].flatten()
        joint_rates = self._joint_rates * importances * np.sqrt(roughnesses)
        joint_rates /= exponentials[place["log L"]]
        mains = importances * importances
        mains *= exponentials[place["log main variance"]] / mains.sum(axis=1, keepdims=True)
        main_rates = self._main_rates * roughnesses
        if len(self._embedded):
            odds = exponentials[place["log odds of positions"]]
            joint_rates = np.sqrt(self._shared_out(joint_rates**2, odds))
            mains = self._shared_out(mains, odds)
            of_positions = main_rates[:, self._embedded] * (_MAIN_LENGTH / _POSITION_LENGTH)
            main_rates = np.ascontiguousarray(np.hstack([main_rates, of_positions]))
        kernel = AdditiveMatern(self._gaps, joint_variance, joint_rates, mains, main_rates)
        least, most = self._noise
        # The lower tail is long, so that exact results can show that they have no noise at all.
        below = np.minimum(positions[place["log noise"]], 0)
        noise = np.minimum(least + np.exp(normals[place["log noise"]] - below * below), most)
        return kernel, noise, normals[place["constant"]], normals[place["depths"]]

    def _shared_out(self, amounts: Array, odds: Array) -> Array:
        """Each coordinate's amount (S, d) over the terms (S, D): some goes to its positions."""
        terms = np.empty((len(amounts), amounts.shape[1] + odds.shape[1]))
        terms[:, : amounts.shape[1]] = amounts
        terms[:, self._embedded] /= 1 + odds
        terms[:, amounts.shape[1] :] = terms[:, self._embedded] * odds
        return terms
