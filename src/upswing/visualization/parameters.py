"""The results against the parameters."""

import html
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.graph_objects import Figure

from upswing.analysis.slices import Slices
from upswing.history import FrozenTrial, TrialState
from upswing.importance import (
    Target,
    get_param_importances,
    objective_target,
)
from upswing.study import Snapshot, Study
from upswing.visualization.common import (
    BLUE,
    OBJECTIVE,
    Axis,
    Quantity,
    panels,
    styled,
    text,
    title,
    without_wild,
)
from upswing.visualization.labels import log_ticks, number_text

_MOST_PAIRED = 6
_GRID = 30
_NO_PAIR = "No trial has two of the parameters"


def plot_slice(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """The values against each parameter. Later trials are darker."""
    quantity = Quantity.of(study, target, target_name)
    axes = quantity.axes(params)
    figure, places = panels(len(axes))
    for axis, place in zip(axes, places, strict=True):
        part = quantity.having(axis.name)
        shades = {"color": [trial.number for trial in part.trials], "coloraxis": "coloraxis"}
        figure.add_trace(part.dots(axis.of(part.trials), part.values, **shades), **place)
        figure.update_xaxes(**axis.style, **place)
    without_wild(figure, quantity.values).update_yaxes(title=quantity.name, col=1)
    scale = {"colorscale": ["#bfdbfe", "#172554"], "colorbar_title": "Trial"}
    return styled(figure, "Slices" + quantity.caveats, coloraxis=scale)


def plot_contour(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """A model's estimate over each pair of parameters, with the others at their best.

    With no ``params``, the pairs are those of the six parameters that matter most.
    """
    quantity = Quantity.of(study, target, target_name)
    pairs = _pairs(quantity, params)
    slices = quantity.slices()
    figure, places = panels(len(pairs), shared=False)
    scale = {
        "colorscale": _darker_if_better(quantity, "#eff6ff", "#1e3a8a"),
        "zmin": quantity.usual[0],
        "zmax": quantity.usual[1],
        "colorbar_title": quantity.name,
    }
    for (x, y), place in zip(pairs, places, strict=True):
        if slices is not None:
            figure.add_trace(
                _surface(slices, x, y).update(scale, showscale=not figure.data), **place
            )
        _draw_pair(figure, place, x, y, quantity, color="#f97316", size=5)
    return styled(figure, "Contours" + quantity.caveats, _NO_PAIR if quantity.trials else None)


def plot_rank(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """The trials over each pair of parameters, coloured by the rank of their values."""
    quantity = Quantity.of(study, target, target_name)
    pairs = _pairs(quantity, params)
    ordered = np.sort(quantity.values)
    figure, places = panels(len(pairs), shared=False)
    for (x, y), place in zip(pairs, places, strict=True):
        ranks = ordered.searchsorted(quantity.having(x.name, y.name).values)
        _draw_pair(figure, place, x, y, quantity, color=ranks, coloraxis="coloraxis")
    marks = np.linspace(0, len(ordered) - 1, min(len(ordered), 5)).astype(int)
    bar = {
        "title": quantity.name,
        "tickvals": marks,
        "ticktext": [number_text(v, 3) for v in ordered[marks]],
    }
    scale = {"colorscale": "Viridis", "colorbar": bar}
    return styled(
        figure, "Ranks" + quantity.caveats, _NO_PAIR if quantity.trials else None, coloraxis=scale
    )


def plot_parallel_coordinate(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """A line for each trial, through its value and its parameters."""
    quantity = Quantity.of(study, target, target_name)
    figure = Figure()
    if quantity.trials:
        axes = [_dimension(axis, quantity.trials) for axis in quantity.axes(params)]
        line = {
            "color": quantity.values,
            "colorscale": _darker_if_better(quantity, "#fde68a", "#1e3a8a"),
            "cmin": quantity.usual[0],
            "cmax": quantity.usual[1],
        }
        first = {"label": quantity.name.replace("<br>", " "), "values": quantity.values}
        first |= {"range": quantity.usual} if np.ptp(quantity.usual) else {}
        figure.add_parcoords(dimensions=[first, *axes], line=line, labelside="bottom")
    return styled(figure, "Parallel coordinates" + quantity.caveats)


def plot_param_importances(
    study: Study | Snapshot,
    evaluator: None = None,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """`get_param_importances` as bars; with several objectives and no target, for each."""
    study = study.snapshot()
    targets: dict[str, Target | None] = {target_name: target}
    count = len(study.directions)
    if target is None and count > 1:
        names = study.metric_names or [f"Objective {k}" for k in range(count)]
        targets = {name: objective_target(k) for k, name in enumerate(names)}
    shares = {}
    if len(study.get_trials(False, [TrialState.COMPLETE])) > 1:
        shares = {
            name: get_param_importances(study, evaluator=evaluator, params=params, target=each)
            for name, each in targets.items()
        }
    figure = Figure()
    for name, each in shares.items():
        figure.add_bar(
            x=list(each.values()),
            y=list(map(text, each)),
            text=[f"{share:.2f}" for share in each.values()],
            textposition="outside",
            cliponaxis=False,
            orientation="h",
            name=text(name),
            marker_color=BLUE if len(shares) == 1 else None,
        )
    listed = list({name: None for each in shares.values() for name in each})
    axis = {"type": "category", "autorange": "reversed", "automargin": True}
    axis |= {"tickvals": list(map(text, listed)), "ticktext": list(map(title, listed))}
    height = max(160 + 32 * sum(map(len, shares.values())), 320)
    return styled(
        figure, "Importances", xaxis_title="Share of the variance", yaxis=axis, height=height
    )


def _darker_if_better(quantity: Quantity, light: str, dark: str) -> list[tuple[float, str]]:
    """A colour scale over the usual values."""
    low, high = quantity.usual
    objective = quantity.objective
    if objective.target is not None and low < objective.target < high:
        return [(0, light), ((objective.target - low) / (high - low), dark), (1, light)]
    is_rising = objective.score(high) > objective.score(low)
    return [(0, light), (1, dark)] if is_rising else [(0, dark), (1, light)]


def _pairs(quantity: Quantity, params: Sequence[str] | None) -> list[tuple[Axis, Axis]]:
    """The pairs of parameters that some trial has both of."""
    if params is not None and len(set(params)) < 2:
        raise ValueError(f"Give at least two parameters, not {params}.")
    axes = quantity.axes(params)
    if params is None and len(axes) > _MOST_PAIRED:
        if len(quantity.trials) > 1:
            axes = quantity.axes(get_param_importances(quantity.study, target=quantity.target))
        del axes[_MOST_PAIRED:]
    pairs = itertools.combinations(axes, 2)
    return [(x, y) for x, y in pairs if quantity.having(x.name, y.name).trials]


def _surface(slices: Slices, x: Axis, y: Axis) -> Any:
    """The model's estimate over two parameters, with gaps where the constraints forbid."""
    xs, us = slices.line(x.name, _GRID)
    ys, vs = slices.line(y.name, _GRID)
    grid = {x.name: np.tile(us, len(vs)), y.name: np.repeat(vs, len(us))}
    points = slices.through_incumbent(grid)
    heights = np.where(slices.allows(points), slices.predict(points).estimate, np.nan)
    heights = heights.reshape(len(vs), -1)
    cells = {"x": x.places(xs), "y": y.places(ys), "z": heights, "hoverinfo": "z"}
    if x.choices or y.choices or min(heights.shape) == 1:
        return go.Heatmap(**cells)
    return go.Contour(**cells, line_width=0, ncontours=20)


def _draw_pair(
    figure: Figure, place: dict[str, int], x: Axis, y: Axis, quantity: Quantity, **marker: Any
) -> None:
    part = quantity.having(x.name, y.name)
    figure.add_trace(part.dots(x.of(part.trials), y.of(part.trials), **marker), **place)
    figure.update_xaxes(**x.style, **place).update_yaxes(**y.style, title_standoff=4, **place)


def _dimension(axis: Axis, trials: Sequence[FrozenTrial]) -> dict[str, Any]:
    """One axis of parallel coordinates. Trials that lack the parameter pass below its range."""
    having = [trial for trial in trials if axis.name in trial.params]
    places = np.array(axis.of(having) or [1], float)
    ticks: dict[float, str]
    if axis.choices:
        ticks = dict(enumerate(axis.tick_labels))
    elif axis.is_log:
        ticks = {np.log10(v): number_text(v, 3) for v in log_ticks(places.min(), places.max())}
        places = np.log10(places)
    else:
        ticks = {v: number_text(v, 3) for v in np.linspace(places.min(), places.max(), 5)}
    unused = min(*ticks, places.min()) - 0.15 * (np.ptp(places) or 1)
    if len(having) < len(trials):
        ticks = {unused: "unused"} | ticks
    by_trial = dict(zip(having, places, strict=False))
    return {
        "label": axis.title.replace("<br>", " "),
        "values": [by_trial.get(trial, unused) for trial in trials],
        "tickvals": list(ticks),
        "ticktext": [html.unescape(text(label)) for label in ticks.values()],  # Tags are not read.
    }
