"""The model of a study, which the sampler, predictions, plots, importances and the stop share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from upswing import gp
from upswing.acquisition import Acquisition, LogPI, LogPriorWeight, NearTarget, Pointwise, total
from upswing.acquisition.composite import Combined
from upswing.acquisition.fantasies import folded
from upswing.distributions.normal import REACH, confidence
from upswing.gp.noise import ANY_NOISE, NO_NOISE
from upswing.gp.transfer import WeightedSum
from upswing.history import History, Objective
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.search_space.encoder import Encoder
from upswing.surrogate.curves import CurveModel
from upswing.surrogate.fitting import ModelFitter, PriorOptions
from upswing.surrogate.outliers import without_outliers
from upswing.surrogate.predictive import Predictive, PredictiveInterval, unfitted_noise
from upswing.surrogate.related import Related
from upswing.surrogate.training_data import Rows, TrainingData

_LABELS = PriorOptions(noise=(0.03, 1.0), smooth=True)
"""For a GP of 0/1 labels. With less noise, it would overshoot on both sides of the step."""
_AVERSION = 6.0
"""The power of the chance of success. At 1, a long shot at a large gain is always worth a try."""
_NEARLY_LINEAR = (100.0, 0.5)
"""A prior on the warp's offset that only a really heavy tail overcomes."""


class ModelOptions(NamedTuple):
    """Those options of `GPSampler` that shape the model."""

    deterministic: bool = False
    saas: bool = False
    fully_bayesian: bool = False


class ModelList(NamedTuple):
    """Independent GPs: one for each objective, and one for each outcome constraint's slack."""

    objectives: list[gp.Surrogate]
    constraints: dict[str, gp.Surrogate]


