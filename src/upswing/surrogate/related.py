"""The models of related studies, and what they add to the model of this one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upswing import acquisition as acq
from upswing import gp
from upswing.acquisition.fantasies import folded
from upswing.gp.model import Trend
from upswing.gp.transfer import with_trend
from upswing.history import History, Target
from upswing.history.source import Source
from upswing.numerics import Array
from upswing.search_space.encoder import Encoder
from upswing.search_space.translation import Translation
from upswing.surrogate.fitting import ModelFitter, PriorOptions
from upswing.surrogate.training_data import TrainingData

_FEWEST_FAILURES = 0.1
"""A source's failures count as its worst result, unless they are rarer than this: accidents."""
_DISCREPANCY = 0.25
"""Before there are results, the share of a source's variance by which this study may differ."""


class SourceModel:
    """The GPs of one related study, in its own space. Outputs are named as this study's are."""

    def __init__(self, history: History, index: int) -> None:
        source = history.sources[index]
        self._role = f"source {history.sources_version} {index}"
        self._places = _matched_objectives(history, source)
        directions = list(source.directions)
        # A target is about the measurement itself, whatever the source wanted of that.
        self._targets = {k for k in self._places if isinstance(history.directions[k], Target)}
        for k in self._targets:
            directions[self._places[k]] = history.directions[k]
        own = History.of_source(replace(source, directions=tuple(directions)))
        self.fitter = ModelFitter(Encoder.whole(own), history.memos)
        self.data = TrainingData.of(own, self.fitter.encoder)
        rows = self.data.rows
        ranked = rows.x[rows.ranked()] if len(rows.x) else self.fitter.encoder.x
        self.best, self.worst = ranked[0], ranked[-1]
        self._models: dict[int | str, gp.Surrogate | None] = {}

    def model(self, output: int | str) -> gp.Surrogate | None:
        """None if the source has nothing on this objective or constraint."""
        if output not in self._models:
            self._models[output] = self._fit(output)
        return self._models[output]

    def _fit(self, output: int | str) -> gp.Surrogate | None:
        data, is_score = self.data, isinstance(output, int) and output not in self._targets
        if not len(data.rows.x) or output not in (*self._places, *data.constraints):
            return None
        place = output if isinstance(output, str) else self._places[output]
        x, y, errors = (replace(data, signs={}) if is_score else data).observed(place)
        if is_score and (failures := len(data.failed.x)) >= _FEWEST_FAILURES * (len(x) + failures):
            worst = y.min() if np.ptp(y) else y.min() - max(abs(y.min()), 1)
            x, y = np.vstack([x, data.failed.x]), np.append(y, np.full(failures, worst))
            errors = None if errors is None else np.pad(errors, (0, failures))
        # Equal values would only lead to the corners. Within limits, they keep trials apart.
        if not np.ptp(y) and not (is_score and data.has_only_limits and data.suffices):
            return None
        role, threshold = f"{self._role} {place!r} {is_score}", None if is_score else 0.0
        return self.fitter.models(role, data, (x, y, errors), PriorOptions(), threshold)[0]


def _matched_objectives(history: History, source: Source) -> dict[int, int]:
    """For our objectives, the source's: by name if any name is shared, and else by position."""
    ours, theirs = history.metric_names or (), source.metric_names or ()
    by_name = {k: theirs.index(name) for k, name in enumerate(ours) if name in theirs}
    return by_name or {k: k for k in range(min(len(history.directions), len(source.directions)))}


