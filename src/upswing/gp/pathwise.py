"""Pathwise sampling: whole functions drawn from a GP's posterior (Wilson et al. 2020)."""

from dataclasses import replace

import numpy as np

from upswing.gp.input_warping import stretched
from upswing.gp.matern import Matern
from upswing.gp.model import GaussianProcess, PosteriorMean
from upswing.numerics import Array

_FEATURES = 512


class Path:
    """One function from the posterior: a prior draw of random Fourier features, plus an update.

    ``f(x) = m(x) + p(x) + k(x, X) K^-1 (y - m(X) - p(X) - noise)``, where m is the prior mean with
    any trend. The frequencies of a Matérn-5/2 or Matérn-3/2 kernel follow a Student distribution
    with 5 or 3 degrees of freedom.
    """

    def __init__(self, model: GaussianProcess, rng: np.random.Generator) -> None:
        kernel = model.kernel
        if not isinstance(kernel, Matern):
            raise TypeError("A path needs a process with one Matern kernel.")
        self._kernel = kernel
        smoothness = np.where(rng.random(_FEATURES) < kernel.roughness, 1.5, 2.5)
        self._rates = 1 / np.outer(kernel.plain.lengthscales, np.sqrt(rng.gamma(smoothness, 0.4)))
        numeric = ~kernel.plain.categorical[:, None]
        self._frequencies = numeric * self._rates * rng.standard_normal(self._rates.shape)
        self._phases = rng.uniform(0, 2 * np.pi, _FEATURES)
        self._amplitudes = rng.rayleigh(np.sqrt(kernel.variance / _FEATURES), _FEATURES)
        self._seed = int(rng.integers(2**62))
        self._shifts: dict[tuple[int, int], Array] = {}
        drawn = np.cos(self._angles(model.columns.T)) @ self._amplitudes
        drawn += np.sqrt(model.noises) * rng.standard_normal(len(drawn))
        residuals = model.whitened_residuals - model.inverse_factor @ drawn
        self._update = PosteriorMean(replace(model, whitened_residuals=residuals))

    def value(self, x: Array) -> Array:
        """(m, d) to (m,)"""
        angles = self._angles(self._kernel.warped(x))
        return np.cos(angles) @ self._amplitudes + self._update.value(x)

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        stretches = self._kernel.stretches
        warped, slopes = (x, 1.0) if stretches is None else stretched(x, stretches)[:2]
        angles = self._angles(warped)
        value, gradient = self._update.value_and_grad(x)
        frequencies = self._frequencies[: x.shape[1]]
        gradient -= (np.sin(angles) * self._amplitudes) @ frequencies.T * slopes
        return value + np.cos(angles) @ self._amplitudes, gradient

    def _angles(self, x: Array) -> Array:
        angles = self._kernel.embedded(x) @ self._frequencies + self._phases
        for k in np.flatnonzero(self._kernel.categorical).tolist():
            codes, rows = np.unique(x[:, k].astype(int), return_inverse=True)
            angles += np.array([self._shift(k, code) for code in codes.tolist()])[rows]
        return angles

    def _shift(self, axis: int, code: int) -> Array:
        """The phase shifts of a category: a corner of a unit simplex, on an axis of its own."""
        if (axis, code) not in self._shifts:
            rng = np.random.default_rng([self._seed, axis, code % 2**32])
            normal = rng.standard_normal(_FEATURES)
            self._shifts[axis, code] = self._rates[axis] * normal / np.sqrt(2)
        return self._shifts[axis, code]
