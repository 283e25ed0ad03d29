"""What the figures share: the quantity drawn, the axes of parameters, and the look."""

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import plotly.graph_objects as go
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from upswing.analysis.chains import earlier_trials, is_below_the_top
from upswing.analysis.slices import Slices
from upswing.distributions import CategoricalDistribution, IntDistribution, NumericDistribution
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history import FrozenTrial, Measurement, Metric, TrialState
from upswing.importance import Target, checked_names
from upswing.study import Snapshot, Study
from upswing.visualization import labels
from upswing.visualization.labels import number_text

OBJECTIVE = "Objective Value"
BLUE = "#2563eb"
ORANGE = "#ea580c"
PALE = "#93c5fd"
GREY = "#a3a3a3"
RED = "#dc2626"
SHADE = "rgba(37,99,235,0.18)"
_ON_PAPER = {"xref": "paper", "yref": "paper", "showarrow": False}
SYMBOLS = {None: "circle", "at least": "triangle-up", "at most": "triangle-down"}
_ACROSS = 3
_MOST_IN_HOVER = 12
"""Plotly shows no hover label at all if it is taller than the figure."""


@dataclass(frozen=True)
class Quantity:
    """What a figure draws: a result for each complete trial where it is finite and possible."""

    study: Snapshot
    target: Target | None
    name: str
    metric: Metric | None
    """Which of the study's metrics it is, if any."""
    results: dict[FrozenTrial, Measurement]

    @classmethod
    def of(cls, study: Study | Snapshot, target: Target | None, name: str) -> Self:
        """The target or, without one, the only objective. With no objective, the only metric."""
        study = study.snapshot()
        problem = study.history.problem
        trials = study.get_trials(False, [TrialState.COMPLETE])
        metric: Metric | None
        if target is None:
            metric, *others = problem.objectives or problem.metrics
            if others:
                example = f"lambda t: t.measurements[{metric.name!r}].value"
                raise ValueError(f"To choose among the results, pass a target such as {example}.")
        else:
            values = {trial: float(target(trial)) for trial in trials}
            metric = next((each for each in problem.metrics if _is_measured(each, values)), None)
        if metric is None:
            results = {t: Measurement(value) for t, value in values.items() if math.isfinite(value)}
        else:
            counted = np.isfinite(study.history.outcomes.measured(metric.name).values)
            results = {t: t.measurements[metric.name] for t in trials if counted[t.number]}
            if name == OBJECTIVE and (problem.metric_names or metric.goal is None):
                name = metric.name
        return cls(study, target, title(name), metric, results)

    @property
    def objective(self) -> Metric:
        """Which way is better. A quantity that is no objective goes the way of `Snapshot.model`."""
        if self.metric and self.metric.goal:
            return self.metric
        is_up = any(first.maximises for first in self.study.objectives[:1])
        return Metric(self.name, "maximize" if is_up else "minimize")

    @property
    def trials(self) -> list[FrozenTrial]:
        return list(self.results)

    @property
    def values(self) -> list[float]:
        return [result.value for result in self.results.values()]

    @property
    def usual(self) -> tuple[float, float]:
        """The range of the values, less any wild ones."""
        return labels.usual_range(self.values) or (0.0, 1.0)

    @property
    def caveats(self) -> str:
        """Lines for a figure's heading, on bounds, impossible results and lower fidelities."""
        lines = caveats(self.study, [self.metric]) if self.metric else ""
        if any(is_below_the_top(self.study.problem, trial) for trial in self.results):
            lines += (
                "<br><sup>Some trials are below the top fidelity. Their dots are squares.</sup>"
            )
        return lines

    def axes(self, params: Iterable[str] | None) -> list["Axis"]:
        """An axis for each of these parameters, or else for all that a complete trial has."""
        return [Axis(self.study, name) for name in checked_names(self.study, params)]

    def slices(self) -> Slices | None:
        """From the study's own model for a metric, and else from a model of the target."""
        model = self.study.model(None if self.metric else self.target)
        if model is None:
            return None
        name = (self.metric or model.data.objectives[0]).name
        return Slices(model, name, self.study.history.known_constraints)

    def having(self, *names: str) -> Self:
        """Only the trials that have these parameters."""
        results = {t: each for t, each in self.results.items() if t.params.keys() >= set(names)}
        return replace(self, results=results)

    def dots(self, x: Sequence[Any], y: Sequence[Any], **marker: Any) -> Any:
        """A dot for each trial. It is hollow if that is infeasible, and a triangle for a bound."""
        symbols = list(map(self._symbol, self.results))
        marker = {"color": BLUE, "size": 7, "symbol": symbols} | marker
        hover = hovering(self.study, self.results)
        return go.Scatter(x=x, y=y, mode="markers", marker=marker, showlegend=False, **hover)

    def _symbol(self, trial: FrozenTrial) -> str:
        if is_below_the_top(self.study.problem, trial):
            return "square"
        return SYMBOLS[self.results[trial].bound] + (
            "" if self.study.is_feasible(trial) else "-open"
        )


