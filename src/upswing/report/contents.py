"""A study as the plain data that the page draws: its layout, its totals, and a row a trial."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from upswing.artifacts.transfer import PREFIX as ARTIFACT
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history import FrozenTrial, History, TrialState
from upswing.history.objective import scores_of
from upswing.numerics import Array
from upswing.report import redaction
from upswing.report.results import has_only_limits, is_campaign, is_table, results_of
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
"""How many reports the older curves of a long study keep between them."""
_LONGEST_TEXT = 2000
_LONGEST_TRACEBACK = 20_000
_STATES = {"FAIL": "failed", "WAITING": "queued"}
_SHOWN_APART = {"fail_reason", "traceback", "pruned"}


class Row(Json):
    """All that is shown of a trial. It never changes, so it is written as JSON only once."""

    @cached_property
    def text(self) -> str:
        return compact_json(self)


class Contents:
    """Turns one snapshot into data. It only reads the trials, so another thread may too.

    Unless it is for a page that stays on this machine, it is redacted.
    """

    def __init__(self, study: Snapshot, is_local: bool) -> None:
        self.study = study
        self.results = results_of(study)
        self._is_local = is_local
        self._is_table = is_table(study)
        self._axes = [Axis(study, name) for name in study.history.columns]
        self.labels = {axis.name: self._labels(axis) for axis in self._axes}
        """For each parameter, the text of each choice by its key."""

    @property
    def row_format(self) -> object:
        """What a row depends on, beside its trial. While it is equal, old rows hold."""
        history = self.study.history
        labels = {name: each for name, each in self.labels.items() if each}
        measured = list(history.outcomes.slacks(0))
        return self.results, labels, history.parameter_constraints, measured, self._is_table

    @property
    def older_reports(self) -> int:
        """How many reports an older curve keeps. It moves in steps, so few rows are sent again."""
        count = len(self.study.history.trials) or 1
        rounded = count - count % 2 ** max(count.bit_length() - 4, 0)
        return min(max(_ALL_REPORTS // rounded, 8), _MOST_REPORTS)

    def extends(self, earlier: "Contents") -> bool:
        """Whether a model of the earlier contents is about these results and these trials."""
        trials = self.study.history.trials
        return self.results == earlier.results and all(
            old.number < len(trials) and old.params == trials[old.number].params
            for old in earlier.study.get_trials(False, [TrialState.COMPLETE])
        )

    def stands_as(self, earlier: "Contents", best: Sequence[int]) -> bool:
        """Whether the `standing` of an earlier snapshot, with these best trials, is sure to hold.

        It looks only at the trials that have changed since.
        """
        history, before = self.study.history, earlier.study.history
        if _reach(history) != _reach(before):
            return False
        changed = history.changed_since(earlier.study.cursor)
        if any(before.trials[n].state.is_finished() for n in changed if n < len(before.trials)):
            return False
        if not (new := [n for n in changed if history.trials[n].state is TrialState.COMPLETE]):
            return True
        # With branches or ranges that vary, a trial can change what else is within reach.
        if len(history.branches) > 1 or any(len(c.variants) > 1 for c in history.columns.values()):
            return False
        front = [history.trials[number].values for number in best]
        rivals = (history.trials[n] for n in new if self.study.is_feasible(history.trials[n]))
        return all(front and _is_beaten(history, each.values, front) for each in rivals)

    def layout(self) -> Json:
        """What is varied and measured."""
        history = self.study.history
        own = "results" if is_campaign(self.study) else None
        return {
            "unit": "Row" if self._is_table else "Trial",
            "results": [each.description() for each in self.results],
            "hasOnlyLimits": has_only_limits(self.study),
            "params": list(map(self._parameter, self._axes)),
            "rules": list(history.parameter_constraints),
            "attrs": [self._pair(k, v) for k, v in history.user_attrs.items() if k != own],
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
        spent, limit = cell(costs.spent), cell(costs.limit or 0)
        cost = {"spent": spent, "limit": limit, "isTime": costs.is_time}
        return {"counts": counts(self.study), "cost": cost if costs.count else None}

    def curve_scales(self, rows: Sequence[Json]) -> list[Json | None]:
        """For each objective, an axis that suits the latest learning curves."""
        curves = [row["curve"]["values"] for row in rows[-LATEST_CURVES:] if "curve" in row]
        objectives = range(len(self.study.objectives))
        cells = ([v for each in curves for v in each[k] if type(v) is float] for k in objectives)
        return [scale(np.array(each)) for each in cells]

    def row(self, trial: FrozenTrial, is_best: bool = False) -> Row:
        """One trial as data. What it lacks is left out, or is None in a list."""
        notes, attrs = trial.system_attrs, trial.user_attrs
        pruned = note if isinstance(note := notes.get("pruned"), dict) else {}
        reason = str(notes.get("fail_reason") or pruned.get("reason", ""))[:_LONGEST_TEXT]
        values = [each.measured(trial) for each in self.results]
        errors = [each.standard_error(trial) for each in self.results]
        row: Json = {
            "number": trial.number,
            "id": cell(attrs.get("row", trial.number)) if self._is_table else trial.number,
            "state": state_of(trial, self._is_table),
            "values": [None if value is None else cell(value) for value in values],
            "params": [self._setting(trial, name) for name in self.labels][: self._width(trial)],
        }
        others = {
            "infeasible": trial.state is TrialState.COMPLETE and not self.study.is_feasible(trial),
            "errors": any(errors) and errors,
            "started": trial.started and round(trial.started.timestamp(), 3),
            "ended": trial.finished and round(trial.finished.timestamp(), 3),
            "attrs": [
                self._pair(k, v) for k, v in attrs.items() if k != "row" or not self._is_table
            ],
            "reason": reason if self._is_local else redaction.gist(reason),
            "traceback": self._is_local and str(notes.get("traceback") or "")[-_LONGEST_TRACEBACK:],
            "end": _predicted_end(pruned, len(self.study.objectives)),
            "notes": [self._note(k, v) for k, v in notes.items() if k not in _SHOWN_APART],
        }
        row |= {key: value for key, value in others.items() if value}
        if trial.cost is not None:
            row["cost"] = cell(trial.cost)
        if not self._is_local:
            row = redaction.without_paths(row)
        if trial.intermediate_values:
            row["curve"] = self._curve(trial, is_best)
        return Row(row)

    def setting(self, name: str, value: Any) -> Any:
        """A parameter's value: a number, or the text of a choice."""
        labels = self.labels[name]
        return labels.get(choice_key(value), str(value)) if labels else cell(value)

    def _labels(self, axis: Axis) -> dict[ChoiceKey, str]:
        labels = choice_labels(axis.choices.values())
        if not self._is_local:
            labels = redaction.labels_without_paths(labels)
        return dict(zip(axis.choices, labels, strict=True))

    def _pair(self, key: object, value: Any) -> list[Any]:
        """An attribute's name and value. An artifact's record gives way to its file name and id."""
        name = str(key)
        if name.startswith(ARTIFACT):
            with suppress(KeyError, TypeError, ValueError):
                value = f"{json.loads(value)['filename']} ({name.removeprefix(ARTIFACT)})"
                name = "artifact"
        shown = cell(value)
        if isinstance(shown, str) and not self._is_local:
            shown = redaction.without_code(shown, name)
        return [name, shown]

    def _note(self, key: object, value: Any) -> list[Any]:
        """One of Upswing's own notes on a trial, in words."""
        if isinstance(value, dict):
            value = ", ".join(f"{name} = {each}" for name, each in value.items())
        return self._pair(str(key).replace("_", " "), value)

    def _setting(self, trial: FrozenTrial, name: str) -> Any:
        return self.setting(name, trial.params[name]) if name in trial.params else None

    def _width(self, trial: FrozenTrial) -> int:
        """A row ends with its last parameter, so that a new one changes no old row."""
        columns = self.study.history.columns
        return 1 + max((columns[name].position for name in trial.params), default=-1)

    def _parameter(self, axis: Axis) -> Json:
        history = self.study.history
        roles = dict.fromkeys(history.shared, "shared") | dict.fromkeys(history.context, "measured")
        described = {"name": axis.name, "role": roles.get(axis.name, "")}
        if labels := list(self.labels[axis.name].values()):
            return described | {"choices": labels, "ticks": list(enumerate(short_labels(labels)))}
        ends = [float(min(axis.ends)), float(max(axis.ends))]
        log = {"log": True, "ticks": _ticks(*ends)} if axis.is_log and ends[0] > 0 else {}
        return described | {"range": ends, "whole": axis.is_whole} | log

    def _curve(self, trial: FrozenTrial, is_best: bool) -> Json:
        reports, count = trial.intermediate_values, len(self.study.history.trials)
        is_whole = is_best or trial.number >= count - LATEST_CURVES
        most = _MOST_REPORTS if is_whole else self.older_reports
        if len(steps := sorted(reports)) > most:
            steps = [steps[k * (len(steps) - 1) // (most - 1)] for k in range(most)]
        values = [reports[step] for step in steps]
        columns = zip(*values, strict=True) if len(self.study.objectives) > 1 else [values]
        short = [[cell(float(f"{value:.7g}")) for value in column] for column in columns]
        return {"steps": steps, "values": short, "count": len(reports)}


def compact_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)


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


def _is_beaten(history: History, values: object, front: object) -> bool:
    """Whether one of the front is better in every objective."""
    ours, theirs = (scores_of(history.objectives, each) for each in (values, front))
    return bool((theirs > ours).all(axis=1).any())


def _reach(history: History) -> object:
    """What decides which settings are allowed, beside the known constraints."""
    asked = [(column.distribution, len(column.variants)) for column in history.columns.values()]
    return history.space, asked, set(history.branches)


def _predicted_end(pruned: Json, objectives: int) -> list[list[Any]] | None:
    """The pruner's estimate and interval for each objective. A user's own note may have none."""
    columns = [pruned.get(key) for key in ("predicted", "low", "high")]
    if all(isinstance(each, list | tuple) and len(each) == objectives for each in columns):
        return [list(map(cell, each)) for each in zip(*columns, strict=True)]
    return None


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    return [(tick, number_text(tick)) for tick in log_ticks(low, high)]


def scale(values: Array) -> Json | None:
    """An axis for these values: their usual range, and their whole one.

    If it could be logarithmic it has ticks for that, and it starts so if the values crowd near 0.
    """
    values = values[np.isfinite(values)]
    if (usual := usual_range(values)) is None:
        return None
    (low, high), axis = usual, {"range": usual, "all": [values.min(), values.max()]}
    if values.min() <= 0 or high < 10 * low:
        return axis
    return axis | {"ticks": _ticks(low, high), "log": bool(high > 50 * np.median(values))}
