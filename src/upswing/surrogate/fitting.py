"""The fitting schedule: when a GP's hyperparameters are fitted again, and how they are kept."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from upswing import gp
from upswing.gp.noise import ANY_NOISE
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.surrogate.training_data import TrainingData

SAAS_MEMBERS = 4

_LONGEST_WAIT = 16
_FRESH_LOOK = 1.3
"""Each time that the data grow by this factor, a fit from scratch competes with the last one."""


class PriorOptions(NamedTuple):
    """What decides a GP's prior, beside its data. See `gp.Prior.default`."""

    noise: tuple[float, float] = ANY_NOISE
    smooth: bool = False
    offset: tuple[float, float] = (1.0, 1.5)
    saas_member: int | None = None


class ModelFitter:
    """Builds GPs, from remembered hyperparameters while those are fresh enough."""

    def __init__(self, encoder: Encoder, remembered: Mapping[str, Any]) -> None:
        self.encoder = encoder
        self.memos: dict[str, Any] = {}
        """Each new fit, for a sampler to log."""
        self._remembered = remembered

    def model(
        self,
        role: str,
        observed: gp.Data,
        data: TrainingData,
        options: PriorOptions,
        afresh: bool = False,
    ) -> gp.Surrogate:
        """The GP of one part of the data. ``afresh`` is for values that change each time."""
        key = json.dumps(["gp", role, list(options), data.local, list(self.encoder.space)])
        count, span = len(observed.y) + data.omitted, self._span(data)
        memo = self.memos.get(key) or self._remembered.get(key)
        if memo is None or afresh or _is_stale(memo["count"], count):
            prior = self._prior(observed, options)
            starts = [] if memo is None else [gp.Hyperparameters.from_json(memo["fit"])]
            if memo is not None and _era(memo["count"]) != _era(count):
                starts.append(prior.noisy_guess)
            shrunk = gp.Data(
                observed.x / span,
                observed.y,
                observed.categorical,
                observed.warp.origin,
                observed.standard_errors,
            )
            memo = self.memos[key] = {
                "count": count,
                "fit": gp.fit(shrunk, prior, starts).to_json(),
            }
        fit = gp.Hyperparameters.from_json(memo["fit"])
        return observed.surrogate(
            fit._replace(log_lengthscales=fit.log_lengthscales + np.log(span))
        )

    def _span(self, data: TrainingData) -> Array:
        """The priors go by the span of the data, which exceeds 1 if a range has been narrowed."""
        if data.local:
            span = np.maximum(np.ptp(data.rows.x, axis=0), 1e-6)
        else:
            span = self.encoder.x.max(axis=0, initial=1) - self.encoder.x.min(axis=0, initial=0)
        return np.where(self.encoder.domain.categorical, 1.0, span)

    def _prior(self, observed: gp.Data, options: PriorOptions) -> gp.Prior:
        noise, smooth, offset, member = options
        dimensions = self.encoder.dimensions
        prior = gp.Prior.default(
            observed.x, observed.categorical, noise, dimensions, smooth, offset
        )
        return prior if member is None else gp.SparsePrior.ensemble(prior, SAAS_MEMBERS)[member]


def _era(count: int) -> int:
    return int(math.log(count, _FRESH_LOOK))


def _is_stale(then: int, now: int) -> bool:
    """One trial can move the hyperparameters much while there are few, and later hardly."""
    return abs(now - then) >= min(max(1, then**2 // 500), _LONGEST_WAIT)
