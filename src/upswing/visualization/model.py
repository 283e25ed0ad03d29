"""What a GP makes of the results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from plotly.graph_objects import Figure

from upswing.analysis.cross_validation import leave_one_out
from upswing.importance import Target
from upswing.study import Snapshot, Study
from upswing.visualization import charts
from upswing.visualization.chart import ORANGE
from upswing.visualization.common import (
    axis_options,
    caveats_of,
    draw,
    panels,
    styled,
    title,
    without_wild,
)
from upswing.visualization.quantity import OBJECTIVE, Quantity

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
        draw(charts.model_slice(quantity, slices, axis, _POINTS), [quantity.study], figure, **place)
    without_wild(figure, quantity.values).update_yaxes(title=title(quantity.name), col=1)
    return styled(figure, "The model along each parameter" + caveats_of(quantity), showlegend=False)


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
            figure.update_xaxes(**axis_options(axis.scale()), **place)
    figure.update_yaxes(title="Log expected improvement", col=1)
    return styled(figure, "Acquisition", showlegend=False)


def plot_leave_one_out(
    study: Study | Snapshot, *, target: Target | None = None, target_name: str = OBJECTIVE
) -> Figure:
    """Each value against what the trials with other settings predict, with 95% intervals."""
    quantity = Quantity.of(study, target, target_name)
    figure = Figure()
    slices = quantity.slices()
    if slices:
        check = leave_one_out(slices.model, slices.metric)
        draw(charts.leave_one_out(check, quantity.name), [quantity.study], figure)
        without_wild(figure, check.observed, "x")
    return styled(figure, "Leave one out", showlegend=False)
