"""A kernel with main effects: a Matérn-5/2 over all coordinates, plus a Matérn-3/2 for each.

A few trials say little about how parameters interact, but each says something about every main
effect. This kernel lets a GP add those up, and so find good combinations that it has not seen.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upswing.gp.embedding import Embedding
from upswing.gp.exponential import capped, exp_minus
from upswing.gp.kernel import KernelPullback
from upswing.numerics import Array, Mask
from upswing.numerics.jit import vectorised


@dataclass(frozen=True)
class Gaps:
    """Measures how far apart points are, in each of D *terms*.

    The first d terms are the coordinates, where two different codes are 1 apart. Each coordinate
    with an `Embedding` has a further term: the distance between its codes' positions.
    """

    categorical: Mask
    embedding: Embedding | None = None

    def __call__(self, rows: Array, columns: Array) -> Array:
        """The gaps (D, m, n) between rows (m, d) and columns (d, n)."""
        gaps = np.abs(rows.T[:, :, None] - columns[:, None, :], order="C")
        np.minimum(gaps, self._caps, out=gaps)
        if self.embedding is None:
            return gaps
        return np.concatenate([gaps, self.embedding.distances(rows, columns.T)])

    @cached_property
    def _caps(self) -> Array:
        return np.where(self.categorical, 1.0, np.inf)[:, None, None]


@dataclass(frozen=True)
class AdditiveMatern:
    """``k = joint (1 + t + t^2/3) exp(-t) + sum_k main_k (1 + u_k) exp(-u_k)``, for S draws.

    With the gap g_k in each term, ``t^2 = sum_k (joint_rate_k g_k)^2`` and
    ``u_k = main_rate_k g_k``. So a rate is sqrt(5) or sqrt(3) over a lengthscale.
    """

    gaps: Gaps
    joint_variance: Array
    """(S,)"""
    joint_rates: Array
    """(S, D)"""
    main_variances: Array
    """(S, D)"""
    main_rates: Array
    """(S, D)"""

    @cached_property
    def variance(self) -> Array:
        return (self.joint_variance + self.main_variances.sum(axis=1))[:, None]

    @cached_property
    def lengthscales(self) -> Array:
        """Those of a Matérn-5/2 kernel that has the same curvature at zero, on average."""
        joint = self.joint_variance[:, None] * self.joint_rates**2 / 3
        curvatures = (joint + self.main_variances * self.main_rates**2) / self.variance
        return np.sqrt(5 / 3 / curvatures.mean(axis=0))[: len(self.gaps.categorical)]

    def columns(self, x: Array) -> Array:
        return x.T.copy()

    def __call__(self, rows: Array, columns: Array, upper: bool = False) -> Array:
        return self.at(self.gaps(rows, columns))

    def at(self, gaps: Array) -> Array:
        """The covariances (S, ...) at these gaps (D, ...)."""
        out = np.zeros((len(self.joint_variance), gaps[0].size))
        _covariances(gaps.reshape(len(gaps), -1), *self._terms, out)
        return out.reshape(len(out), *gaps.shape[1:])

    def with_pullback(self, rows: Array, columns: Array) -> tuple[Array, KernelPullback]:
        gaps = self.gaps(rows, columns)

        def pullback(by_covariances: Array) -> Array:
            flat = gaps.reshape(len(gaps), -1)
            slopes = np.zeros(flat.shape)
            weights = by_covariances.reshape(len(by_covariances), -1)
            _slopes(flat, *self._terms, weights, np.empty(flat.shape[1]), slopes)
            differences = columns[:, None, :] - rows.T[:, :, None]
            gradient = np.vecdot(slopes.reshape(gaps.shape)[: len(columns)], differences)
            return np.where(self.gaps.categorical, 0.0, gradient.T)

        return self.at(gaps), pullback

    def scaled(self, factor: float) -> Self:
        return replace(
            self,
            joint_variance=factor * self.joint_variance,
            main_variances=factor * self.main_variances,
        )

    def draw(self, k: int) -> Self:
        return type(self)(self.gaps, *(each[k : k + 1] for each in self._terms))

    @property
    def _terms(self) -> tuple[Array, Array, Array, Array]:
        return self.joint_variance, self.joint_rates, self.main_variances, self.main_rates


@vectorised
def _covariances(
    gaps: Array, joint: Array, joint_rates: Array, mains: Array, main_rates: Array, out: Array
) -> None:
    terms, pairs = gaps.shape
    for s in range(len(joint)):
        for k in range(terms):
            rate = joint_rates[s, k]
            for p in range(pairs):
                out[s, p] += (rate * gaps[k, p]) ** 2
        variance = joint[s]
        for p in range(pairs):
            t = capped(math.sqrt(out[s, p]))
            out[s, p] = variance * (1 + t + t * t * (1 / 3)) * exp_minus(t)
        for k in range(terms):
            variance = mains[s, k]
            rate = main_rates[s, k]
            for p in range(pairs):
                u = capped(rate * gaps[k, p])
                out[s, p] += variance * (1 + u) * exp_minus(u)


@vectorised
def _slopes(
    gaps: Array,
    joint: Array,
    joint_rates: Array,
    mains: Array,
    main_rates: Array,
    weights: Array,
    shared: Array,
    out: Array,
) -> None:
    """Fills ``out`` (D, pairs) with ``-(dk/dg) / g``, summed over the draws with these weights."""
    terms, pairs = gaps.shape
    for s in range(len(joint)):
        for p in range(pairs):
            shared[p] = 0.0
        for k in range(terms):
            rate = joint_rates[s, k]
            for p in range(pairs):
                shared[p] += (rate * gaps[k, p]) ** 2
        variance = joint[s] / 3
        for p in range(pairs):
            t = capped(math.sqrt(shared[p]))
            shared[p] = variance * (1 + t) * exp_minus(t)
        for k in range(terms):
            rate = main_rates[s, k]
            of_main = mains[s, k] * rate * rate
            of_joint = joint_rates[s, k] ** 2
            for p in range(pairs):
                decay = exp_minus(capped(rate * gaps[k, p]))
                out[k, p] += weights[s, p] * (of_joint * shared[p] + of_main * decay)
