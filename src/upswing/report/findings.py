"""What the models make of a study, as plain data. This is the slow part of the page."""

from typing import Any

import numpy as np

from upswing.analysis.cross_validation import leave_one_out
from upswing.analysis.estimates import Prediction
from upswing.analysis.sensitivity import total_effects
from upswing.analysis.slices import Slices
from upswing.history import TrialState
from upswing.importance import ordered_shares
from upswing.numerics.threads import one_blas_thread
from upswing.report.contents import LATEST_CURVES, Contents, Json, cell
from upswing.report.results import Result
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
                found["results"] = [_modelled(contents, model, each) for each in contents.results]
    except ValueError as error:  # The trials are worth showing even so.
        found["error"] = str(error)
    return found


def _predictions(contents: Contents, given: dict[str, Any]) -> list[Json]:
    """For the recommended settings, and then for the others on the measured Pareto front."""
    study = contents.study
    try:
        recommended = study.recommendations(given=given)
    except ValueError:  # No trial is feasible.
        return []
    # Of the trials with one setting, the last in this order stands for it, as in `upswing best`.
    trials = sorted(
        study.get_trials(False, [TrialState.COMPLETE]),
        key=lambda trial: (trial.params.items() >= given.items(), study.is_feasible(trial)),
    )

    def key(params: dict[str, Any]) -> frozenset[Any]:
        return frozenset((n, contents.setting(n, v)) for n, v in params.items() if n not in given)

    numbers = {key(trial.params): trial.number for trial in trials}
    picks = {numbers[key(each.params)]: each for each in recommended}
    front = study.pareto_front(reachable=True) if len(study.objectives) > 1 else []
    others = [trial for trial in front if trial.number not in picks]
    rest = zip(others, study.predict(trial.params | given for trial in others), strict=True)
    return [
        {
            "number": number,
            "isRecommended": number in picks,
            "values": [_predicted(each, result) for result in contents.results],
            "chance": each.chance_feasible if each.constraints else None,
        }
        for number, each in [*picks.items(), *((trial.number, each) for trial, each in rest)]
    ]


def _predicted(prediction: Prediction, result: Result) -> list[Any] | None:
    estimate = prediction.metrics.get(result.name)
    return None if estimate is None else list(map(cell, estimate))


def _modelled(contents: Contents, model: StudyModel, result: Result) -> Json | None:
    """A result's importances, slices and cross-validation; None if too few values differ."""
    if result.name not in [each.name for each in model.metrics if model.data.varies(each.name)]:
        return None
    check = leave_one_out(model, result.name)
    slices = Slices(model, result.name, contents.study.history.known_constraints)

    def segments(name: str) -> list[Json]:
        return [
            {"x": [contents.setting(name, v) for v in x], "y": _cells(slices.predict(points))}
            for x, points in slices.segments(name, _POINTS)
        ]

    shares = ordered_shares(total_effects(model, result.name))
    return {
        "params": [
            {"name": name, "share": cell(share), "segments": segments(name)}
            for name, share in shares.items()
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
    """Where the latest pruned and running trials would end, with 95% intervals."""
    history = contents.study.history
    inputs = ModelInputs.whole(history, history.memos)
    curves = inputs.curves if inputs else None
    if curves is None or not curves.is_trusted:
        return None
    numbers = [n for n in curves.unfinished if n >= len(history.trials) - LATEST_CURVES]
    columns = [_cells(end.interval()) for end in curves.ends(numbers)] if numbers else []
    return {
        "lastStep": curves.horizon.last_step,
        "inSameUnits": [link.quantiles is None for link in curves.links],
        "trials": {
            number: {
                "step": curves.horizon.length(history.trials[number]) - 1,
                "values": [column[k] for column in columns],
            }
            for k, number in enumerate(numbers)
        },
    }
