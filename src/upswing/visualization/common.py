"""What the figures share: the quantity drawn, the axes of parameters, and the look."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import plotly.graph_objects as go
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from upswing.distributions import CategoricalDistribution, IntDistribution, NumericDistribution
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history import FrozenTrial, Objective, StudyDirection, TrialState
from upswing.importance import Target, objective_index, objective_target
from upswing.study import Snapshot
from upswing.visualization.labels import (
    choice_labels,
    log_ticks,
    number_text,
    short_labels,
    usual_range,
)

OBJECTIVE = "Objective Value"
BLUE, ORANGE, GREY, RED, SHADE = "#2563eb", "#ea580c", "#a3a3a3", "#dc2626", "rgba(37,99,235,0.18)"
_ON_PAPER = {"xref": "paper", "yref": "paper", "showarrow": False}
_ACROSS = 3
_MOST_IN_HOVER = 12
"""Plotly shows no hover label at all if it is taller than the figure."""


@dataclass(frozen=True)
class Quantity:
    """What a figure draws: a number for each complete trial where it is finite."""

    name: str
    index: int | None
    """Which of the study's objectives it is, if any."""
    objective: Objective
    """Which way is better. A quantity that is no objective goes the way of `Snapshot.model`."""
    trials: list[FrozenTrial]
    values: list[float]
    feasible: list[bool]

    @classmethod
    def of(cls, study: Snapshot, target: Target | None, name: str) -> Self:
        if target is None and len(study.directions) > 1:
            raise ValueError(
                "With several objectives, pass a target such as lambda t: t.values[0]."
            )
        target = target or objective_target(0)
        if (index := objective_index(study, target)) is None:
            is_up = study.objectives[0].maximises
            objective = Objective(StudyDirection.MAXIMIZE if is_up else StudyDirection.MINIMIZE)
        else:
            objective = study.objectives[index]
            if name == OBJECTIVE and study.metric_names:
                name = study.metric_names[index]
        pairs = ((t, float(target(t))) for t in study.get_trials(False, [TrialState.COMPLETE]))
        drawn = {trial: value for trial, value in pairs if math.isfinite(value)}
        feasible = list(map(study.is_feasible, drawn))
        return cls(title(name), index, objective, list(drawn), list(drawn.values()), feasible)

    @property
    def usual(self) -> tuple[float, float]:
        """The range of the values, less any wild ones."""
        return usual_range(self.values) or (0.0, 1.0)

    def having(self, *names: str) -> Self:
        """Only the trials that have these parameters."""
        rows = [k for k, trial in enumerate(self.trials) if all(n in trial.params for n in names)]
        return replace(
            self,
            trials=[self.trials[k] for k in rows],
            values=[self.values[k] for k in rows],
            feasible=[self.feasible[k] for k in rows],
        )

    def dots(self, x: Sequence[Any], y: Sequence[Any], **marker: Any) -> Any:
        """A dot for each trial; a hollow one if it is infeasible."""
        symbols = ["circle" if feasible else "circle-open" for feasible in self.feasible]
        return go.Scatter(
            x=x,
            y=y,
            mode="markers",
            marker={"color": BLUE, "size": 7, "symbol": symbols} | marker,
            hovertext=list(map(describe, self.trials)),
            hoverinfo="text",
            showlegend=False,
        )


