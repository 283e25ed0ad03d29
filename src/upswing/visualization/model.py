"""What a GP makes of the results."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from upswing.analysis.cross_validation import CrossValidation, leave_one_out
from upswing.analysis.slices import Slices
from upswing.importance import Target, checked_names
from upswing.study import Snapshot, Study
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
)

_POINTS = 100


def plot_model(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """What `Study.predict` gives along each parameter, with the others at their best.

    The grey dots are all the trials, whatever their other parameters.
    """
    study = study.snapshot()
    quantity, names = Quantity.of(study, target, target_name), checked_names(study, params)
    return model_figure(study, slices_of(study, target), quantity, names)


def plot_acquisition(
    study: Study | Snapshot,
    params: Sequence[str] | None = None,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """LogEI along each parameter, with the others at their best. It leaves constraints aside."""
    study = study.snapshot()
    Quantity.of(study, target, target_name)
    slices, names = slices_of(study, target), checked_names(study, params)
    figure, places = panels(len(names))
    if slices is not None and names:
        lines = {name: slices.line(name, _POINTS) for name in names}
        logs = {
            n: slices.log_improvement(slices.through_incumbent({n: lines[n][1]})) for n in names
        }
        # The far tail reaches millions below, and would flatten the peaks.
        floor = max(each.max() for each in logs.values()) - 30
        for name, place in zip(names, places, strict=True):
            axis, values, heights = Axis(study, name), lines[name][0], np.maximum(logs[name], floor)
            mode = "markers" if axis.choices or len(values) == 1 else "lines"
            line = {"x": axis.places(values), "y": heights.tolist(), "line_color": ORANGE}
            figure.add_scatter(**line, mode=mode, **place).update_xaxes(**axis.style, **place)
    figure.update_yaxes(title="Log expected improvement", col=1)
    return styled(figure, "Acquisition", showlegend=False)


def plot_leave_one_out(
    study: Study | Snapshot, *, target: Target | None = None, target_name: str = OBJECTIVE
) -> Figure:
    """Each value against what the trials with other settings predict, with 95% intervals."""
    study = study.snapshot()
    quantity = Quantity.of(study, target, target_name)
    model = study.model(target)
    return leave_one_out_figure(leave_one_out(model) if model else None, quantity)


def slices_of(study: Snapshot, target: Target | None) -> Slices | None:
    return Slices(model) if (model := study.model(target)) else None


def model_figure(
    study: Snapshot, slices: Slices | None, quantity: Quantity, names: Sequence[str]
) -> Figure:
    figure, places = panels(len(names))
    for name, place in zip(names, places, strict=True):
        axis, part = Axis(study, name), quantity.having(name)
        figure.add_trace(part.dots(axis.of(part.trials), part.values, color=GREY, size=5), **place)
        figure.update_xaxes(**axis.style, **place)
        if slices is None:
            continue
        values, coordinates = slices.line(name, _POINTS)
        x, interval = (
            axis.places(values),
            slices.predict(slices.through_incumbent({name: coordinates})),
        )
        line = {"x": x, "y": interval.estimate.tolist(), "name": "Estimate", "line_color": BLUE}
        if axis.choices or len(x) == 1:
            bars = {
                "array": interval.high - interval.estimate,
                "arrayminus": interval.estimate - interval.low,
            }
            figure.add_scatter(**line, mode="markers", marker_size=9, error_y=bars, **place)
        else:
            outline = {
                "x": x + x[::-1],
                "y": [*interval.low, *interval.high[::-1]],
                "hoverinfo": "skip",
            }
            figure.add_scatter(**outline, fill="toself", fillcolor=SHADE, mode="none", **place)
            figure.add_scatter(**line, mode="lines", **place)
    figure.update_yaxes(range=_range(quantity.values)).update_yaxes(title=quantity.name, col=1)
    return styled(figure, "The model along each parameter", showlegend=False)


def leave_one_out_figure(validation: CrossValidation | None, quantity: Quantity) -> Figure:
    figure, edges = Figure(), None
    if validation is not None:
        numbers, observed, interval = validation.numbers, validation.observed, validation.predicted
        edges = _range(observed.tolist())
        bars = {
            "array": interval.high - interval.estimate,
            "arrayminus": interval.estimate - interval.low,
        }
        figure.add_scatter(x=edges, y=edges, mode="lines", line={"color": GREY, "dash": "dot"})
        figure.add_scatter(
            x=observed.tolist(),
            y=interval.estimate.tolist(),
            error_y=bars | {"color": SHADE, "width": 0},
            mode="markers",
            marker_color=BLUE,
            hovertext=[f"Trial {number}" for number in numbers],
        )
    y = {"title": "Predicted from the others", "range": edges}
    return styled(figure, "Leave one out", xaxis_title=quantity.name, yaxis=y, showlegend=False)


def _range(values: Sequence[float]) -> list[float] | None:
    """Around the observed values. An interval can reach very far beyond them."""
    margin = 0.15 * np.ptp(values) if values else 0
    return [min(values) - margin, max(values) + margin] if margin else None
