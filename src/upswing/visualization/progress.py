"""How a study went, trial by trial."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from upswing.history import FrozenTrial, TrialState, now
from upswing.importance import Target
from upswing.numerics import Array
from upswing.study import Snapshot, Study
from upswing.visualization.common import (
    BLUE,
    GREY,
    OBJECTIVE,
    ORANGE,
    RED,
    Quantity,
    describe,
    styled,
    text,
    without_wild,
)

_COLOURS = {"COMPLETE": BLUE, "PRUNED": ORANGE, "FAIL": RED, "RUNNING": "#16a34a"}


def plot_optimization_history(
    study: Study | Snapshot | Sequence[Study | Snapshot],
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
    error_bar: bool = False,
    by_cost: bool = False,
) -> Figure:
    """Each trial's value and, with no target, the best feasible one so far.

    With ``error_bar``, several studies are drawn as their mean and standard deviation. With
    ``by_cost``, a trial stands at what it and all before it have cost, and not at its number.
    """
    studies = _snapshots(study)
    if by_cost and (error_bar or not all(each.history.costs.count for each in studies)):
        raise ValueError("by_cost needs trials with costs, and does not go with error_bar.")
    quantities = [Quantity.of(each, target, target_name) for each in studies]
    figure = Figure()
    if error_bar:
        _draw_spread(figure, quantities, with_best=target is None)
    else:
        for each, quantity in zip(studies, quantities, strict=True):
            _draw_history(figure, each, quantity, target is None, len(studies) > 1, by_cost)
    shown = (trace for trace in figure.data if trace.visible != "legendonly")
    without_wild(figure, [value for trace in shown for value in trace.y])
    name = quantities[0].name if quantities else target_name
    return styled(
        figure, "Optimization history", xaxis_title="Cost" if by_cost else "Trial", yaxis_title=name
    )


def _draw_history(
    figure: Figure,
    study: Snapshot,
    quantity: Quantity,
    with_best: bool,
    named: bool,
    by_cost: bool,
) -> None:
    count, suffix = len(study.history.trials), f" of {text(study.study_name)}" if named else ""
    places = np.nancumsum(study.history.costs.head(count)).tolist() if by_cost else range(count)

    def mark(trials: list[FrozenTrial], y: Sequence[Any], name: str, **style: Any) -> None:
        figure.add_scatter(
            x=[places[trial.number] for trial in trials],
            y=y,
            mode="markers",
            name=name + suffix,
            hovertext=list(map(describe, trials)),
            hoverinfo="text",
            **style,
        )

    x, (low, high) = [places[trial.number] for trial in quantity.trials], quantity.usual
    dots = quantity.dots(x, quantity.values, color=None if named else BLUE)
    figure.add_trace(dots.update(name=quantity.name + suffix, showlegend=True))
    if with_best:
        line = {"shape": "hv", "color": None if named else ORANGE}
        best = _best_so_far(quantity).tolist()
        figure.add_scatter(x=x, y=best, mode="lines", line=line, name="Best Value" + suffix)
        for state, colour in (("PRUNED", GREY), ("RUNNING", _COLOURS["RUNNING"])):
            if trials := _with_reports(study, state):
                reports = [trial.intermediate_values[trial.last_step or 0] for trial in trials]
                # Early reports can be far enough from the results to flatten them.
                is_far = x and abs(sorted(reports)[len(reports) // 2] - low) > 4 * (high - low)
                mark(
                    trials,
                    reports,
                    f"{state.capitalize()}, last report",
                    marker={"symbol": "diamond", "color": colour},
                    visible="legendonly" if is_far else None,
                )
    if failed := study.get_trials(False, [TrialState.FAIL]):
        worst = min(low, high, key=quantity.objective.score)
        cross = {"symbol": "x-thin-open", "color": RED}
        mark(failed, [worst] * len(failed), "Failed", marker=cross)


def plot_edf(
    study: Study | Snapshot | Sequence[Study | Snapshot],
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """The share of the complete trials at or below each value."""
    figure, name, every = Figure(), text(target_name), []
    for each in _snapshots(study):
        quantity = Quantity.of(each, target, target_name)
        name, values = quantity.name, sorted(quantity.values)
        every += quantity.values
        shares = [(k + 1) / len(values) for k in range(len(values))]
        figure.add_scatter(x=values, y=shares, line_shape="hv", name=text(each.study_name))
    without_wild(figure, every, "x")
    axis = {"title": "Cumulative probability", "range": [0, 1.02]}
    return styled(figure, "Empirical distribution", xaxis_title=name, yaxis=axis)


def plot_intermediate_values(study: Study | Snapshot, *, objective: int = 0) -> Figure:
    """What each trial reported, step by step, coloured by how it ended."""
    study = study.snapshot()
    if objective not in range(count := len(study.objectives)):
        raise ValueError(f"objective must be an index from 0 to {count - 1}, not {objective!r}.")
    figure = Figure()
    for state, colour in _COLOURS.items():
        for trial in (trials := _with_reports(study, state)):
            steps, reports = zip(*sorted(trial.intermediate_values.items()), strict=True)
            figure.add_scatter(
                x=steps,
                y=[np.ravel(report)[objective] for report in reports],
                mode="lines+markers",
                line={"color": colour, "width": 1},
                marker_size=3,
                name=state.capitalize(),
                legendgroup=state,
                showlegend=trial is trials[0],
                hovertext=describe(trial),
            )
    without_wild(figure, [float(value) for curve in figure.data for value in curve.y])
    lack = "No trial has reported an intermediate value" if study.history.trials else None
    titles = {"xaxis_title": "Step", "yaxis_title": "Reported value"}
    return styled(figure, "Intermediate values", lack, **titles)


def plot_timeline(study: Study | Snapshot, n_recent_trials: int | None = None) -> Figure:
    """When each trial ran."""
    study = study.snapshot()
    if n_recent_trials is not None and n_recent_trials < 1:
        raise ValueError(f"n_recent_trials must be at least 1, not {n_recent_trials}.")
    figure, recent = Figure(), study.get_trials(False)[-(n_recent_trials or 0) :]
    for state, colour in _COLOURS.items():
        spans = [
            (t, t.datetime_start) for t in recent if t.state.name == state and t.datetime_start
        ]
        if spans:
            lengths = [(t.finished or now()).timestamp() - s.timestamp() for t, s in spans]
            figure.add_bar(
                base=[start.isoformat() for _, start in spans],
                x=[max(length, 0) * 1000 for length in lengths],
                y=[trial.number for trial, _ in spans],
                orientation="h",
                width=0.8,
                marker={"color": colour, "line": {"color": colour, "width": 1}},
                name=state.capitalize(),
                hovertext=[describe(trial) for trial, _ in spans],
                hoverinfo="text",
            )
    return styled(figure, "Timeline", xaxis_type="date", yaxis_title="Trial", barmode="overlay")


def _snapshots(study: Study | Snapshot | Sequence[Study | Snapshot]) -> list[Snapshot]:
    return [each.snapshot() for each in ([study] if isinstance(study, Study | Snapshot) else study)]


def _with_reports(study: Snapshot, state: str) -> list[FrozenTrial]:
    return [t for t in study.get_trials(False, [TrialState[state]]) if t.intermediate_values]


def _best_so_far(quantity: Quantity) -> Array:
    values = np.where(quantity.feasible, quantity.values, np.nan)
    scores = quantity.objective.score(values)
    leaders = np.where(scores == np.fmax.accumulate(scores), np.arange(len(scores)), 0)
    return values[np.maximum.accumulate(leaders)]


def _draw_spread(figure: Figure, quantities: Sequence[Quantity], with_best: bool) -> None:
    series = [("Value", [q.values for q in quantities], GREY)]
    if with_best:
        series.append(("Best Value", [_best_so_far(q).tolist() for q in quantities], ORANGE))
    for name, rows, colour in series:
        by_number: dict[int, list[float]] = {}
        for quantity, values in zip(quantities, rows, strict=True):
            for trial, value in zip(quantity.trials, values, strict=True):
                by_number.setdefault(trial.number, []).append(value)
        numbers = sorted(by_number)
        means, sds = ([f(by_number[n]) for n in numbers] for f in (np.mean, np.std))
        figure.add_scatter(
            x=numbers, y=means, error_y_array=sds, mode="markers", marker_color=colour, name=name
        )
