"""What the models make of a study, as plain data. This is the slow part of the page."""

from typing import Any

import numpy as np

from upswing.analysis.cross_validation import CrossValidation, cross_validations
from upswing.analysis.sensitivity import total_effects
from upswing.analysis.slices import Slices
from upswing.campaign import checks, verdicts
from upswing.campaign.fidelity import top_of
from upswing.campaign.records import recommended
from upswing.history import TrialState
from upswing.importance import ordered_shares
from upswing.numerics.threads import one_blas_thread
from upswing.report import figures
from upswing.report.contents import Contents, Json, cell
from upswing.report.remarks import collected_remarks
from upswing.surrogate import PredictiveInterval, StudyModel
from upswing.surrogate.inputs import ModelInputs
from upswing.visualization import charts
from upswing.visualization.quantity import Quantity, is_of_a_table

_POINTS = 60
_MOST_DOTS = 1000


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
                with collected_remarks() as found["remarks"]:
                    found["predictions"] = _predictions(contents, given)
                modelled = {
                    name: _modelled(contents, model, name, check, found["ends"])
                    for name, check in cross_validations(model).items()
                }
                found["results"] = [modelled.get(metric.name) for metric in contents.results]
                found["sentences"] = verdicts.sentences(study, given)
    except ValueError as error:  # The trials are worth showing even so.
        found["error"] = str(error)
    return found


def _predictions(contents: Contents, given: dict[str, Any]) -> list[Json]:
    """For the recommended settings, and then for the others on the measured Pareto front."""
    study = contents.study
    try:
        groups = recommended(study, given)
    except ValueError:  # No trial is feasible.
        return []
    if is_of_a_table(study):
        checks.on_recommended([each.trials for each in groups])
    picks = {trials[0].number: each for each, trials in groups}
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


def _modelled(
    contents: Contents, model: StudyModel, name: str, check: CrossValidation, ends: Json | None
) -> Json:
    """A metric's importances, slices and cross-validation. A fidelity is held at its top."""
    study = contents.study
    metric = study.problem.metric(name)
    quantity = Quantity.of_metric(study, metric).thinned(_MOST_DOTS)
    slices = Slices(model, name, study.history.known_constraints)
    own_ends = figures.ends_in(study, metric, ends)

    def along(parameter: str) -> Json:
        axis = contents.axes[parameter]
        return charts.model_slice(quantity, slices, axis, _POINTS, own_ends).plain()

    judged = check.without_diverged()
    shares = ordered_shares(total_effects(model, name))
    return {
        "params": [
            {"name": parameter, "share": cell(share), "chart": along(parameter)}
            for parameter, share in shares.items()
            if parameter not in top_of(study.problem)
        ],
        "check": {
            "chart": charts.leave_one_out(check, "Measured").plain(),
            "explained": cell(judged.explained),
            "error": cell(judged.error),
            "covered": cell(judged.covered),
            "isPoor": judged.is_poor,
            "diverged": len(check.numbers) - len(judged.numbers),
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