@dataclass(frozen=True)
class StudyModel:
    """The surrogate model of a study. Each of its GPs is fitted when it is first needed.

    An output is an objective, by index, or an outcome constraint, by name.
    """

    fitter: ModelFitter
    data: TrainingData
    objectives: Sequence[Objective]
    options: ModelOptions
    afresh: bool = False
    """Whether to fit every time, because the scores are a random scalarisation of several."""
    most_noise: float = ANY_NOISE[1]
    """The largest share of the variance that may be taken for noise."""
    linear: bool = False
    """Whether to keep the output warp nearly linear, as averages over the whole space need."""
    log_cost_weight: Acquisition | None = None
    """The weight of each point for what it would cost."""
    curves: CurveModel | None = None
    """If given, plain LogEI is taken straight from this model, at the last step."""
    related: Related | None = None
    """The related studies, whose models give each output's GP a trend."""
    _ensembles: dict[int | str, list[gp.Surrogate]] = field(default_factory=dict, init=False)
    _unfitted_noises: dict[int | str, list[float]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        history: History,
        options: ModelOptions | None = None,
        target: tuple[Objective, Array] | None = None,
    ) -> Self | None:
        """The model of the whole space, or None while there is too little data.

        It is fitted from scratch and nothing is logged, so it changes no later trial. A ``target``
        is another quantity to model in place of the objectives, with its values by trial number.
        """
        if not any(history.branches):
            return None
        encoder, objectives = Encoder.whole(history), history.objectives
        scores, fitter = None, ModelFitter(encoder, {})
        if target is not None:
            objectives, scores = target[:1], target[0].score(target[1])[:, None]
        with one_blas_thread:
            curves = CurveModel.if_needed(history, fitter) if target is None else None
            predicted = curves.predicted_scores() if curves else None
            if not (data := TrainingData.of(history, encoder, scores, predicted)).suffices:
                return None
            data = without_outliers(data, fitter)
        # Favouring the best trials would favour the lucky ones, and bias the estimates.
        data = data.subsample(favoured=0)
        related = Related.of(history, fitter) if target is None else None
        return cls(fitter, data, objectives, options or ModelOptions(), related=related)

    @property
    def encoder(self) -> Encoder:
        return self.fitter.encoder

    def ensemble(self, output: int | str) -> list[gp.Surrogate]:
        """An output's GP or, with SAAS, several whose predictions are averaged."""
        if output not in self._ensembles:
            with one_blas_thread:
                members = self._fit(output)
                if self.related:
                    x = self.data.observed(output)[0]
                    members = [self.related.informing(output, each, x) for each in members]
                self._ensembles[output] = members
        return self._ensembles[output]

    def model_lists(self) -> list[ModelList]:
        """The GPs of all outputs, for each member of the ensemble."""
        objectives = zip(*map(self.ensemble, range(self.data.rows.scores.shape[1])), strict=True)
        keys = self.data.constraints
        return [
            ModelList(list(models), {key: self.ensemble(key)[k] for key in keys})
            for k, models in enumerate(objectives)
        ]

    def trust(self) -> Array:
        """Each related study's share in the objectives' GPs or, with only limits, in theirs."""
        count = len(self.related.sources) if self.related else 0
        trends = [member.process.trend for k in self.data.goals for member in self.ensemble(k)]
        shares = [t.shares if isinstance(t, WeightedSum) else np.zeros(count) for t in trends]
        return np.asarray(np.mean(shares, axis=0))

    def target(self, objective: int, member: gp.Surrogate) -> float | None:
        """An objective's target in the units of one of its GPs, if it has one."""
        return member.level if objective in self.data.signs else None

    def estimates(self) -> Rows:
        """The tried settings under the given conditions, with their expected, warped scores."""
        rows, columns = self.data.rows, []
        x = self.encoder.under_the_conditions(rows.x)
        for k in range(rows.scores.shape[1]):
            process = (member := self.ensemble(k)[0]).process
            means = process.predict(x)[0] if self.encoder.context else process.fitted()[: len(x)]
            columns.append(folded(means, self.target(k, member)))
        return rows._replace(x=x, scores=np.array(columns).T)

    def log_weight(self) -> Acquisition | None:
        """The log of what an acquisition is multiplied by, for risk, cost and the user's prior."""
        parts = [self.log_cost_weight] if self.log_cost_weight else []
        if success := self.log_success:
            parts.append(total([success], [_AVERSION]))
        if self.data.has_only_limits and not self.data.rows.violations().all():
            # All that is left to gain is another feasible setting, so it must be a likely one.
            parts.append(Combined([total([*self._log_chances_feasible()])], _averse, True))
        if with_prior := self.encoder.with_prior:
            precisions, count = np.zeros(self.encoder.x.shape[1]), len(self.data.rows.x)
            precisions[with_prior] = (2 * REACH) ** 2 * confidence(count + self.data.omitted)
            parts.append(LogPriorWeight(precisions))
        return total(parts) if len(parts) > 1 else next(iter(parts), None)

    @cached_property
    def log_success(self) -> Pointwise | None:
        """The log chance that a point succeeds nearly as often as the safer good points do.

        Measured against those, crashes that strike at random leave the chance at 1 everywhere.
        """
        if not len(self.data.failed.x):
            return None
        model = self._classifier("success", self.data.failed.x).process
        safe = np.quantile(model.fitted()[: len(self.data.rows.x)], 0.75)
        return Pointwise(model, LogPI(safe - 0.25 * np.ptp(model.targets)))

    @cached_property
    def inlier_classifier(self) -> gp.Surrogate | None:
        """A GP of 1 at the rows and 0 at the outliers. A lone outlier is taken for a glitch."""
        outliers = self.data.outliers.x
        return self._classifier("inlier", outliers) if len(outliers) > 1 else None

    def predict(self, output: int | str, x: Array, level: float = 0.95) -> PredictiveInterval:
        """What a new measurement at each point (m, d) would give, if the trial does not fail."""
        labels = Predictive.at(self.inlier_classifier, x) if self.inlier_classifier else None
        return self.interval(output, self._predictives(output, x), labels, level)

    def _predictives(self, output: int | str, x: Array) -> list[Predictive]:
        members = self.ensemble(output)
        if output not in self._unfitted_noises:
            errors = self.data.observed(output)[2]
            is_known = self.options.deterministic or (errors is not None and np.median(errors) > 0)
            noises = [0.0 if is_known else unfitted_noise(each.process) for each in members]
            self._unfitted_noises[output] = noises
        pairs = zip(members, self._unfitted_noises[output], strict=True)
        return [Predictive.at(member, x, noise) for member, noise in pairs]

    def interval(
        self,
        output: int | str,
        members: Sequence[Predictive],
        labels: Predictive | None,
        level: float,
    ) -> PredictiveInterval:
        """The central interval of a mixture: the outliers' values, and above them the GPs'.

        ``labels`` are the `inlier_classifier`'s predictions, which give the weights of the two.
        """
        shares = np.array([[0.5], [0.5 - level / 2], [0.5 + level / 2]])
        if isinstance(output, str) or output in self.data.signs:
            labels = None  # Only an objective with no target has outliers.
        risk = np.clip(1 - labels.chance_above(0.5), 1e-9, 1 - 1e-9) if labels else 0.0
        within = np.clip((shares - risk) / (1 - risk), 1e-9, 1 - 1e-9)
        scores = np.mean([member.quantiles(within) for member in members], axis=0)
        if isinstance(output, str):
            return PredictiveInterval(-scores[0], -scores[2], -scores[1])
        if labels:
            poor = np.quantile(self.data.outliers.scores[:, output], np.minimum(shares / risk, 1))
            scores = np.where(shares < risk, poor, scores)
        objective = self.objectives[output]
        values = objective.value(self.data.as_measured(output, scores)).clip(*objective.range)
        return PredictiveInterval(values[0], values.min(axis=0), values.max(axis=0))

    def chance_feasible(self, x: Array) -> Array:
        """The chance that a new measurement at each point (m, d) meets all outcome constraints."""
        chance = np.ones(len(x))
        for key, width in self._limits().items():
            members = self._predictives(key, x)
            chance *= np.mean(
                [m.chance_above(m.model.warp.origin) - m.chance_above(width) for m in members], 0
            )
        return chance

    def _limits(self) -> dict[str, float]:
        """The constraints, each with the most that its slack may be. A window's two are one."""
        windows = self.data.windows()
        seconds = {second for second, _ in windows.values()}
        keys = (key for key in self.data.constraints if key not in seconds)
        return {key: windows[key][1] if key in windows else np.inf for key in keys}

    def _log_chances_feasible(self) -> Iterator[Acquisition]:
        for key, width in self._limits().items():
            low = (member := self.ensemble(key)[0]).level
            half = (float(member.warp(np.array(width))) - low) / 2
            rule = LogPI(low) if width == np.inf else NearTarget(LogPI, low + half, -half)
            yield Pointwise(member.process, rule)

    def _fit(self, output: int | str) -> list[gp.Surrogate]:
        observed = self.data.observed(output)
        threshold = 0.0 if output in self.data.signs else None
        threshold = _threshold(observed[1]) if isinstance(output, str) else threshold
        prior = PriorOptions(
            NO_NOISE if self.options.deterministic else (ANY_NOISE[0], self.most_noise)
        )
        prior = prior._replace(offset=_NEARLY_LINEAR) if self.linear else prior
        role = f"constraint {output}" if isinstance(output, str) else f"objective {output}"
        refit = (self.afresh and threshold is None) or None
        saas: bool | Literal["nuts"] = "nuts" if self.options.fully_bayesian else self.options.saas
        return self.fitter.models(role, self.data, observed, prior, threshold, refit, saas)

    def _classifier(self, role: str, others: Array) -> gp.Surrogate:
        x = np.vstack([self.data.rows.x, others])
        labels = (np.arange(len(x)) < len(self.data.rows.x)).astype(float)
        with one_blas_thread:
            return self.fitter.models(role, self.data, (x, labels, None), _LABELS)[0]


def _averse(log_chance: Array) -> tuple[Array, Array]:
    """The log of a high power of a chance. It levels off below 0.1: where all is unlikely, a steep
    weight would gather a whole batch on one spot."""
    logs = np.logaddexp(log_chance[0], np.log(0.1))
    return _AVERSION * logs, _AVERSION * np.exp(log_chance - logs)


def _threshold(slack: Array) -> float:
    """The slack that divides feasible from infeasible in a constraint's GP.

    It is zero, unless every feasible trial reports just zero. The GP would then give each an even
    chance, so the threshold is half way to the nearest infeasible slack.
    """
    if slack.max() != 0:
        return 0.0
    return float(slack[slack < 0].max()) / 2 if slack.any() else -1.0
