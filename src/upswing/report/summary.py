"""A study in plain records."""

from typing import Any, NamedTuple

import numpy as np

from upswing.history import FrozenTrial
from upswing.history.records import PARTIAL
from upswing.importance import landscape
from upswing.samplers.gp.landscape import Landscape
from upswing.study import Study


class Accuracy(NamedTuple):
    """How well the model predicts each setting from the others."""

    explained: float
    """R²"""
    error: float
    """The median size of an error."""
    covered: float
    """The share of the results inside their 95% intervals."""

    @classmethod
    def of(cls, model: Landscape) -> "Accuracy":
        _, seen, band = model.left_out()
        errors = (band.estimate - seen) / (span := np.ptp(seen) or 1.0)
        explained = 1 - np.mean(errors**2) / (np.var(seen / span) or 1.0)
        inside = (band.low <= seen) & (seen <= band.high)
        return cls(float(explained), float(np.median(np.abs(errors)) * span), float(inside.mean()))

    def __str__(self) -> str:
        return (
            f"R² {self.explained:.2f} on settings left out, typical error {self.error:.3g}, "
            f"{self.covered:.0%} of results inside their 95% intervals"
        )


def objective_names(study: Study) -> list[str]:
    count = len(study.directions)
    return study.metric_names or (["value"] if count == 1 else [f"value {k}" for k in range(count)])


def accuracies(study: Study) -> dict[str, Accuracy]:
    """For each objective that has enough results."""
    models = {name: landscape(study, None, k) for k, name in enumerate(objective_names(study))}
    return {name: Accuracy.of(model) for name, model in models.items() if model is not None}


def trial_records(study: Study) -> list[dict[str, Any]]:
    """A row for each trial, all with the same keys. A name that is taken gets its kind in front."""
    names, trials = objective_names(study), study.get_trials(deepcopy=False)
    rows = [_cells(trial, names) for trial in trials]
    kinds = ["trial", "objective", "param", "constraint", "attr", "note"]
    keys = sorted({key: None for row in rows for key in row}, key=lambda key: kinds.index(key[0]))
    headers: dict[str, tuple[str, str]] = {}
    for kind, name in keys:
        headers[f"{kind} {name}" if name in headers else name] = kind, name
    return [{header: row.get(key) for header, key in headers.items()} for row in rows]


def _cells(trial: FrozenTrial, names: list[str]) -> dict[tuple[str, str], Any]:
    values = trial.values or trial.system_attrs.get(PARTIAL) or [None] * len(names)
    state = "PARTIAL" if PARTIAL in trial.system_attrs else trial.state.name
    notes = {
        "started": trial.datetime_start and trial.datetime_start.isoformat(" ", "seconds"),
        "seconds": trial.duration and round(trial.duration.total_seconds(), 3),
        "reason": trial.system_attrs.get("fail_reason"),
    }
    parts = {
        "trial": {"number": trial.number, "state": state},
        "objective": dict(zip(names, values, strict=True)),
        "param": trial.params,
        "constraint": {f"miss of {key}": value for key, value in trial.constraints.items()},
        "attr": trial.user_attrs,
        "note": {name: note for name, note in notes.items() if note},
    }
    return {(kind, str(name)): v for kind, part in parts.items() for name, v in part.items()}
