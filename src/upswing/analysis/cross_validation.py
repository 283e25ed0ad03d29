"""Leave-one-out cross-validation of a study's model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upswing.history import Metric, TrialState
from upswing.numerics import Array, Indices
from upswing.numerics.usual_range import usual_range
from upswing.surrogate import PredictiveInterval, StudyModel
from upswing.surrogate.predictive import Predictive


@dataclass(frozen=True)
class CrossValidation:
    """Each complete trial's value, beside what the trials with other settings predict for it."""

    metric: Metric
    numbers: Indices
    observed: Array
    predicted: PredictiveInterval
    """At a level of 95%."""

    @property
    def explained(self) -> float:
        """R², the share of the variance that the predictions explain, on the metric's scale."""
        observed = self.metric.scaled(self.observed)
        span = np.ptp(observed) or 1.0
        errors = (self.metric.scaled(self.predicted.estimate) - observed) / span
        return float(1 - np.mean(errors**2) / (np.var(observed / span) or 1.0))

    @property
    def error(self) -> float:
        """The median size of an error."""
        return float(np.median(np.abs(self.predicted.estimate - self.observed)))

    @property
    def covered(self) -> float:
        """The share of the values inside their intervals."""
        _, low, high = self.predicted
        return float(np.mean((low <= self.observed) & (self.observed <= high)))

    @property
    def is_poor(self) -> bool:
        """Whether the predictions are hardly better than the mean of the values."""
        return self.explained < 0.2

    def without_diverged(self) -> Self:
        """Less the few wildly poor results. R² would be about those alone, which no one wants."""
        scaled = self.metric.scaled(self.observed)
        low, high = usual_range(scaled) or (-np.inf, np.inf)
        kept = scaled <= high if self.metric.is_high_poor else scaled >= low
        if kept.all():
            return self
        ends = self.metric.unscaled(np.array([low, high]))
        predicted = PredictiveInterval(*np.array(self.predicted)[:, kept].clip(*ends))
        return type(self)(self.metric, self.numbers[kept], self.observed[kept], predicted)

    def __str__(self) -> str:
        text = (
            f"R² {self.explained:.2f} on settings left out, typical error {self.error:.3g}, "
            f"{self.covered:.0%} of results inside their 95% intervals"
        )
        if self.is_poor:
            text += ". That is little better than guessing the mean, so do not rely on it"
        return text


def cross_validations(model: StudyModel | None) -> dict[str, CrossValidation]:
    """`leave_one_out` of each metric that has enough differing values, outcomes included."""
    if model is None:
        return {}
    names = (metric.name for metric in model.metrics if metric.formula is None)
    return {name: leave_one_out(model, name) for name in names if model.data.varies(name)}


def leave_one_out(model: StudyModel, name: str) -> CrossValidation:
    """Predict a metric in each complete trial from the others, with hyperparameters fitted to all.

    Replicates are left out together. Bounds are omitted, and so is a lone outlier, which no model
    predicts.
    """
    data = model.data
    fitted = model.metric(name)
    rows = data.rows.only(~np.isnan(data.values(name, data.rows)))
    inside = Predictive.left_out(fitted)
    count = len(rows.x)
    predictive = Predictive(fitted, inside.mean[..., :count], inside.sd[..., :count])
    poor = model.poor_values(name)
    if model.inlier_classifier and len(poor):
        outside = Predictive.at(fitted, data.outliers.x)
        predictive = Predictive(
            fitted,
            np.hstack([predictive.mean, outside.mean]),
            np.hstack([predictive.sd, outside.sd]),
            Predictive.left_out(model.inlier_classifier).chance_within(-np.inf, 0.5),
            poor,
        )
        rows = rows.joined(data.outliers)
    history = model.inputs.history
    is_shown = history.roster.in_state(TrialState.COMPLETE)[rows.numbers]
    is_shown[:count] &= fitted.observed.bounds[:count] == 0
    predicted = np.array(model.as_measured(name, predictive.interval()))
    return CrossValidation(
        fitted.metric,
        rows.numbers[is_shown],
        data.as_measured(name, data.values(name, rows)[is_shown]),
        PredictiveInterval(*predicted[:, is_shown]),
    )
