"""The results against the parameters."""

import html
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from upswing.history import FrozenTrial, TrialState
from upswing.importance import (
    Target,
    get_param_importances,
    objective_target,
)
from upswing.study import Snapshot, Study
from upswing.visualization import charts
from upswing.visualization.chart import BLUE, Chart
from upswing.visualization.common import (
    caveats_of,
    draw,
    panels,
    styled,
    text,
    title,
    without_wild,
)
from upswing.visualization.labels import log_ticks, number_text, short_labels
from upswing.visualization.quantity import OBJECTIVE, Axis, Quantity

_MOST_PAIRED = 6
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
        dots = _shaded(part, axis.of(part.trials), part.values, part.numbers)
        draw(Chart(axis.scale(), {}, {"dots": dots}), [quantity.study], figure, **place)
    without_wild(figure, quantity.values).update_yaxes(title=title(quantity.name), col=1)
    scale = {"colorscale": ["#bfdbfe", "#172554"], "colorbar_title": "Trial"}
    return styled(figure, "Slices" + caveats_of(quantity), coloraxis=scale, showlegend=False)


def plot_contour(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """A model's estimate over each pair of parameters, with the others at their best.

    Where a result is likely to miss its limits, it is grey. With no ``params``, the pairs
    are those of the six parameters that matter most.
    """
    quantity = Quantity.of(study, target, target_name)
    pairs = _pairs(quantity, params)
    slices = quantity.slices()
    figure, places = panels(len(pairs), shared=False)
    for (x, y), place in zip(pairs, places, strict=True):
        chart = charts.contour(quantity, slices, x, y)
        if "surface" in chart.traces:
            chart.traces["surface"]["showscale"] = not figure.data
            chart.traces["surface"]["colorbar"]["title"] = title(quantity.name)
        draw(chart, [quantity.study], figure, **place)
    figure.update_yaxes(title_standoff=4)
    lack = _NO_PAIR if quantity.trials else None
    return styled(figure, "Contours" + caveats_of(quantity), lack, showlegend=False)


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
        part = quantity.having(x.name, y.name)
        dots = _shaded(
            part, x.of(part.trials), y.of(part.trials), ordered.searchsorted(part.values)
        )
        draw(Chart(x.scale(), y.scale(), {"dots": dots}), [quantity.study], figure, **place)
    figure.update_yaxes(title_standoff=4)
    marks = np.linspace(0, len(ordered) - 1, min(len(ordered), 5)).astype(int)
    bar = {
        "title": title(quantity.name),
        "tickvals": marks,
        "ticktext": [number_text(v, 3) for v in ordered[marks]],
    }
    scale = {"colorscale": "Viridis", "colorbar": bar}
    lack = _NO_PAIR if quantity.trials else None
    return styled(figure, "Ranks" + caveats_of(quantity), lack, coloraxis=scale, showlegend=False)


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
            "color": quantity.values.tolist(),
            "colorscale": quantity.darker_if_better("#fde68a", "#1e3a8a"),
            "cmin": quantity.usual[0],
            "cmax": quantity.usual[1],
        }
        first = {"label": _label(quantity.name), "values": quantity.values.tolist()}
        first |= {"range": quantity.usual} if np.ptp(quantity.usual) else {}
        figure.add_parcoords(dimensions=[first, *axes], line=line, labelside="bottom")
    return styled(figure, "Parallel coordinates" + caveats_of(quantity))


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


def _shaded(quantity: Quantity, x: Any, y: Any, shades: Any) -> dict[str, Any]:
    """The trials' dots, in the colours of the figure's own scale."""
    trace = quantity.dots(x, y, BLUE, marks_best=False)
    trace["marker"] |= {"color": shades, "coloraxis": "coloraxis", "line": None}
    return trace


def _label(name: str) -> str:
    return title(name).replace("<br>", " ")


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


def _dimension(axis: Axis, trials: Sequence[FrozenTrial]) -> dict[str, Any]:
    """One axis of parallel coordinates. Trials that lack the parameter pass below its range."""
    having = [trial for trial in trials if axis.name in trial.params]
    places = np.array(axis.of(having) or [1], float)
    ticks: dict[float, str]
    if axis.choices:
        ticks = dict(enumerate(short_labels(axis.labels)))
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
        "label": _label(axis.name),
        "values": [by_trial.get(trial, unused) for trial in trials],
        "tickvals": list(ticks),
        "ticktext": [html.unescape(text(label)) for label in ticks.values()],  # Tags are not read.
    }
