"""The fitting schedule: when a GP's hyperparameters are fitted again, and how they are kept."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from upswing import gp
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array, Mask
from upswing.search_space.encoder import Encoder
from upswing.surrogate.training_data import TrainingData

_SAAS_MEMBERS = 4
_LONGEST_WAIT = 16
_RESTART_GROWTH = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one, and
every range may be warped."""
_NEAR_AN_END = 0.04
_LEAST_STRETCH = 0.7
"""Less input warping than this is not worth its time."""


class PriorOptions(NamedTuple):
    """What decides a GP's prior, beside its data. See `gp.Prior.default`."""

    noise: tuple[float, float] = ANY_NOISE
    smooth: bool = False
    offset: tuple[float, float] = (1.0, 1.5)
    saas_member: int | None = None


class ModelFitter:
    """Builds GPs, from remembered hyperparameters while those are fresh enough.

    Only fully Bayesian SAAS is random, by the ``seed``.
    """

    def __init__(
        self, encoder: Encoder, remembered: Mapping[str, Any], seed: np.random.Generator | int = 0
    ) -> None:
        self.encoder = encoder
        self.memos: dict[str, Any] = {}
        """Each new fit, for a sampler to log."""
        self._remembered, self._seed = remembered, seed

    def models(
        self,
        role: str,
        data: TrainingData,
        observed: tuple[Array, Array, Array | None],
        options: PriorOptions,
        threshold: float | None = None,
        refit: bool | None = None,
        saas: bool | Literal["nuts"] = False,
    ) -> list[gp.Surrogate]:
        """One GP or, with ``saas``, an ensemble.

        Args:
            role: What is modelled. With the options and the space, it names the memo of the fit.
            data: The training data that ``observed`` comes from.
            observed: The points, their values, and any standard errors.
            options: For the prior.
            threshold: As for `gp.Data`.
            refit: Overrules the schedule.
            saas: As for `GPSampler`.
        """
        x, y, errors = observed
        categorical, count = self.encoder.domain.categorical, len(y) + data.omitted
        gp_data = gp.Data(
            x, y, categorical, threshold, errors, self._span(data), self._embedding(x)
        )

        def key(role: str, options: PriorOptions) -> str:
            return self._key(role, list(options), data.local, data.trimmed, x.shape[1])

        if saas == "nuts":
            return self._sampled(key(f"draws of {role}", options), count, gp_data, options, refit)
        members = [options._replace(saas_member=k) for k in range(_SAAS_MEMBERS)]
        return [
            self._fitted(key(role, each), count, gp_data, each, refit)
            for each in (members if saas else [options])
        ]

    def auxiliary(
        self, role: str, x: Array, y: Array, count: int, options: PriorOptions
    ) -> gp.Surrogate:
        """A GP of costs or learning curves, from ``count`` trials. x may have more coordinates."""
        extra = (0, x.shape[1] - self.encoder.x.shape[1])
        categorical = np.pad(self.encoder.domain.categorical, extra)
        spans = np.pad(self._span(None), extra, constant_values=1.0)
        data = gp.Data(x, y, categorical, spans=spans, embedding=self._embedding(x))
        return self._fitted(self._key(role, x.shape[1]), count, data, options, None)

    def recall(self, key: str) -> Any:
        """The latest memo of this name, or None."""
        return self.memos.get(key) or self._remembered.get(key)

    def _key(self, *kind: object) -> str:
        return json.dumps(["gp", *kind, list(self.encoder.space)])

    def _fitted(
        self, key: str, count: int, data: gp.Data, options: PriorOptions, refit: bool | None
    ) -> gp.Surrogate:
        """The GP with the MAP hyperparameters, which are fitted again if that is due."""
        memo = self.recall(key)
        fit = memo and gp.Hyperparameters.from_json(memo["fit"])
        if _is_due(memo, count, refit):
            restart = memo is None or _restarts(memo["count"]) != _restarts(count)
            fit = self._fit(data, options, fit, restart)
            self.memos[key] = {"count": count, "fit": fit.to_json()}
        return data.surrogate(fit)

    def _sampled(
        self, key: str, count: int, data: gp.Data, options: PriorOptions, refit: bool | None
    ) -> list[gp.Surrogate]:
        """The GPs of fully Bayesian SAAS. Each chain goes on from the end of the last."""
        memo = self.recall(key)
        draws = [gp.Hyperparameters.from_json(each) for each in memo["draws"]] if memo else []
        if _is_due(memo, count, refit):
            rng, start = np.random.default_rng(self._seed), draws[-1] if draws else None
            draws = gp.sample_saas(data, rng, self._prior(data, options, None), start)
            self.memos[key] = {"count": count, "draws": [each.to_json() for each in draws]}
        return [data.surrogate(each) for each in draws]

    def _prior(self, data: gp.Data, options: PriorOptions, stretchable: Mask | None) -> gp.Prior:
        (noise, smooth, offset, _), dimensions = options, self.encoder.dimensions
        return gp.Prior.default(
            data.x, data.categorical, noise, dimensions, smooth, offset, stretchable, data.embedding
        )

    def _embedding(self, x: Array) -> gp.Embedding | None:
        positions = self.encoder.positions
        return gp.Embedding(positions, x.shape[1]) if positions else None

    def _span(self, data: TrainingData | None) -> Array:
        """The priors go by the span of the data, which exceeds 1 if a range has been narrowed."""
        if data and data.local:
            span = np.maximum(np.ptp(data.rows.x, axis=0), 1e-6)
        else:
            span = self.encoder.x.max(axis=0, initial=1) - self.encoder.x.min(axis=0, initial=0)
        return np.where(self.encoder.domain.categorical, 1.0, span)

    def _fit(
        self, data: gp.Data, options: PriorOptions, last: gp.Hyperparameters | None, restart: bool
    ) -> gp.Hyperparameters:
        """Climb from the last fit and, on a restart, from the prior's guess too."""
        ordered, member = self.encoder.domain.ordered, options.saas_member
        stretchable = np.pad(ordered, (0, data.x.shape[1] - len(ordered)))
        stretchable &= not options.smooth and member is None
        if last is not None and not restart:
            stretchable &= last.stretches != 0
        prior = self._prior(data, options, stretchable)
        if member is not None:
            prior = gp.SparsePrior.ensemble(prior, _SAAS_MEMBERS)[member]
        starts = [last, prior.noisy_guess if restart else None]
        if restart and (stretches := _likely_stretches(data) * stretchable).any():
            starts.append(prior.noisy_guess._replace(stretches=stretches))
        fit = gp.fit(data, prior, list(filter(None, starts)))
        is_kept = data.categorical | (np.abs(fit.stretches) > _LEAST_STRETCH)
        return fit._replace(stretches=fit.stretches * is_kept)


def _likely_stretches(data: gp.Data) -> Array:
    """The stretches that bring the best point to the middle, where it is very near an end.

    From no warping, a fit would rather take what happens there for noise.
    """
    best = data.x[np.argsort(-data.y)[:3]]
    distances = np.minimum(best, 1 - best)
    nearest = distances.min(axis=0, where=distances > 0, initial=1.0)
    is_near = (np.maximum(nearest, distances[0]) < _NEAR_AN_END) & (np.ptp(best, axis=0) < 0.5)
    return np.where(is_near, -2 * np.log(nearest) * np.sign(0.5 - best[0]), 0.0).clip(-12, 12)


def _restarts(count: int) -> int:
    """How many fits from scratch have fallen due by this many trials."""
    return int(math.log(count, _RESTART_GROWTH))


def _is_due(memo: Mapping[str, Any] | None, count: int, refit: bool | None) -> bool:
    """Whether to fit again. One trial can move a fit much while there are few, and later hardly."""
    if memo is None or refit is not None:
        return memo is None or bool(refit)
    then: int = memo["count"]
    return abs(count - then) >= min(max(1, then**2 // 500), _LONGEST_WAIT)
