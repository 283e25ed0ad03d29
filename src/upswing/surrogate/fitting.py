"""The fitting schedule: when a GP's hyperparameters are fitted again, and how they are kept."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from upswing import gp
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array, Mask
from upswing.search_space.encoder import Encoder
from upswing.surrogate.training_data import TrainingData

SAAS_MEMBERS = 4

_LONGEST_WAIT = 16
_FRESH_LOOK = 1.3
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

    Only `draws` is random, by the ``seed``.
    """

    def __init__(
        self, encoder: Encoder, remembered: Mapping[str, Any], seed: np.random.Generator | int = 0
    ) -> None:
        self.encoder = encoder
        self.memos: dict[str, Any] = {}
        """Each new fit, for a sampler to log."""
        self._remembered, self._seed = remembered, seed

    def model(
        self,
        role: str,
        data: TrainingData,
        observed: tuple[Array, Array, Array | None],
        options: PriorOptions,
        threshold: float | None = None,
        refit: bool | None = None,
    ) -> gp.Surrogate:
        """The GP of some points, values and standard errors, which come from the data.

        ``refit`` overrules the schedule.
        """
        key, count, fitted = self._prepared(role, data, observed, options, threshold)
        return self._scheduled(key, count, fitted, options, refit)

    def draws(
        self,
        role: str,
        data: TrainingData,
        observed: tuple[Array, Array, Array | None],
        options: PriorOptions,
        threshold: float | None = None,
        refit: bool | None = None,
    ) -> list[gp.Surrogate]:
        """Like `model`, but fully Bayesian SAAS. Each chain goes on from the end of the last."""
        key, count, fitted = self._prepared(f"draws of {role}", data, observed, options, threshold)
        memo = self.recall(key)
        draws = [gp.Hyperparameters.from_json(each) for each in memo["draws"]] if memo else []
        if memo is None or (_is_stale(memo["count"], count) if refit is None else refit):
            prior = self._prior(fitted, options, None)
            rng, start = np.random.default_rng(self._seed), draws[-1] if draws else None
            draws = gp.sample_saas(fitted, rng, prior, start)
            self.memos[key] = {"count": count, "draws": [each.to_json() for each in draws]}
        return [fitted.surrogate(each) for each in draws]

    def auxiliary(
        self, role: str, x: Array, y: Array, count: int, options: PriorOptions
    ) -> gp.Surrogate:
        """A GP of something else than results, from so many trials. x may have more coordinates."""
        key = json.dumps(["gp", role, x.shape[1], list(self.encoder.space)])
        extra = (0, x.shape[1] - self.encoder.x.shape[1])
        categorical = np.pad(self.encoder.domain.categorical, extra)
        spans = np.pad(self._span(None), extra, constant_values=1.0)
        fitted = gp.Data(x, y, categorical, spans=spans, embedding=self._embedding(x))
        return self._scheduled(key, count, fitted, options, None)

    def _prepared(
        self,
        role: str,
        data: TrainingData,
        observed: tuple[Array, Array, Array | None],
        options: PriorOptions,
        threshold: float | None,
    ) -> tuple[str, int, gp.Data]:
        """The name of a GP's memo, the number of its trials, and its data."""
        x, y, errors = observed
        kind = [role, list(options), data.local, data.trimmed, x.shape[1]]
        key, count = json.dumps(["gp", *kind, list(self.encoder.space)]), len(y) + data.omitted
        categorical, embedding = self.encoder.domain.categorical, self._embedding(x)
        fitted = gp.Data(x, y, categorical, threshold, errors, self._span(data), embedding)
        return key, count, fitted

    def _prior(self, data: gp.Data, options: PriorOptions, stretchable: Mask | None) -> gp.Prior:
        (noise, smooth, offset, _), dimensions = options, self.encoder.dimensions
        return gp.Prior.default(
            data.x, data.categorical, noise, dimensions, smooth, offset, stretchable, data.embedding
        )

    def _scheduled(
        self, key: str, count: int, fitted: gp.Data, options: PriorOptions, refit: bool | None
    ) -> gp.Surrogate:
        memo = self.recall(key)
        last = memo and gp.Hyperparameters.from_json(memo["fit"])
        if memo is None or (_is_stale(memo["count"], count) if refit is None else refit):
            is_fresh_look = memo is None or _era(memo["count"]) != _era(count)
            last = self._fit(fitted, options, last, is_fresh_look)
            self.memos[key] = {"count": count, "fit": last.to_json()}
        return fitted.surrogate(last)

    def recall(self, key: str) -> Any:
        """The latest memo of this name, or None."""
        return self.memos.get(key) or self._remembered.get(key)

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
        self,
        data: gp.Data,
        options: PriorOptions,
        last: gp.Hyperparameters | None,
        is_fresh_look: bool,
    ) -> gp.Hyperparameters:
        smooth, member = options.smooth, options.saas_member
        ordered = self.encoder.domain.ordered
        stretchable = np.pad(ordered, (0, data.x.shape[1] - len(ordered))) & (
            not smooth and member is None
        )
        if last is not None and not is_fresh_look:
            stretchable &= last.stretches != 0
        prior = self._prior(data, options, stretchable)
        if member is not None:
            prior = gp.SparsePrior.ensemble(prior, SAAS_MEMBERS)[member]
        starts = [last, prior.noisy_guess if is_fresh_look else None]
        if is_fresh_look and (stretches := _likely_stretches(data) * stretchable).any():
            starts.append(prior.noisy_guess._replace(stretches=stretches))
        fit = gp.fit(data, prior, list(filter(None, starts)))
        is_kept = data.categorical | (np.abs(fit.stretches) > _LEAST_STRETCH)
        return fit._replace(stretches=fit.stretches * is_kept)


def _likely_stretches(data: gp.Data) -> Array:
    """Those that would bring the best point to the middle, where it is very near an end.

    From no warping, a fit would rather take what happens there for noise.
    """
    best = data.x[np.argsort(-data.y)[:3]]
    distances = np.minimum(best, 1 - best)
    nearest = distances.min(axis=0, where=distances > 0, initial=1.0)
    is_near = (
        (nearest < _NEAR_AN_END) & (distances[0] < _NEAR_AN_END) & (np.ptp(best, axis=0) < 0.5)
    )
    return np.where(is_near, -2 * np.log(nearest) * np.sign(0.5 - best[0]), 0.0).clip(-12, 12)


def _era(count: int) -> int:
    return int(math.log(count, _FRESH_LOOK))


def _is_stale(then: int, now: int) -> bool:
    """One trial can move the hyperparameters much while there are few, and later hardly."""
    return abs(now - then) >= min(max(1, then**2 // 500), _LONGEST_WAIT)