def _is_measured(metric: Metric, values: dict[FrozenTrial, float]) -> bool:
    """Whether these are the trials' measurements of this metric."""
    return all(
        metric.name in trial.measurements and trial.measurements[metric.name].value == value
        for trial, value in values.items()
    )


class Axis:
    """Where a parameter's values lie: numbers as they are, and choices at 0, 1, 2, ..."""

    def __init__(self, study: Snapshot, name: str) -> None:
        self.name = name
        self.title = title(name)
        # The latest list of choices comes first, since the model's values follow its order.
        column = study.history.columns[name]
        kinds = [study.history.space.get(name, column.distribution), *reversed(column.variants)]
        latest = kinds[0]
        self.is_whole = isinstance(latest, IntDistribution)
        self.is_log = isinstance(latest, NumericDistribution) and latest.log
        ranges = [each for each in kinds if isinstance(each, NumericDistribution)]
        ends = sorted(end for each in ranges for end in (each.low, each.high))
        self.ends = ends[:1] + ends[-1:]
        lists = (each.choices for each in kinds if isinstance(each, CategoricalDistribution))
        self.choices: dict[ChoiceKey, Any] = {choice_key(c): c for each in lists for c in each}

    def places(self, values: Iterable[Any]) -> list[float]:
        if not self.choices:
            return list(values)
        indices = {key: k for k, key in enumerate(self.choices)}
        return [indices[choice_key(value)] for value in values]

    def of(self, trials: Iterable[FrozenTrial]) -> list[float]:
        """The place of each of these trials."""
        return self.places(trial.params[self.name] for trial in trials)

    @property
    def tick_labels(self) -> list[str]:
        """The choices, as short text."""
        return labels.short_labels(labels.choice_labels(self.choices.values()))

    @property
    def style(self) -> dict[str, Any]:
        """Plotly's options for the axis."""
        style: dict[str, Any] = {"title": self.title, "zeroline": False}
        if self.choices:
            count = len(self.choices)
            style |= {"range": [-0.5, count - 0.5], "autotickangles": [0, 90]}
            style |= {"tickvals": list(range(count)), "ticktext": list(map(text, self.tick_labels))}
        elif self.is_log:
            marks = labels.log_ticks(*self.ends)
            style |= {"type": "log", "tickvals": marks, "ticktext": list(map(number_text, marks))}
        return style


def impossible_results(study: Snapshot) -> dict[int, list[str]]:
    """By trial number, the metrics whose results lie far outside their ranges."""
    found: dict[int, list[str]] = {}
    for metric in study.history.problem.metrics:
        for number in np.flatnonzero(study.history.outcomes.impossible(metric.name)).tolist():
            found.setdefault(number, []).append(metric.name)
    return found


def caveats(study: Snapshot, metrics: Iterable[Metric]) -> str:
    """Lines for a figure's heading, which name these metrics' bounds and impossible results."""
    outcomes = study.history.outcomes
    lines = ""
    for name in (metric.name for metric in metrics):
        kinds = {
            "is only a bound": outcomes.measured(name).bounds,
            "is impossible, and left out": outcomes.impossible(name),
        }
        for kind, mask in kinds.items():
            trials = [study.history.trials[number] for number in np.flatnonzero(mask)]
            if trials:
                named = [
                    f"{_result_text(t.measurements[name])} in trial {t.number}" for t in trials
                ]
                lines += f"<br><sup>{text(name)} {kind}: {text(_first_few(named))}</sup>"
    return lines


