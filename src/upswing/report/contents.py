"""A study as the plain data that the page draws: its layout, its totals, and a row a trial."""

import json
import math
from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from upswing.analysis.chains import earlier_trials, is_below_the_top
from upswing.artifacts.transfer import PREFIX as ARTIFACT
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history import FrozenTrial, Metric, TrialState
from upswing.history.rungs import RUNG, TOP, rung_of
from upswing.report import redaction
from upswing.report.remarks import REMARKS
from upswing.study import Snapshot
from upswing.surrogate.horizon import whole_curve
from upswing.visualization import labels
from upswing.visualization.quantity import (
    ROW_KEYS,
    Axis,
    best_numbers,
    impossible_results,
    is_of_a_table,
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
_SHOWN_APART = {"fail reason", "traceback", "pruned", "rerun of", "held", "fixed params", RUNG}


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
        self.history = study.history
        self.results = study.history.problem.metrics
        self._is_local = is_local
        self._is_table = is_of_a_table(study)
        self._is_feasible = study.history.outcomes.violations() == 0
        self._impossible = impossible_results(study)
        self._earlier = earlier_trials(study.history)
        self.axes = {name: Axis(study, name) for name in study.history.columns}
        self._choices: dict[str, dict[ChoiceKey, str]] = {}
        for name, axis in self.axes.items():
            if axis.choices:
                if not is_local:
                    axis.labels = redaction.labels_without_paths(axis.labels)
                self._choices[name] = dict(zip(axis.choices, axis.labels, strict=True))

    @property
    def row_format(self) -> object:
        """What a row depends on, beside its trial. While it is equal, old rows hold."""
        return self.history.problem, self._choices, self._impossible, self._is_table

    @property
    def older_reports(self) -> int:
        """How many reports an older curve keeps. It moves in steps, so few rows are sent again."""
        count = len(self.history.trials) or 1
        rounded = count - count % 2 ** max(count.bit_length() - 4, 0)
        return min(max(_ALL_REPORTS // rounded, 8), _MOST_REPORTS)

    def extends(self, earlier: "Contents") -> bool:
        """Whether a model of the earlier contents is about these metrics and these trials."""
        trials = self.history.trials
        return self.results == earlier.results and all(
            old.number < len(trials) and old.params == trials[old.number].params
            for old in earlier.study.get_trials(False, [TrialState.COMPLETE])
        )

    def layout(self) -> Json:
        """What is varied and measured."""
        fidelity = self.history.problem.fidelity
        return {
            "unit": "Row" if self._is_table else "Trial",
            "results": list(map(description, self.results)),
            "params": list(map(self._parameter, self.axes.values())),
            "top": fidelity and [fidelity.name, cell(fidelity.top)],
            "rules": list(self.history.problem.parameter_constraints),
            "attrs": self._attributes(self.history.user_attrs),
            "remarks": self.history.system_attrs.get(REMARKS, []),
        }

    def standing(self) -> Json:
        """The best trials that the present ranges allow, and any better one that they do not."""
        best = best_numbers(self.study)
        if len(self.study.objectives) > 1:
            return {"best": best}
        overall = self.history.outcomes.best if self.study.objectives else None
        is_ruled_out = overall and all(self.history.trials[n].value != overall.value for n in best)
        return {"best": best, "ruledOut": overall.number if overall and is_ruled_out else None}

    def totals(self) -> Json:
        """How many trials are in each state, and what they have cost."""
        costs = self.history.costs
        cost = {
            "spent": cell(costs.spent),
            "limit": cell(costs.limit or 0),
            "isTime": costs.is_time,
        }
        return {"counts": self._counts(), "cost": cost if costs.count else None}

    def row(self, trial: FrozenTrial, is_best: bool) -> Row:
        """One trial as data. What it lacks is left out, or is None in a list."""
        attrs = trial.user_attrs
        notes = trial.system_attrs
        pruned = notes["pruned"] if isinstance(notes.get("pruned"), dict) else {}
        results = [trial.measurements.get(metric.name) for metric in self.results]
        errors = [each and each.error for each in results]
        bounds = [each and labels.BOUND_SIGNS[each.bound] for each in results]
        reason = str(notes.get("fail_reason") or pruned.get("reason", ""))[:_LONGEST_TEXT]
        is_below = is_below_the_top(self.history.problem, trial)
        is_judged = trial.state is TrialState.COMPLETE and not is_below
        optional = {
            "below": is_below,
            "infeasible": is_judged and not self._is_feasible[trial.number],
            "sheet": self._is_table and attrs.get("sheet"),
            "errors": any(errors) and errors,
            "bounds": any(bounds) and bounds,
            "impossible": self._impossible.get(trial.number),
            "started": trial.started and round(trial.started.timestamp(), 3),
            "ended": trial.finished and round(trial.finished.timestamp(), 3),
            "attrs": self._attributes(attrs, ROW_KEYS if self._is_table else ()),
            "notes": self._attributes(self._notes(trial), _SHOWN_APART),
            "reason": reason if self._is_local else redaction.gist(reason),
            "traceback": self._is_local and str(notes.get("traceback") or "")[-_LONGEST_TRACEBACK:],
            "end": pruners_end(trial, len(self.study.objectives)),
            "curve": trial.intermediate_values and self._curve(trial, is_best),
        }
        row = Row(
            number=trial.number,
            id=cell(attrs.get("row", trial.number)) if self._is_table else trial.number,
            state=self._state(trial),
            values=[each and cell(each.value) for each in results],
            params=self._params(trial),
            **{key: value for key, value in optional.items() if value},
        )
        if trial.cost is not None:
            row["cost"] = cell(trial.cost)
        if trial.number in self._earlier:
            row["continues"] = self._earlier[trial.number]
        return row

    def setting(self, name: str, value: Any) -> Any:
        """A parameter's value: a number, or the text of a choice."""
        if name in self._choices:
            return self._choices[name].get(choice_key(value), str(value))
        return cell(value)

    def _params(self, trial: FrozenTrial) -> list[Any]:
        """In the study's order. It ends at the trial's last, so a new one changes no old row."""
        columns = self.history.columns
        cells = {columns[n].position: self.setting(n, v) for n, v in trial.params.items()}
        return list(map(cells.get, range(max(cells, default=-1) + 1)))

    def _notes(self, trial: FrozenTrial) -> Json:
        """Upswing's own notes on a trial, in words."""
        notes = dict(trial.system_attrs)
        if own := self.history.own_values(trial.number):
            notes["queued with"] = own
        if rung := rung_of(trial):
            notes["planned as"] = "a whole run" if rung >= TOP else f"1/{1 / rung:g} of a whole run"
        return dict(map(_in_words, notes.items()))

    def _attributes(self, attrs: Mapping[str, Any], hidden: Container[str] = ()) -> list[Any]:
        """Each name and value. An artifact's record gives way to its file name and id."""
        pairs = []
        for key, value in attrs.items():
            name = str(key)
            if name.startswith(ARTIFACT):
                with suppress(KeyError, TypeError, ValueError):
                    value = f"{json.loads(value)['filename']} ({name.removeprefix(ARTIFACT)})"
                    name = "artifact"
            if name not in hidden:
                shown = cell(value)
                pairs.append([name, shown] if self._is_local else redaction.attribute(name, shown))
        return pairs

    def _parameter(self, axis: Axis) -> Json:
        declared = self.history.problem.parameters.get(axis.name)
        described: Json = {"name": axis.name}
        if declared and declared.role != "chosen":
            described["role"] = declared.role
        if axis.choices:
            return described | {"choices": axis.labels}
        return described | {"range": list(map(float, axis.ends))}

    def _curve(self, trial: FrozenTrial, is_best: bool) -> Json:
        reports = whole_curve(self.history, trial)
        is_recent = trial.number >= len(self.history.trials) - LATEST_CURVES
        most = _MOST_REPORTS if is_best or is_recent else self.older_reports
        steps = sorted(reports)
        if len(steps) > most:
            steps = [steps[k * (len(steps) - 1) // (most - 1)] for k in range(most)]
        values = [reports[step] for step in steps]
        columns = zip(*values, strict=True) if len(self.study.objectives) > 1 else [values]
        short = [[cell(float(f"{value:.7g}")) for value in column] for column in columns]
        return {"steps": steps, "values": short, "count": len(reports)}

    def _state(self, trial: FrozenTrial) -> str:
        """The one word for a trial's state, everywhere on the page."""
        if trial.discarded:
            return "discarded"
        if trial.state is TrialState.PRUNED and trial.partial_values is not None:
            return "partly measured"
        if trial.state is TrialState.RUNNING and self._is_table:
            return "pending"
        return _STATES.get(trial.state.name) or trial.state.name.lower()

    def _counts(self) -> dict[str, int]:
        """The complete trials, which are most, are not looked at one by one."""
        roster = self.history.roster
        others = np.flatnonzero(~roster.in_state(TrialState.COMPLETE)).tolist()
        counts = Counter(self._state(self.history.trials[number]) for number in others)
        counts += Counter(complete=roster.counts[TrialState.COMPLETE])
        return dict(sorted(counts.items()))


def compact_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)


def cell(value: Any) -> float | str:
    """A number, if JavaScript can hold it as one, and otherwise text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        return value
    if type(value) is int and abs(value) <= 2**53:
        return value
    return labels.clipped(str(value), _LONGEST_TEXT)


def description(metric: Metric) -> Json:
    """A metric's name, and whichever it has of a goal, a target and limits."""
    described: Json = {"name": metric.name}
    if metric.goal is not None:
        described |= {"goal": str(metric.goal), "target": metric.target}
    if metric.weight is not None:
        described["weight"] = metric.weight
    if metric.optional:
        described["optional"] = True
    return described | {"max" if limit.sign > 0 else "min": limit.at for limit in metric.limits}


def _in_words(note: tuple[str, Any]) -> tuple[str, Any]:
    """The name and value of one of Upswing's own notes on a trial."""
    key, value = note
    if isinstance(value, dict):
        value = ", ".join(f"{name} = {each}" for name, each in value.items())
    return str(key).replace("_", " "), value


def pruners_end(trial: FrozenTrial, objectives: int) -> list[list[Any]] | None:
    """The pruner's estimate and interval for each objective. A user's own note may have none."""
    pruned = trial.system_attrs.get("pruned")
    if not isinstance(pruned, dict):
        return None
    columns: list[Any] = [pruned.get(key) for key in ("predicted", "low", "high")]
    if all(isinstance(each, list | tuple) and len(each) == objectives for each in columns):
        return [list(map(cell, each)) for each in zip(*columns, strict=True)]
    return None