@dataclass(frozen=True)
class Related:
    """The related studies, as seen from the points of one encoder."""

    history: History
    fitter: ModelFitter
    sources: Sequence[SourceModel]

    @classmethod
    def of(cls, history: History, fitter: ModelFitter) -> Self | None:
        if not history.sources:
            return None
        key = history.sources_version, history.metric_names
        if history.scratch.get("related", [None])[0] != key:
            models = [SourceModel(history, k) for k in range(len(history.sources))]
            history.scratch["related"] = key, models
        return cls(history, fitter, history.scratch["related"][1])

    def informing(self, output: int | str, model: gp.Surrogate, x: Array) -> gp.Surrogate:
        """The model of an output, which was observed at x, with the sources as its trend."""
        models = [self._model(k, output) for k in range(len(self.sources))]
        terms = [
            _Translated(_PosteriorMean(theirs.process), translation) if theirs else None
            for theirs, translation in zip(models, self._translations, strict=True)
        ]
        if not any(terms):
            return model
        return replace(model, process=with_trend(model.process, x, terms))

    def portfolio(self, tried: Array) -> acq.Acquisition | None:
        """The mean over the sources of their LogEI, given only these points (n, d).

        So the first trial is best on average, and each later one serves the sources that the
        earlier ones served worst (Wistuba et al. 2018). None if no source has these parameters.
        """
        parts = [
            _Translated(self._improvement(index, k, translation(tried)), translation)
            for index, translation in enumerate(self._translations)
            for k in range(len(self.history.objectives))
            if self._model(index, k)
        ]
        return acq.average(parts) if parts else None

    def _improvement(self, index: int, objective: int, tried: Array) -> acq.Acquisition:
        source, model = self.sources[index], self._model(index, objective)
        assert model is not None
        target = model.level if isinstance(self.history.directions[objective], Target) else None
        process, mean = model.process, _PosteriorMean(model.process)
        # Its worst trial gives a value to beat before any is tried, so low that the mean decides.
        x = np.vstack([source.worst, tried])
        kernel = replace(process.kernel, variance=process.kernel.variance * _DISCREPANCY)
        ours = replace(gp.GaussianProcess.given(x, np.zeros(len(x)), kernel, 1e-6), trend=mean)
        best = float(folded(mean.value(x), target).max())
        rule = acq.LogEI(best) if target is None else acq.NearTarget(acq.LogEI, target, best)
        # Until a trial has completed, this study is taken to have the source's constraints.
        keys = self.history.outcomes.slacks(0) if self.history.branches else source.data.constraints
        gates = filter(None, (self._model(index, key) for key in keys))
        chances = [acq.Pointwise(gate.process, acq.LogPI(gate.level)) for gate in gates]
        gain = acq.Pointwise(ours, rule)
        return acq.total([gain, *chances]) if chances else gain

    def _model(self, index: int, output: int | str) -> gp.Surrogate | None:
        """A source's GP. Its fit is logged once, to spare every other worker the time."""
        source = self.sources[index]
        model = None if self._translations[index].is_empty else source.model(output)
        fits = source.fitter.memos.items()
        self.fitter.memos.update((k, fit) for k, fit in fits if k not in self.history.memos)
        return model

    @cached_property
    def _translations(self) -> list[Translation]:
        """A source's other parameters stay as they were in its best trial."""
        ours = self.fitter.encoder
        return [Translation(self.history, ours, s.fitter.encoder, s.best) for s in self.sources]


class _PosteriorMean:
    """A GP's mean as a `Trend`. Without the variance, it takes only linear time."""

    def __init__(self, process: gp.GaussianProcess) -> None:
        self._process, self._alpha = process, process.alpha

    def value(self, x: Array) -> Array:
        process = self._process
        return process.prior_mean + process.kernel(x, process.columns) @ self._alpha

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        process = self._process
        covariance, slope = process.kernel.with_slope(x, process.columns)
        gradient = process.kernel.input_gradient(x, process.columns, slope * self._alpha)
        return process.prior_mean + covariance @ self._alpha, gradient


@dataclass(frozen=True)
class _Translated(acq.Acquisition):
    """A function of a source's points, as one of ours."""

    theirs: Trend
    translation: Translation
    logarithmic = True

    def value(self, x: Array) -> Array:
        return self.theirs.value(self.translation(x))

    def value_and_grad(self, x: Array) -> tuple[Array, Array]:
        value, gradient = self.theirs.value_and_grad(self.translation(x))
        return value, self.translation.pullback(x, gradient)
