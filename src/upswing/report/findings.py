"""What the models make of a study, as plain data. This is the slow part of the page."""

from typing import Any

import numpy as np

from upswing.analysis.cross_validation import CrossValidation, cross_validations
from upswing.analysis.sensitivity import total_effects
from upswing.analysis.slices import Slices
from upswing.campaign.fidelity import top_of
from upswing.campaign.records import recommended
from upswing.history import TrialState
from upswing.importance import ordered_shares
from upswing.numerics.threads import one_blas_thread
from upswing.report.contents import Contents, Json, cell
from upswing.surrogate import PredictiveInterval, StudyModel
from upswing.surrogate.inputs import ModelInputs

_POINTS = 60


def findings(contents: Contents) -> Json:
    """The recommendation, the model of each result, and where unfinished trials would end."""
    study = contents.study
    found: Json = {"complete": study.history.roster.counts[TrialState.COMPLETE]}
    try:
        with one_blas_thread:
            found["ends"] = _ends(contents)
            model = study.model()
            if model:
                found["trust"] = list(study.trust().items())
                given = study.latest_conditions
                found["given"] = [[name, contents.setting(name, v)] for name, v in given.items()]
                found["predictions"] = _predictions(contents, given)
                modelled = {
                    name: _modelled(contents, model, name, check)
                    for name, check in cross_validations(model).items()
                }
                found["results"] = [modelled.get(metric.name) for metric in contents.results]
    except ValueError as error:  # The trials are worth showing even so.
        found["error"] = str(error)
    return found


def _predictions(contents: Contents, given: dict[str, Any]) -> list[Json]:
    """For the recommended settings, and then for the others on the measured Pareto front."""
    study = contents.study
    try:
        picks = {trials[0].number: each for each, trials in recommended(study, given)}
    except ValueError:  # No trial is feasible.
        return []
    front = study.pareto_front(reachable=True) if len(study.objectives) > 1 else []
    others = {trial.number: trial.params | given for trial in front if trial.number not in picks}
    predictions = picks | dict(zip(others, study.predict(others.values()), strict=True))
    return [
        {
            "number": number,
            "isRecommended": number in picks,
            "values": [
                list(map(cell, each.metrics.get(m.name, ()))) or None for m in contents.results
            ],
            "chance": each.chance_feasible if study.problem.limited else None,
        }
        for number, each in predictions.items()
    ]


def _modelled(contents: Contents, model: StudyModel, metric: str, check: CrossValidation) -> Json:
    """A metric's importances, slices and cross-validation. A fidelity is held at its top."""
    slices = Slices(model, metric, contents.study.history.known_constraints)

    def segments(name: str) -> list[Json]:
        return [
            {"x": [contents.setting(name, v) for v in x], "y": _cells(slices.predict(points))}
            for x, points in slices.segments(name, _POINTS)
        ]

    shares = ordered_shares(total_effects(model, metric))
    return {
        "params": [
            {"name": name, "share": cell(share), "segments": segments(name)}
            for name, share in shares.items()
            if name not in top_of(contents.study.problem)
        ],
        "check": {
            "numbers": check.numbers.tolist(),
            "predicted": _cells(check.predicted),
            "explained": cell(check.explained),
            "error": cell(check.error),
            "covered": cell(check.covered),
            "isPoor": check.is_poor,
        },
    }


def _cells(intervals: PredictiveInterval) -> list[list[Any]]:
    """The estimate, the low and the high end at each point."""
    return [list(map(cell, each)) for each in np.transpose(intervals).tolist()]


def _ends(contents: Contents) -> Json | None:
    """Where the pruned and running trials would end, with 95% intervals."""
    history = contents.study.history
    inputs = ModelInputs.whole(history, history.memos)
    curves = inputs.curves if inputs else None
    if curves is None or not curves.reports.is_trusted:
        return None
    numbers = curves.unfinished
    columns = [_cells(end.interval()) for end in curves.ends(numbers)] if numbers else []
    horizon = curves.reports.horizon
    return {
        "lastStep": horizon.longest - 1 + horizon.first_step,
        "inSameUnits": [link.quantiles is None for link in curves.reports.links],
        "trials": {
            number: {
                "step": horizon.step_at(history.trials[number], 1),
                "values": [column[k] for column in columns],
            }
            for k, number in enumerate(numbers)
        },
    }
