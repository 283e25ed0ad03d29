"""A study in plain records."""

from collections.abc import Mapping
from typing import Any

from upswing.analysis.cross_validation import CrossValidation, leave_one_out
from upswing.history import FrozenTrial, TrialState
from upswing.study import Snapshot, Study


def accuracies(study: Study | Snapshot) -> dict[str, CrossValidation]:
    """How well the model predicts each objective, if there are enough results."""
    names, model = (study := study.snapshot()).objective_names, study.model()
    return {name: leave_one_out(model, k) for k, name in enumerate(names)} if model else {}


def trial_records(study: Study | Snapshot) -> list[dict[str, Any]]:
    """A row for each trial, all with the same keys. A name that is taken gets its kind in front."""
    names, trials = (study := study.snapshot()).objective_names, study.get_trials(deepcopy=False)
    rows = [_cells(trial, names) for trial in trials]
    kinds = ["trial", "objective", "param", "constraint", "attr", "note"]
    keys = sorted({key: None for row in rows for key in row}, key=lambda key: kinds.index(key[0]))
    headers: dict[str, tuple[str, str]] = {}
    for kind, name in keys:
        headers[f"{kind} {name}" if name in headers else name] = kind, name
    return [{header: row.get(key) for header, key in headers.items()} for row in rows]


def _cells(trial: FrozenTrial, names: list[str]) -> dict[tuple[str, str], Any]:
    values = trial.observation.values or [None] * len(names)
    is_partial = trial.observation.partial and trial.state is TrialState.PRUNED
    state = "PARTIAL" if is_partial else trial.state.name
    notes = {
        "cost": trial.cost,
        "started": trial.datetime_start and trial.datetime_start.isoformat(" ", "seconds"),
        "seconds": None if trial.duration is None else round(trial.duration.total_seconds(), 3),
        "reason": trial.system_attrs.get("fail_reason"),
    }
    parts: dict[str, Mapping[str, Any]] = {
        "trial": {"number": trial.number, "state": state},
        "objective": dict(zip(names, values, strict=True)),
        "param": trial.params,
        "constraint": {f"miss of {key}": value for key, value in trial.constraints.items()},
        "attr": trial.user_attrs,
        "note": {name: note for name, note in notes.items() if note is not None},
    }
    return {(kind, str(name)): v for kind, part in parts.items() for name, v in part.items()}