def text(content: object) -> str:
    """Users' words for a label. Plotly reads tags, and a notebook cannot send a lone surrogate."""
    return html.escape(str(content), quote=False).encode(errors="backslashreplace").decode()


def title(name: object) -> str:
    """A name as the title of an axis, in lines that fit."""
    return "<br>".join(map(text, textwrap.wrap(str(name), 32, max_lines=3, placeholder="…")))


def hovering(study: Snapshot, trials: Iterable[FrozenTrial]) -> dict[str, Any]:
    """Plotly's options that describe each of these trials under the pointer."""
    return {"hovertext": descriptions(study, trials), "hoverinfo": "text"}


def descriptions(study: Snapshot, trials: Iterable[FrozenTrial]) -> list[str]:
    """Each of these trials in a few lines, with its place in any chain of second chances."""
    links: defaultdict[int, list[str]] = defaultdict(list)
    for later, earlier in sorted(earlier_trials(study.history).items()):
        links[later].append(f"Continues trial {earlier}")
        links[earlier].append(f"Continued by trial {later}")
    return [_describe(study, trial, links[trial.number]) for trial in trials]


def _describe(study: Snapshot, trial: FrozenTrial, links: list[str]) -> str:
    """A trial's number, objectives and parameters. With no objective, it gives every result."""
    names = study.history.problem.objective_names or trial.measurements
    results = [_result_text(trial.measurements[n]) for n in names if n in trial.measurements]
    lines = [f"{_short(name)} = {_short(value)}" for name, value in trial.params.items()]
    if len(lines) > _MOST_IN_HOVER:
        lines[_MOST_IN_HOVER - 1 :] = [f"and {len(lines) - _MOST_IN_HOVER + 1} more"]
    head = f"Trial {trial.number}: {', '.join(results) or trial.state.name.lower()}"
    if is_below_the_top(study.problem, trial):
        head += ", below the top fidelity"
    return "<br>".join(map(text, [head, *links, *lines]))


def _short(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else labels.clipped(str(value), 80)


def _result_text(result: Measurement) -> str:
    return labels.BOUND_SIGNS[result.bound] + number_text(result.value)


def _first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def without_wild(figure: Figure, values: Sequence[float], axis: str = "y") -> Figure:
    """Start zoomed in on the usual values if a few would flatten the rest, and say so."""
    low, high = labels.usual_range(values) or (-math.inf, math.inf)
    wild = sorted({v for v in values if math.isfinite(v) and not low <= v <= high})
    if wild:
        margin = (high - low) / 10
        getattr(figure, f"update_{axis}axes")(range=[low - margin, high + margin])
        note = f"Off the scale: {_first_few(list(map(number_text, wild)))}"
        figure.add_annotation(
            text=note, x=1 if axis == "y" else 0, y=1, yanchor="bottom", **_ON_PAPER
        )
    return figure


def styled(figure: Figure, heading: str, lack: str | None = None, **layout: Any) -> Figure:
    """The finished figure. An empty one says what it lacks: by default, trials."""
    figure.update_layout(title=heading, template="plotly_white", **layout)
    if not any(len(getattr(t, "x", getattr(t, "dimensions", None)) or ()) for t in figure.data):
        note = lack or "Too few trials to draw yet"
        figure.add_annotation(text=note, font_size=16, x=0.5, y=0.5, **_ON_PAPER)
        figure.update_xaxes(visible=False).update_yaxes(visible=False)
    return figure


def panels(count: int, shared: bool = True) -> tuple[Figure, list[dict[str, int]]]:
    """A figure with room for so many panels, and the place of each."""
    across = min(max(count, 1), _ACROSS)
    down = max(math.ceil(count / _ACROSS), 1)
    figure = make_subplots(
        down,
        across,
        shared_yaxes=shared and "all",
        vertical_spacing=0.36 / down,
        horizontal_spacing=0.04 if shared else 0.09,
    )
    figure.update_layout(height=160 + 280 * down)
    return figure, [{"row": k // across + 1, "col": k % across + 1} for k in range(count)]
