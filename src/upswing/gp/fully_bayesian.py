"""Fully Bayesian SAAS: hyperparameters drawn from their posterior, by the No-U-Turn Sampler."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType

import numpy as np
from scipy.special import expit, logit

from upswing.exceptions import missing_extra
from upswing.gp.fit import Data, fit
from upswing.gp.priors import Hyperparameters, Prior
from upswing.numerics import Array

_LOG_SCALE = math.log(0.1)
"""Of the half-Cauchy prior on the global shrinkage."""
_FARTHEST = 40.0
"""Next to no mass lies beyond this in any coordinate, and a diverging trajectory would overflow."""
_TREE_DEPTH = 5


def sample_saas(
    data: Data,
    rng: np.random.Generator,
    prior: Prior | None = None,
    start: Hyperparameters | None = None,
    *,
    draws: int = 8,
    thinning: int = 8,
    warmup: int | None = None,
) -> list[Hyperparameters]:
    """Draws from the posterior under the SAAS prior (Eriksson and Jankowiak 2021).

    Each ``1 / lengthscale^2`` is half-Cauchy with the scale tau, which is half-Cauchy with the
    scale 0.1. So most parameters are taken not to matter, until the data say that they do. The
    sampler is nutpie's NUTS (Hoffman and Gelman 2014), from the extra ``nuts``.

    Args:
        data: The training data.
        rng: The only source of randomness.
        prior: For all hyperparameters but the lengthscales.
        start: Where the chain starts, such as at the last draw from a little less data.
        draws: How many to return.
        thinning: The steps of the chain from one draw to the next.
        warmup: The steps before those, in which the sampler is tuned: 128, or 32 from a start.
    """
    prior = prior or Prior.default(data.x, data.categorical, embedding=data.embedding)
    if data.y.min() == data.y.max():
        return [fit(data, prior)] * draws
    posterior = SaasPosterior(data, prior)
    first = posterior.position(start or prior.noisy_guess)
    if warmup is None:
        warmup = 32 if start else 128
    chain = _nuts(posterior.log_density, first, warmup, draws * thinning, rng)
    return [posterior.hyperparameters(position) for position in chain[thinning - 1 :: thinning]]


class SaasPosterior:
    """The posterior of the hyperparameters, in coordinates that have no bounds.

    With ``1 / lengthscale^2 = tau rho``, a position holds ``log(tau / 0.1)``, each ``log(rho)``,
    and the logit of each other free hyperparameter's place between its bounds. Where few
    parameters matter, tau mixes faster in this non-centred form.
    """

    def __init__(self, data: Data, prior: Prior) -> None:
        self._data = data
        self._prior = prior
        low, high = prior.bounds.T
        places = Hyperparameters.from_vector(np.arange(len(low), dtype=float))
        self._lengthscales = places.log_lengthscales.astype(int)
        self._others = np.setdiff1d(np.flatnonzero(low < high), self._lengthscales)
        self._low = low[self._others]
        self._range = (high - low)[self._others]
        self._fixed = np.clip(prior.centre, low, high)
        self._fixed[self._lengthscales] = prior.centre[self._lengthscales]
        self._warping = bool(np.isin(places.stretches[~data.categorical], self._others).any())

    def position(self, hyperparameters: Hyperparameters) -> Array:
        """The inverse of `hyperparameters`, off the bounds and with a likely tau."""
        inverse_squares = -2 * hyperparameters.log_lengthscales
        log_tau = np.median(inverse_squares)
        shares = (hyperparameters.vector()[self._others] - self._low) / self._range
        logits = logit(shares.clip(1e-3, 1 - 1e-3))
        return np.concatenate([[log_tau - _LOG_SCALE], inverse_squares - log_tau, logits])

    def hyperparameters(self, position: Array) -> Hyperparameters:
        """What a position stands for."""
        d = len(self._lengthscales)
        logs = self._fixed.copy()
        logs[self._lengthscales] = -0.5 * (_LOG_SCALE + position[0] + position[1 : d + 1])
        logs[self._others] = self._low + self._range * expit(position[d + 1 :])
        return Hyperparameters.from_vector(logs)

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Up to a constant, with its gradient. It is minus infinity where no model can be built."""
        if np.abs(position).max() < _FARTHEST:
            with suppress(np.linalg.LinAlgError):
                return self._log_density(position)
        return -math.inf, np.zeros_like(position)

    def _log_density(self, position: Array) -> tuple[float, Array]:
        value, by_logs = self._data.evidence(self.hyperparameters(position), self._warping)
        cauchy, logits = np.split(position, [len(self._lengthscales) + 1])
        # The log of a standard half-Cauchy variable has the density 1 / (pi cosh).
        value -= np.log(np.cosh(cauchy)).sum()
        by_rho = -0.5 * by_logs[self._lengthscales]
        by_cauchy = np.append(by_rho.sum(), by_rho) - np.tanh(cauchy)
        # With the lengthscales at its centre, the given prior speaks only of the others.
        shares = expit(logits)
        logs = self._fixed.copy()
        logs[self._others] = self._low + self._range * shares
        others, by_others = self._prior.log_density(logs)
        jacobians = shares * expit(-logits)
        by_logits = (by_logs + by_others)[self._others] * self._range * jacobians + 1 - 2 * shares
        return value + others + np.log(jacobians).sum(), np.append(by_cauchy, by_logits)


def _nuts(
    log_density: Callable[[Array], tuple[float, Array]],
    start: Array,
    warmup: int,
    steps: int,
    rng: np.random.Generator,
) -> Array:
    """The positions (steps, size) of one chain, after its warm-up."""
    nutpie = _nutpie()
    model = nutpie.compiled_pyfunc.from_pyfunc(
        len(start),
        lambda: log_density,
        lambda *_: lambda position: {"position": position},
        [start.dtype],
        [start.shape],
        ["position"],
        # It cannot start where any slope is zero, as that of a constant parameter may be.
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(start, 0.1),
    )
    # A blocking call would swallow Ctrl-C, and return the chain cut short.
    sampler = nutpie.sample(
        model,
        draws=steps,
        tune=warmup,
        chains=1,
        seed=int(rng.integers(2**62)),
        maxdepth=_TREE_DEPTH,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        return sampler.wait().posterior["position"].to_numpy()[0]
    except KeyboardInterrupt:
        sampler.cancel()
        raise


def _nutpie() -> ModuleType:
    try:
        # ArviZ, which it imports, announces changes to an interface that we do not use.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            import nutpie.compiled_pyfunc
    except ImportError as error:
        raise missing_extra("Fully Bayesian SAAS", "nuts") from error
    return nutpie
