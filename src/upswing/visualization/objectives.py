"""Multi-objective plots: the Pareto front and its hypervolume."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.graph_objects import Figure

from upswing.history import FrozenTrial, TrialState, scores_of
from upswing.study import Snapshot, Study
from upswing.visualization.common import BLUE, GREY, ORANGE, describe, styled, title, without_wild


def plot_pareto_front(
    study: Study | Snapshot,
    *,
    target_names: Sequence[str] | None = None,
    include_dominated_trials: bool = True,
    constraints_func: None = None,
    targets: Callable[[FrozenTrial], Sequence[float]] | None = None,
) -> Figure:
    """Two or three objectives, or ``targets``, with the Pareto front picked out."""
    study = study.snapshot()
    if constraints_func is not None:
        raise ValueError("constraints_func is not supported: the trials' own constraints are used.")
    complete = study.get_trials(False, [TrialState.COMPLETE])
    front, feasible = set(study.pareto_front()), set(filter(study.is_feasible, complete))
    points = {trial: (targets(trial) if targets else trial.values or []) for trial in complete}
    count = len(next(iter(points.values()), target_names or study.directions))
    names = (
        target_names
        or (not targets and study.metric_names)
        or [f"Objective {k}" for k in range(count)]
    )
    if count not in (2, 3) or len(names) != count:
        raise ValueError("A front is drawn for two or three targets, with a name for each.")
    groups = [("Best", ORANGE, front)]
    if include_dominated_trials:
        groups[:0] = [
            ("Infeasible", GREY, points.keys() - feasible),
            ("Dominated", BLUE, feasible - front),
        ]
    figure = Figure()
    for name, colour, members in groups:
        if trials := sorted(members):
            columns = {axis: [points[t][k] for t in trials] for k, axis in enumerate("xyz"[:count])}
            marker = {"color": colour, "size": 8 if count == 2 else 4}
            labels = {"hovertext": list(map(describe, trials)), "hoverinfo": "text", "name": name}
            kind = go.Scatter if count == 2 else go.Scatter3d
            figure.add_trace(kind(**columns, mode="markers", marker=marker, **labels))
    if count == 2:
        for k, axis in enumerate("xy"):
            without_wild(figure, [point[k] for point in points.values()], axis)
    titles = {f"{axis}axis_title": title(name) for axis, name in zip("xyz", names, strict=False)}
    layout: dict[str, Any] = titles if count == 2 else {"scene": titles}
    return styled(figure, "Pareto front", **layout)


def plot_hypervolume_history(study: Study | Snapshot, reference_point: Sequence[float]) -> Figure:
    """The volume that the feasible trials so far dominate, up to the reference point."""
    import moocore

    study = study.snapshot()
    if not 1 < len(objectives := study.objectives) == len(reference_point):
        raise ValueError("It needs several objectives, and a reference value for each.")
    reference, front = scores_of(objectives, reference_point), np.empty((0, len(objectives)))
    volumes, volume = {}, 0.0
    for trial in study.get_trials(False, [TrialState.COMPLETE]):
        score = scores_of(objectives, trial.values)
        counts = study.is_feasible(trial) and (score > reference).all()
        if counts and not (front >= score).all(axis=1).any():
            front = np.vstack([front[~(score >= front).all(axis=1)], score])
            volume = moocore.hypervolume(front, ref=reference, maximise=True)
        volumes[trial.number] = volume
    figure = Figure(go.Scatter(x=list(volumes), y=[*volumes.values()], line_shape="hv"))
    return styled(figure, "Hypervolume history", xaxis_title="Trial", yaxis_title="Hypervolume")
