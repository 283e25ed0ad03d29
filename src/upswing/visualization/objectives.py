"""Multi-objective plots: the Pareto front and its hypervolume."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from upswing.analysis.chains import is_below_the_top
from upswing.history import FrozenTrial, TrialState, scores_of
from upswing.study import Snapshot, Study
from upswing.visualization.common import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    SYMBOLS,
    caveats,
    hovering,
    styled,
    title,
    without_wild,
)

_ACROSS = {None: "", "at least": "triangle-right", "at most": "triangle-left"}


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
    has_scores = study.history.outcomes.has_results()
    complete = [t for t in study.get_trials(False, [TrialState.COMPLETE]) if has_scores[t.number]]
    points = {trial: targets(trial) if targets else trial.values or [] for trial in complete}
    count = len(next(iter(points.values()), target_names or study.directions))
    own_names = None if targets else study.metric_names
    names = target_names or own_names or [f"Objective {k}" for k in range(count)]
    if count not in (2, 3) or len(names) != count:
        raise ValueError("A front is drawn for two or three targets, with a name for each.")
    front = set(study.pareto_front())
    feasible = set(filter(study.is_feasible, complete))
    below = {trial for trial in complete if is_below_the_top(study.problem, trial)}
    groups = [("Best", ORANGE, front)]
    if include_dominated_trials:
        groups[:0] = [
            ("Below the top fidelity", PALE, below),
            ("Infeasible", GREY, points.keys() - feasible - below),
            ("Dominated", BLUE, feasible - front),
        ]
    figure = Figure()
    add = figure.add_scatter if count == 2 else figure.add_scatter3d
    for name, colour, members in groups:
        trials = sorted(members)
        if trials:
            columns = {axis: [points[t][k] for t in trials] for k, axis in enumerate("xyz"[:count])}
            marker: dict[str, Any] = {"color": colour, "size": 8 if count == 2 else 4}
            if count == 2 and not targets:
                marker["symbol"] = [_symbol(study, trial) for trial in trials]
            add(**columns, mode="markers", marker=marker, name=name, **hovering(study, trials))
    layout: dict[str, Any] = {
        f"{a}axis_title": title(n) for a, n in zip("xyz", names, strict=False)
    }
    if count == 2:
        for k, axis in enumerate("xy"):
            without_wild(figure, [point[k] for point in points.values()], axis)
    else:
        layout = {"scene": layout}
    return styled(figure, "Pareto front" + caveats(study, study.objectives), **layout)


def plot_hypervolume_history(study: Study | Snapshot, reference_point: Sequence[float]) -> Figure:
    """The volume that the feasible trials so far dominate, up to the reference point."""
    import moocore

    study = study.snapshot()
    if not 1 < len(study.objectives) == len(reference_point):
        raise ValueError("It needs several objectives, and a reference value for each.")
    reference = scores_of(study.objectives, reference_point)
    scores = study.history.outcomes.scores()
    front = scores[:0]
    volume = 0.0
    volumes = {}
    for trial in study.get_trials(False, [TrialState.COMPLETE]):
        score = scores[trial.number]
        counts = study.is_feasible(trial) and (score > reference).all()
        if counts and not (front >= score).all(axis=1).any():
            front = np.vstack([front[~(score >= front).all(axis=1)], score])
            volume = moocore.hypervolume(front, ref=reference, maximise=True)
        volumes[trial.number] = volume
    figure = Figure().add_scatter(x=list(volumes), y=list(volumes.values()), line_shape="hv")
    heading = "Hypervolume history" + caveats(study, study.objectives)
    return styled(figure, heading, xaxis_title="Trial", yaxis_title="Hypervolume")


def _symbol(study: Snapshot, trial: FrozenTrial) -> str:
    """A circle or, if either of two objectives is a bound, a triangle that points its way."""
    x, y = (trial.measurements[objective.name].bound for objective in study.objectives)
    return _ACROSS[x] or SYMBOLS[y]
