"""The ways to find a GP's hyperparameters. Each joins a kernel to a prior, and to a fit."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from upswing import gp
from upswing.gp.additive_prior import USUAL_NOISE, AdditivePrior
from upswing.gp.chains import Chains, run_chains
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array, Mask

Memo = dict[str, Any]
"""What a method has found, as plain JSON data. Its ``"count"`` says after how many trials."""

_STEPS = 30
"""In one run of the chains."""
_TRIALS_PER_RUN = 3
_MOST_RUNS = 8
"""The chains run once, and once more for every so many trials that they have not seen."""
_SAAS_MEMBERS = 4
_RESTART_GROWTH = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one, and
every range may be warped."""
_NEAR_AN_END = 0.04
_LEAST_STRETCH = 0.7
"""Less input warping than this is not worth its time."""


class Beliefs(NamedTuple):
    """What every kernel's prior is told of a function. See `gp.Prior.default`."""

    noise: tuple[float, float] = ANY_NOISE
    smooth: bool = False
    offset: tuple[float, float] = (1.0, 1.5)


@dataclass(frozen=True)
class Task:
    """One GP to be fitted."""

    data: gp.Data
    beliefs: Beliefs
    count: int
    """How many trials the data stand for."""
    dimensions: float | None
    """How many coordinates are active at a time, if not all."""
    ordered: Mask
    """Which coordinates are parameters with a range. (d,)"""
    centres: Array
    """Points that the function is expected to be high at, with NaN for any value. (c, d)"""

    def additive_prior(self, usual_noise: float) -> AdditivePrior:
        """The prior of a kernel with main effects."""
        noise = self.beliefs.noise
        return AdditivePrior(self.data, self.dimensions, noise, self.centres, usual_noise)

    def prior(self, stretchable: Mask | None = None) -> gp.Prior:
        """The prior of a Matérn kernel."""
        noise, smooth, offset = self.beliefs
        data = self.data
        return gp.Prior.default(
            data.x,
            data.categorical,
            noise,
            self.dimensions,
            smooth,
            offset,
            stretchable,
            data.embedding,
        )


class Method(Protocol):
    """A way to find hyperparameters. It keeps them in a memo between trials."""

    def update(self, task: Task, last: Memo | None, rng: np.random.Generator) -> Memo:
        """Find them again, going on from the last memo if there is one."""

    def surrogate(self, task: Task, memo: Memo) -> gp.Surrogate:
        """The GP that has the hyperparameters of a memo."""


class _OfMatern:
    """The memo holds one or more draws of a Matérn kernel's `gp.Hyperparameters`."""

    def surrogate(self, task: Task, memo: Memo) -> gp.Surrogate:
        return task.data.surrogate(*self._read(memo))

    def _read(self, memo: Memo | None) -> list[gp.Hyperparameters]:
        return [gp.Hyperparameters.from_json(each) for each in memo["draws"]] if memo else []

    def _written(self, draws: list[gp.Hyperparameters]) -> Memo:
        return {"draws": [each.to_json() for each in draws]}


@dataclass(frozen=True)
class MostProbable(_OfMatern):
    """A Matérn kernel with its maximum a posteriori (MAP) hyperparameters and input warping."""

    def update(self, task: Task, last: Memo | None, rng: np.random.Generator) -> Memo:
        starts = self._read(last)
        stretchable = task.ordered & (not task.beliefs.smooth)
        if _is_restart_due(task, last):
            guess = task.prior().noisy_guess
            stretches = np.where(stretchable, _likely_stretches(task.data), 0.0)
            starts += [guess, guess._replace(stretches=stretches)] if stretches.any() else [guess]
        else:
            stretchable &= starts[0].stretches != 0
        return self._written([_fitted(task.data, task.prior(stretchable), starts)])


@dataclass(frozen=True)
class Sparse(_OfMatern):
    """The MAP hyperparameters under each of several SAAS priors."""

    def update(self, task: Task, last: Memo | None, rng: np.random.Generator) -> Memo:
        former = self._read(last)
        fits = []
        for k, prior in enumerate(gp.SparsePrior.ensemble(task.prior(), _SAAS_MEMBERS)):
            starts = former[k : k + 1]
            if _is_restart_due(task, last):
                starts.append(prior.noisy_guess)
            fits.append(_fitted(task.data, prior, starts))
        return self._written(fits)


@dataclass(frozen=True)
class SparseByNuts(_OfMatern):
    """Draws from the posterior under the SAAS prior. Each chain goes on from the last one's end."""

    def update(self, task: Task, last: Memo | None, rng: np.random.Generator) -> Memo:
        start = self._read(last)[-1] if last else None
        return self._written(gp.sample_saas(task.data, rng, task.prior(), start))


@dataclass(frozen=True)
class Averaged:
    """A kernel with main effects, averaged over draws of its hyperparameters from a few chains."""

    chains: int = 8
    usual_noise: float = USUAL_NOISE

    def update(self, task: Task, last: Memo | None, rng: np.random.Generator) -> Memo:
        prior = task.additive_prior(self.usual_noise)
        state = Chains(rng.standard_normal((self.chains, prior.size)), 0.0)
        new = task.count
        if last:
            state = self._read(last)
            new = abs(task.count - last["count"])
        for _ in range(min(1 + new // _TRIALS_PER_RUN, _MOST_RUNS)):
            state = run_chains(task.data, prior, state, _STEPS, task.beliefs.offset, rng)
        return {"positions": state.positions.tolist(), "log_offset": state.log_offset}

    def surrogate(self, task: Task, memo: Memo) -> gp.Surrogate:
        return self._read(memo).surrogate(task.data, task.additive_prior(self.usual_noise))

    def _read(self, memo: Memo) -> Chains:
        return Chains(np.array(memo["positions"]), memo["log_offset"])


def _fitted(data: gp.Data, prior: gp.Prior, starts: list[gp.Hyperparameters]) -> gp.Hyperparameters:
    fit = gp.fit(data, prior, starts)
    is_kept = data.categorical | (np.abs(fit.stretches) > _LEAST_STRETCH)
    return fit._replace(stretches=np.where(is_kept, fit.stretches, 0.0))


def _is_restart_due(task: Task, last: Memo | None) -> bool:
    """Whether to climb from the prior's guess too. From the last fit alone, noise can be missed."""
    if last is None:
        return True
    then, now = (int(math.log(count, _RESTART_GROWTH)) for count in (last["count"], task.count))
    return now != then


def _likely_stretches(data: gp.Data) -> Array:
    """The stretches that bring the best point to the middle, where it is very near an end.

    From no warping, a fit would rather take what happens there for noise.
    """
    best = data.x[np.argsort(-data.y)[:3]]
    distances = np.minimum(best, 1 - best)
    nearest = distances.min(axis=0, where=distances > 0, initial=1.0)
    is_near = (np.maximum(nearest, distances[0]) < _NEAR_AN_END) & (np.ptp(best, axis=0) < 0.5)
    return np.where(is_near, -2 * np.log(nearest) * np.sign(0.5 - best[0]), 0.0).clip(-12, 12)