class Axis:
    """Where a parameter's values lie: numbers as they are, and choices at 0, 1, 2, ..."""

    def __init__(self, study: Snapshot, name: str) -> None:
        self.name, self.title = name, title(name)
        # The latest list of choices comes first, since the model's values follow its order.
        column = study.history.columns[name]
        kinds = [study.history.space.get(name, column.distribution), *reversed(column.variants)]
        ranges = [each for each in kinds if isinstance(each, NumericDistribution)]
        self.is_whole = all(isinstance(each, IntDistribution) for each in kinds)
        self.is_log = any(each.log for each in ranges)
        self.ends = [end for each in ranges for end in (each.low, each.high)]
        lists = (each.choices for each in kinds if isinstance(each, CategoricalDistribution))
        self.choices: dict[ChoiceKey, Any] = {choice_key(c): c for each in lists for c in each}

    def places(self, values: Iterable[Any]) -> list[float]:
        if not self.choices:
            return list(values)
        indices = {key: k for k, key in enumerate(self.choices)}
        return [indices[choice_key(value)] for value in values]

    def of(self, trials: Iterable[FrozenTrial]) -> list[float]:
        return self.places(trial.params[self.name] for trial in trials)

    @property
    def ticks(self) -> dict[str, Any]:
        if self.choices:
            labels = short_labels(choice_labels(self.choices.values()))
            return {"tickvals": list(range(len(labels))), "ticktext": list(map(text, labels))}
        marks = log_ticks(min(self.ends), max(self.ends))
        return {"tickvals": marks, "ticktext": list(map(number_text, marks))}

    @property
    def style(self) -> dict[str, Any]:
        style = {"title": self.title, "zeroline": False}
        if self.choices:
            edges = [-0.5, len(self.choices) - 0.5]
            return style | {"range": edges, "autotickangles": [0, 90]} | self.ticks
        return style | {"type": "log"} | self.ticks if self.is_log else style


def text(content: object) -> str:
    """Users' words for a label. Plotly reads tags, and a notebook cannot send a lone surrogate."""
    return html.escape(str(content), quote=False).encode(errors="backslashreplace").decode()


def title(name: object) -> str:
    """A name as the title of an axis, in lines that fit."""
    return "<br>".join(map(text, textwrap.wrap(str(name), 32, max_lines=3, placeholder="…")))


def describe(trial: FrozenTrial) -> str:
    def short(value: Any) -> str:
        words = number_text(value) if isinstance(value, float) else str(value)
        return text(words if len(words) <= 80 else f"{words[:79]}…")

    results = ", ".join(map(short, trial.values or ())) or trial.state.name.lower()
    lines = [f"{short(name)} = {short(value)}" for name, value in trial.params.items()]
    if len(lines) > _MOST_IN_HOVER:
        lines[_MOST_IN_HOVER - 1 :] = [f"and {len(lines) - _MOST_IN_HOVER + 1} more"]
    return "<br>".join([f"Trial {trial.number}: {results}", *lines])


def without_wild(figure: Figure, values: Sequence[float], axis: str = "y") -> Figure:
    """Start zoomed in on the usual values if a few would flatten the rest, and say so."""
    low, high = usual_range(values) or (-math.inf, math.inf)
    if wild := sorted({v for v in values if math.isfinite(v) and not low <= v <= high}):
        edges = [low - (high - low) / 10, high + (high - low) / 10]
        getattr(figure, f"update_{axis}axes")(range=edges)
        listed = ", ".join(map(number_text, wild[:3]))
        rest = f" and {len(wild) - 3} more" if len(wild) > 3 else ""
        corner = {"x": 1 if axis == "y" else 0, "y": 1, "yanchor": "bottom"}
        figure.add_annotation(text=f"Off the scale: {listed}{rest}", **corner, **_ON_PAPER)
    return figure


def styled(figure: Figure, heading: str, lack: str | None = None, **layout: Any) -> Figure:
    """The finished figure. If it is empty, it says that it lacks trials, or else this."""
    figure.update_layout(title=heading, template="plotly_white", **layout)
    if not any(len(getattr(t, "x", getattr(t, "dimensions", None)) or ()) for t in figure.data):
        note = lack or "Too few trials to draw yet"
        figure.add_annotation(text=note, font_size=16, x=0.5, y=0.5, **_ON_PAPER)
        figure.update_xaxes(visible=False).update_yaxes(visible=False)
    return figure


def panels(count: int, shared: bool = True) -> tuple[Figure, list[dict[str, int]]]:
    """A figure with room for so many panels, and the place of each."""
    across, down = min(max(count, 1), _ACROSS), max(math.ceil(count / _ACROSS), 1)
    figure = make_subplots(
        down,
        across,
        shared_yaxes=shared and "all",
        vertical_spacing=0.36 / down,
        horizontal_spacing=0.04 if shared else 0.09,
    )
    figure.update_layout(height=160 + 280 * down)
    return figure, [{"row": k // across + 1, "col": k % across + 1} for k in range(count)]
