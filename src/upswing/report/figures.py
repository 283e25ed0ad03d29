"""The page's charts that need no model, and so follow every trial at once."""

from collections.abc import Sequence
from itertools import combinations, islice

import numpy as np

from upswing.history import Metric, TrialState
from upswing.report.contents import LATEST_CURVES, Json, pruners_end
from upswing.study import Snapshot
from upswing.visualization import charts
from upswing.visualization.charts import End, Ends
from upswing.visualization.quantity import Quantity, best_numbers, is_of_a_table

_MOST_FRONTS = 4
"""How many objectives are drawn against each other."""


def figures(study: Snapshot, rows: Sequence[Json], found: Json | None) -> dict[str, Json]:
    """Each chart by its key. ``found`` is where the model expects unfinished trials to end."""
    objectives = study.objectives
    best = best_numbers(study)
    places = None
    if is_of_a_table(study) and "sheet" not in rows[0]:
        places = np.array([row["id"] for row in rows])
    drawn = {}
    curved = _curved_rows(study, rows, best[:1])
    for k, metric in enumerate(study.problem.metrics):
        quantity = Quantity.of_metric(study, metric)
        ends = ends_in(study, metric, found)
        drawn[f"progress {k}"] = charts.history([quantity], False, ends, places)
        if study.history.costs.count:
            drawn[f"cost {k}"] = charts.history([quantity], True, ends)
        if curved and metric in objectives:
            curves = {r["number"]: (r["curve"]["steps"], r["curve"]["values"][k]) for r in curved}
            drawn[f"curves {k}"] = charts.learning_curves(study, curves, best, ends)
    for pair in combinations(range(min(len(objectives), _MOST_FRONTS)), 2):
        metrics = [objectives[k] for k in pair]
        names = [metric.name for metric in metrics]
        points = np.transpose([study.history.outcomes.measured(name).values for name in names])
        drawn["front {} {}".format(*pair)] = charts.front(study, points, names, best, metrics)
    return {key: chart.plain() for key, chart in drawn.items()}


def _curved_rows(study: Snapshot, rows: Sequence[Json], best: Sequence[int]) -> list[Json]:
    """Those whose learning curves are drawn: the latest, the running ones and the best."""
    if not study.history.has_reports:
        return []
    latest = islice((row for row in reversed(rows) if "curve" in row), LATEST_CURVES)
    running = np.flatnonzero(study.history.roster.in_state(TrialState.RUNNING)).tolist()
    numbers = {*(row["number"] for row in latest), *running, *best}
    return [rows[number] for number in sorted(numbers) if "curve" in rows[number]]


def ends_in(study: Snapshot, metric: Metric, found: Json | None) -> Ends:
    """Where pruned and running trials would end in a metric: as the pruner saw it, or by now."""
    if metric not in study.objectives:
        return {}
    k = study.objectives.index(metric)
    ends = {}
    in_state = study.history.roster.in_state
    for number in np.flatnonzero(in_state(TrialState.PRUNED) | in_state(TrialState.RUNNING)):
        trial = study.history.trials[number]
        latest = found["trials"].get(trial.number, {}) if found else {}
        values = pruners_end(trial, len(study.objectives)) or latest.get("values")
        if values and not isinstance(values[k][0], str):
            is_on_its_curve = found and found["inSameUnits"][k]
            step = latest.get("step", found["lastStep"]) if found and is_on_its_curve else None
            ends[trial.number] = End(values[k][0], step)
    return ends
