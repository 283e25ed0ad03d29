"""Leave-one-out cross-validation of a study's model."""

from dataclasses import dataclass, replace

import numpy as np

from upswing.analysis.sensitivity import outlier_classifier
from upswing.history import TrialState
from upswing.numerics import Array, Indices
from upswing.surrogate import PredictiveInterval, StudyModel
from upswing.surrogate.predictive import Predictive


@dataclass(frozen=True)
class CrossValidation:
    """Each complete trial's value, beside what the trials with other settings predict for it."""

    numbers: Indices
    observed: Array
    predicted: PredictiveInterval
    """At a level of 95%."""

    @property
    def explained(self) -> float:
        """R², the share of the values' variance that the predictions explain."""
        span = np.ptp(self.observed) or 1.0
        errors = (self.predicted.estimate - self.observed) / span
        return float(1 - np.mean(errors**2) / (np.var(self.observed / span) or 1.0))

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

    def __str__(self) -> str:
        caution = ". That is little better than guessing the mean, so do not rely on it"
        return (
            f"R² {self.explained:.2f} on settings left out, typical error {self.error:.3g}, "
            f"{self.covered:.0%} of results inside their 95% intervals"
        ) + (caution if self.is_poor else "")


def leave_one_out(model: StudyModel, output: int | str = 0) -> CrossValidation:
    """Predict each complete trial from the others, with the hyperparameters fitted to all.

    The output is an objective's index or an outcome constraint's key. Replicates are left out
    together. A lone outlier, which no model predicts, is omitted.
    """
    data, classifier = model.data, outlier_classifier(model, output)
    parts = [data.rows.only(np.isfinite(data.rows.column(output)))]
    if classifier:
        parts.append(data.outliers)
    members = []
    for member in model.ensemble(output):
        inside, count = Predictive.left_out(member), len(parts[0].x)
        moments = np.array([inside.mean[:count], inside.variance[:count]])
        for outside in (Predictive.at(member, part.x) for part in parts[1:]):
            moments = np.hstack([moments, [outside.mean, outside.variance]])
        members.append(replace(inside, mean=moments[0], variance=moments[1]))
    labels = Predictive.left_out(classifier) if classifier else None
    predicted = model.interval(output, members, labels, 0.95)
    scores = np.hstack([data.modelled(part, output) for part in parts])
    numbers = np.hstack([part.numbers for part in parts])
    measured = model.encoder.in_state(TrialState.COMPLETE)[
        model.encoder.numbers.searchsorted(numbers)
    ]
    if isinstance(output, str):
        observed = -scores[measured]
    else:
        observed = model.objectives[output].value(data.as_measured(output, scores[measured]))
    return CrossValidation(
        numbers[measured], observed, PredictiveInterval(*np.array(predicted)[:, measured])
    )
