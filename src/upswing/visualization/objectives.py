"""Multi-objective plots: the Pareto front and its hypervolume."""

from collections.abc import Callable, Sequence

import numpy as np
from plotly.graph_objects import Figure

from upswing.history import FrozenTrial, TrialState, scores_of
from upswing.study import Snapshot, Study
from upswing.visualization import charts
from upswing.visualization.common import caveats, draw, styled, title, without_wild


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
    places = np.full((len(has_scores), count), np.nan)
    for trial, point in points.items():
        places[trial.number] = point
    best = [trial.number for trial in study.pareto_front()]
    chart = charts.front(study, places, names, best, [] if targets else study.objectives)
    for name in [name for name in chart.traces if name != "Best" and not include_dominated_trials]:
        del chart.traces[name]
    if count == 2:
        figure = draw(chart, [study], Figure())
        for values, axis in zip(places.T, "xy", strict=True):
            without_wild(figure, values, axis)
    else:
        figure = Figure(draw(chart, [study], Figure()).data)
        titles = zip("xyz", names, strict=True)
        figure.update_scenes({f"{axis}axis_title": title(name) for axis, name in titles})
    return styled(figure, "Pareto front" + caveats(study, study.objectives))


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
