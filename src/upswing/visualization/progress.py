"""How a study went, trial by trial."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from upswing.history import FrozenTrial, TrialState, now
from upswing.importance import Target
from upswing.study import Snapshot, Study
from upswing.surrogate.horizon import whole_curve
from upswing.visualization.common import (
    BLUE,
    GREY,
    OBJECTIVE,
    ORANGE,
    RED,
    Quantity,
    descriptions,
    hovering,
    styled,
    text,
    without_wild,
)

_Studies = Study | Snapshot | Sequence[Study | Snapshot]
_COLOURS = {"COMPLETE": BLUE, "PRUNED": ORANGE, "FAIL": RED, "RUNNING": "#16a34a"}


def plot_optimization_history(
    study: _Studies,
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
    quantities = _quantities(study, target, target_name)
    if by_cost and (error_bar or not all(each.study.history.costs.count for each in quantities)):
        raise ValueError("by_cost needs trials with costs, and does not go with error_bar.")
    figure = Figure()
    if error_bar:
        _draw_spread(figure, quantities, lambda each: each.values, name="Value", marker_color=GREY)
        if all(map(_has_best, quantities)):
            _draw_spread(figure, quantities, _best_so_far, name="Best Value", marker_color=ORANGE)
    else:
        for quantity in quantities:
            _draw_history(figure, quantity, len(quantities) > 1, by_cost)
    shown = (trace for trace in figure.data if trace.visible != "legendonly")
    without_wild(figure, [value for trace in shown for value in trace.y])
    heading = "Optimization history" + "".join(each.caveats for each in quantities)
    name = quantities[0].name if quantities else target_name
    return styled(figure, heading, xaxis_title="Cost" if by_cost else "Trial", yaxis_title=name)


def _draw_history(figure: Figure, quantity: Quantity, is_named: bool, by_cost: bool) -> None:
    study = quantity.study
    count = len(study.history.trials)
    suffix = f" of {text(study.study_name)}" if is_named else ""
    places = np.nancumsum(study.history.costs.head(count)).tolist() if by_cost else range(count)

    def mark(trials: list[FrozenTrial], y: Sequence[Any], name: str, **style: Any) -> None:
        x = [places[trial.number] for trial in trials]
        hover = hovering(study, trials)
        figure.add_scatter(x=x, y=y, mode="markers", name=name + suffix, **hover, **style)

    x = [places[trial.number] for trial in quantity.trials]
    low, high = quantity.usual
    dots = quantity.dots(x, quantity.values, color=None if is_named else BLUE)
    figure.add_trace(dots.update(name=quantity.name + suffix, showlegend=True))
    if _has_best(quantity):
        line = {"shape": "hv", "color": None if is_named else ORANGE}
        best = _best_so_far(quantity)
        figure.add_scatter(x=x, y=best, mode="lines", line=line, name="Best Value" + suffix)
        for state, colour in (("PRUNED", GREY), ("RUNNING", _COLOURS["RUNNING"])):
            trials = _with_reports(study, state)
            if trials:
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
    failed = study.get_trials(False, [TrialState.FAIL])
    if failed:
        worst = min(low, high, key=quantity.objective.score)
        cross = {"symbol": "x-thin-open", "color": RED}
        mark(failed, [worst] * len(failed), "Failed", marker=cross)


def plot_edf(
    study: _Studies,
    *,
    target: Target | None = None,
    target_name: str = OBJECTIVE,
) -> Figure:
    """The share of the complete trials at or below each value."""
    quantities = _quantities(study, target, target_name)
    figure = Figure()
    for each in quantities:
        shares = np.linspace(0, 1, len(each.values) + 1)[1:].tolist()
        name = text(each.study.study_name)
        figure.add_scatter(x=sorted(each.values), y=shares, line_shape="hv", name=name)
    without_wild(figure, [value for each in quantities for value in each.values], "x")
    heading = "Empirical distribution" + "".join(each.caveats for each in quantities)
    name = quantities[0].name if quantities else text(target_name)
    axis = {"title": "Cumulative probability", "range": [0, 1.02]}
    return styled(figure, heading, xaxis_title=name, yaxis=axis)


def plot_intermediate_values(study: Study | Snapshot, *, objective: int = 0) -> Figure:
    """What each trial reported, step by step, coloured by how it ended.

    A trial that went on from a checkpoint is drawn from the start of its run.
    """
    study = study.snapshot()
    count = len(study.objectives)
    if objective not in range(count):
        raise ValueError(f"objective must be an index from 0 to {count - 1}, not {objective!r}.")
    figure = Figure()
    for state, colour in _COLOURS.items():
        trials = _with_reports(study, state)
        for trial, description in zip(trials, descriptions(study, trials), strict=True):
            steps, reports = zip(*sorted(whole_curve(study.history, trial).items()), strict=True)
            figure.add_scatter(
                x=steps,
                y=[np.ravel(report)[objective] for report in reports],
                mode="lines+markers",
                line={"color": colour, "width": 1},
                marker_size=3,
                name=state.capitalize(),
                legendgroup=state,
                showlegend=trial is trials[0],
                hovertext=description,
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
    figure = Figure()
    recent = study.history.trials[-(n_recent_trials or 0) :]
    for state, colour in _COLOURS.items():
        starts = {t: t.datetime_start for t in recent if t.state.name == state and t.datetime_start}
        if starts:
            lengths = [(t.finished or now()).timestamp() - s.timestamp() for t, s in starts.items()]
            figure.add_bar(
                base=[start.isoformat() for start in starts.values()],
                x=[max(length, 0) * 1000 for length in lengths],
                y=[trial.number for trial in starts],
                orientation="h",
                width=0.8,
                marker={"color": colour, "line": {"color": colour, "width": 1}},
                name=state.capitalize(),
                **hovering(study, starts),
            )
    return styled(figure, "Timeline", xaxis_type="date", yaxis_title="Trial", barmode="overlay")


def _quantities(studies: _Studies, target: Target | None, name: str) -> list[Quantity]:
    each = [studies] if isinstance(studies, Study | Snapshot) else studies
    return [Quantity.of(study, target, name) for study in each]


def _with_reports(study: Snapshot, state: str) -> list[FrozenTrial]:
    return [t for t in study.get_trials(False, [TrialState[state]]) if t.intermediate_values]


def _has_best(quantity: Quantity) -> bool:
    """Whether it is the study's only objective, so that its best so far means something."""
    return quantity.target is None and bool(quantity.study.objectives)


def _best_so_far(quantity: Quantity) -> list[float]:
    """At each trial, the value of the best feasible one until then, or NaN."""
    scores = quantity.study.history.outcomes.scores()[:, 0]
    best_score = -math.inf
    best_value = math.nan
    values = []
    for trial, result in quantity.results.items():
        if scores[trial.number] > best_score and quantity.study.is_feasible(trial):
            best_score = scores[trial.number]
            best_value = result.value
        values.append(best_value)
    return values


def _draw_spread(
    figure: Figure,
    quantities: Sequence[Quantity],
    values_of: Callable[[Quantity], list[float]],
    **style: Any,
) -> None:
    """The mean and standard deviation over the studies, at each trial number."""
    by_number = defaultdict(list)
    for quantity in quantities:
        for trial, value in zip(quantity.trials, values_of(quantity), strict=True):
            by_number[trial.number].append(value)
    numbers = sorted(by_number)
    means = [np.mean(by_number[number]) for number in numbers]
    sds = [np.std(by_number[number]) for number in numbers]
    figure.add_scatter(x=numbers, y=means, error_y_array=sds, mode="markers", **style)
