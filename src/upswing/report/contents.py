"""A study as the plain data that the page draws: its layout, its totals, and a row a trial."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from upswing.distributions.categorical import choice_key
from upswing.history import FrozenTrial, TrialState
from upswing.report.results import has_only_limits, is_table, results_of
from upswing.study import Snapshot
from upswing.visualization.common import Axis
from upswing.visualization.labels import (
    choice_labels,
    log_ticks,
    number_text,
    short_labels,
    usual_range,
)

Json = dict[str, Any]

LATEST_CURVES = 100
"""How many learning curves are drawn together."""
_MOST_REPORTS = 400
_ALL_REPORTS = 200_000
"""What the curves of a long study share, apart from the latest and the best."""
_LONGEST_TEXT = 2000
_LONGEST_TRACEBACK = 20_000
_STATES = {"FAIL": "failed", "WAITING": "queued"}
_SHOWN_APART = {"fail_reason", "traceback", "pruned"}


class Contents:
    """Turns one snapshot into data. It only reads the trials, so another thread may too."""

    def __init__(self, study: Snapshot) -> None:
        self.study, self.results = study, results_of(study)
        self._is_table = is_table(study)
        self._axes = [Axis(study, name) for name in study.history.columns]
        self.labels = {
            axis.name: dict(zip(axis.choices, choice_labels(axis.choices.values()), strict=True))
            for axis in self._axes
        }
        """For each parameter, the text of each choice by its key."""

    @property
    def row_format(self) -> object:
        """What a row depends on, beside its trial. While it is equal, old rows hold."""
        history = self.study.history
        labels = {name: each for name, each in self.labels.items() if each}
        measured = list(history.outcomes.slacks(0))
        return self.results, labels, history.parameter_constraints, measured, self._is_table

    def layout(self) -> Json:
        """What is varied and measured."""
        history = self.study.history
        notes = {k: v for k, v in history.user_attrs.items() if k != "results"}
        return {
            "unit": "Row" if self._is_table else "Trial",
            "results": [each.description() for each in self.results],
            "hasOnlyLimits": has_only_limits(self.study),
            "params": list(map(self._parameter, self._axes)),
            "rules": list(history.parameter_constraints),
            "attrs": _pairs(notes),
        }

    def standing(self) -> Json:
        """The best trials that the present ranges allow, and any better one that they do not."""
        study = self.study
        best = [trial.number for trial in study.pareto_front(reachable=True)]
        if len(study.objectives) > 1:
            return {"best": best}
        overall = study.history.outcomes.best
        ruled_out = overall.number if overall and overall.number not in best else None
        return {"best": best[:1], "ruledOut": ruled_out}

    def totals(self) -> Json:
        costs = self.study.history.costs
        cost = {"spent": costs.spent, "limit": cell(costs.limit or 0), "isTime": costs.is_time}
        return {"counts": counts(self.study), "cost": cost if costs.count else None}

    def scales(self, rows: Sequence[Json]) -> list[Json | None]:
        """For each result, an axis that suits its complete trials."""
        complete = [row["values"] for row in rows if row["state"] == "complete"]
        return [_scale([each[k] for each in complete]) for k in range(len(self.results))]

    def curve_scales(self, rows: Sequence[Json]) -> list[Json | None]:
        """For each objective, an axis that suits the latest learning curves."""
        curves = [row["curve"]["values"] for row in rows[-LATEST_CURVES:] if "curve" in row]
        objectives = range(len(self.study.objectives))
        return [_scale([value for each in curves for value in each[k]]) for k in objectives]

    def row(self, trial: FrozenTrial, is_best: bool = False) -> Json:
        """All that is shown of a trial. What it lacks is left out, or is None in a list."""
        notes, attrs = trial.system_attrs, trial.user_attrs
        pruned = note if isinstance(note := notes.get("pruned"), dict) else {}
        values = [each.measured(trial) for each in self.results]
        row = {
            "number": trial.number,
            "id": cell(attrs.get("row", trial.number)) if self._is_table else trial.number,
            "state": state_of(trial, self._is_table),
            "values": [None if value is None else cell(value) for value in values],
            "params": [self._setting(trial, name) for name in self.labels][: self._width(trial)],
        }
        others = {
            "infeasible": trial.state is TrialState.COMPLETE and not self.study.is_feasible(trial),
            "errors": list(trial.standard_errors or ()),
            "started": trial.started and round(trial.started.timestamp(), 3),
            "ended": trial.finished and round(trial.finished.timestamp(), 3),
            "attrs": _pairs({k: v for k, v in attrs.items() if k != "row" or not self._is_table}),
            "reason": str(notes.get("fail_reason") or pruned.get("reason", ""))[:_LONGEST_TEXT],
            "traceback": str(notes.get("traceback") or "")[-_LONGEST_TRACEBACK:],
            "end": [
                list(map(cell, each))
                for each in zip(
                    *(pruned.get(k, ()) for k in ("predicted", "low", "high")), strict=False
                )
            ],
            "notes": notes and list(_notes(notes)),
            "curve": trial.intermediate_values and self._curve(trial, is_best),
        }
        cost = {} if trial.cost is None else {"cost": cell(trial.cost)}
        return row | cost | {key: value for key, value in others.items() if value}

    def setting(self, name: str, value: Any) -> Any:
        """A parameter's value: a number, or the text of a choice."""
        labels = self.labels[name]
        return labels.get(choice_key(value), str(value)) if labels else cell(value)

    def _setting(self, trial: FrozenTrial, name: str) -> Any:
        return self.setting(name, trial.params[name]) if name in trial.params else None

    def _width(self, trial: FrozenTrial) -> int:
        """A row ends with its last parameter, so that a new one changes no old row."""
        columns = self.study.history.columns
        return 1 + max((columns[name].position for name in trial.params), default=-1)

    def _parameter(self, axis: Axis) -> Json:
        history = self.study.history
        role = "measured" * (axis.name in history.context) or "shared" * (
            axis.name in history.shared
        )
        described = {"name": axis.name, "role": role}
        if labels := list(self.labels[axis.name].values()):
            return described | {"choices": labels, "ticks": list(enumerate(short_labels(labels)))}
        ends = [float(min(axis.ends)), float(max(axis.ends))]
        scale = {"log": True, "ticks": _ticks(*ends)} if axis.is_log and ends[0] > 0 else {}
        return described | {"range": ends, "whole": axis.is_whole} | scale

    def _curve(self, trial: FrozenTrial, is_best: bool) -> Json:
        reports, count = trial.intermediate_values, len(self.study.history.trials)
        is_whole = is_best or trial.number >= count - LATEST_CURVES
        most = _MOST_REPORTS if is_whole else min(max(_ALL_REPORTS // count, 8), _MOST_REPORTS)
        if len(steps := sorted(reports)) > most:
            steps = [steps[k * (len(steps) - 1) // (most - 1)] for k in range(most)]
        values = [reports[step] for step in steps]
        columns = zip(*values, strict=True) if len(self.study.objectives) > 1 else [values]
        short = [[cell(float(f"{value:.7g}")) for value in column] for column in columns]
        return {"steps": steps, "values": short, "count": len(reports)}


def cell(value: Any) -> float | str:
    """A number, if JavaScript can hold it as one, and otherwise text."""
    if isinstance(value, np.generic):
        value = value.item()
    if (isinstance(value, float) and math.isfinite(value)) or (
        type(value) is int and abs(value) <= 2**53
    ):
        return value
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"


def state_of(trial: FrozenTrial, in_table: bool) -> str:
    """The one word for a trial's state, everywhere on the page."""
    if trial.discarded:
        return "discarded"
    if trial.state is TrialState.PRUNED and trial.partial_values is not None:
        return "partly measured"
    if trial.state is TrialState.RUNNING and in_table:
        return "pending"
    return _STATES.get(trial.state.name) or trial.state.name.lower()


def counts(study: Snapshot) -> dict[str, int]:
    """How many trials are in each state. Only the unusual ones are looked at one by one."""
    history, in_table = study.history, is_table(study)
    plain, found = history.roster.counts.copy(), Counter[str]()
    for number in {*history.outcomes.partial, *np.flatnonzero(history.roster.discarded).tolist()}:
        plain[(trial := history.trials[number]).state] -= 1
        found[state_of(trial, in_table)] += 1
    for state, count in plain.items():
        found[state_of(FrozenTrial(-1, state), in_table)] += count
    return dict(sorted((+found).items()))


def _pairs(attrs: dict[str, Any]) -> list[list[Any]]:
    return [[str(key), cell(value)] for key, value in attrs.items()]


def _notes(system_attrs: dict[str, Any]) -> Iterator[list[Any]]:
    for key, value in system_attrs.items():
        if key.startswith("artifacts:"):
            with suppress(KeyError, TypeError, ValueError):
                value = json.loads(value)["filename"]
            yield ["artifact", cell(f"{value} ({key.removeprefix('artifacts:')})")]
        elif key not in _SHOWN_APART:
            yield [key.replace("_", " "), cell(value)]


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    return [(tick, number_text(tick)) for tick in log_ticks(low, high)]


def _scale(cells: Sequence[Any]) -> Json | None:
    """The usual range, and ticks if it can be logarithmic. It is if the values crowd at 0."""
    values = np.array([each for each in cells if isinstance(each, int | float)], float)
    if (usual := usual_range(values)) is None:
        return None
    (low, high), scale = usual, {"range": usual, "all": [values.min(), values.max()]}
    if values.min() <= 0 or high < 10 * low:
        return scale
    return scale | {"ticks": _ticks(low, high), "log": bool(high > 50 * np.median(values))}
