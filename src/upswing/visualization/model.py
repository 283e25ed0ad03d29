"""What a GP makes of the results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from upswing.analysis.cross_validation import leave_one_out
from upswing.importance import Target
from upswing.study import Snapshot, Study
from upswing.surrogate import PredictiveInterval
from upswing.visualization.common import (
    BLUE,
    GREY,
    OBJECTIVE,
    ORANGE,
    SHADE,
    Axis,
    Quantity,
    panels,
    styled,
    without_wild,
)
from upswing.visualization.labels import usual_range

_POINTS = 100


def plot_model(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """What `Study.predict` gives along each parameter, with the others at their best.

    The grey dots are all the trials, whatever their other parameters. The line keeps to the known
    constraints: in a mixture, the other parts make room.
    """
    quantity = Quantity.of(study, target, target_name)
    axes = quantity.axes(params)
    slices = quantity.slices()
    figure, places = panels(len(axes))
    for axis, place in zip(axes, places, strict=True):
        part = quantity.having(axis.name)
        figure.add_trace(part.dots(axis.of(part.trials), part.values, color=GREY, size=5), **place)
        figure.update_xaxes(**axis.style, **place)
        if slices is not None:
            for values, points in slices.segments(axis.name, _POINTS):
                _draw_segment(figure, place, axis, values, slices.predict(points))
    figure.update_yaxes(range=_around(quantity.values)).update_yaxes(title=quantity.name, col=1)
    without_wild(figure, quantity.values)
    return styled(figure, "The model along each parameter" + quantity.caveats, showlegend=False)


def plot_acquisition(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """LogEI along each parameter, with the others at their best. It leaves outcomes aside."""
    quantity = Quantity.of(study, target, target_name)
    if target and quantity.metric not in quantity.study.objectives:
        quantity = replace(quantity, metric=None)  # It needs a goal, which a model of its own has.
    axes = quantity.axes(params)
    slices = quantity.slices()
    figure, places = panels(len(axes))
    if slices is not None:
        parts = [
            (axis, place, values, slices.log_improvement(points))
            for axis, place in zip(axes, places, strict=True)
            for values, points in slices.segments(axis.name, _POINTS)
        ]
        # The far tail reaches millions below, and would flatten the peaks.
        floor = max((logs.max() for *_, logs in parts), default=0) - 30
        for axis, place, values, logs in parts:
            mode = "markers" if axis.choices or len(values) == 1 else "lines"
            line = {"x": axis.places(values), "y": np.maximum(logs, floor).tolist(), "mode": mode}
            figure.add_scatter(**line, line_color=ORANGE, **place)
            figure.update_xaxes(**axis.style, **place)
    figure.update_yaxes(title="Log expected improvement", col=1)
    return styled(figure, "Acquisition", showlegend=False)


def plot_leave_one_out(
    study: Study | Snapshot, *, target: Target | None = None, target_name: str = OBJECTIVE
) -> Figure:
    """Each value against what the trials with other settings predict, with 95% intervals."""
    quantity = Quantity.of(study, target, target_name)
    figure = Figure()
    edges = None
    slices = quantity.slices()
    if slices:
        validation = leave_one_out(slices.model, slices.metric)
        observed = validation.observed.tolist()
        interval = validation.predicted
        edges = _around(observed)
        figure.add_scatter(x=edges, y=edges, mode="lines", line={"color": GREY, "dash": "dot"})
        figure.add_scatter(
            x=observed,
            y=interval.estimate.tolist(),
            error_y=_bars(interval) | {"color": SHADE, "width": 0},
            mode="markers",
            marker_color=BLUE,
            hovertext=[f"Trial {number}" for number in validation.numbers],
        )
        without_wild(figure, observed, "x")
    y = {"title": "Predicted from the others", "range": edges}
    return styled(figure, "Leave one out", xaxis_title=quantity.name, yaxis=y, showlegend=False)


def _draw_segment(
    figure: Figure,
    place: dict[str, int],
    axis: Axis,
    values: list[Any],
    interval: PredictiveInterval,
) -> None:
    x = axis.places(values)
    line = {"x": x, "y": interval.estimate.tolist(), "name": "Estimate", "line_color": BLUE}
    if axis.choices or len(x) == 1:
        figure.add_scatter(**line, mode="markers", marker_size=9, error_y=_bars(interval), **place)
    else:
        outline = {
            "x": x + x[::-1],
            "y": [*interval.low, *interval.high[::-1]],
            "hoverinfo": "skip",
        }
        figure.add_scatter(**outline, fill="toself", fillcolor=SHADE, mode="none", **place)
        figure.add_scatter(**line, mode="lines", **place)


def _bars(interval: PredictiveInterval) -> dict[str, Any]:
    return {
        "array": interval.high - interval.estimate,
        "arrayminus": interval.estimate - interval.low,
    }


def _around(values: Sequence[float]) -> list[float] | None:
    """A range around the usual values. An interval can reach very far beyond them."""
    low, high = usual_range(values) or (0, 0)
    return [low - 0.15 * (high - low), high + 0.15 * (high - low)] if low < high else None
