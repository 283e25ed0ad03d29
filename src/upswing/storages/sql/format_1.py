"""The events of format 1 as those of format 2. A log keeps its old bodies, and may hold both."""

from typing import Any

from upswing.storages.sql import values

_SAME_FIELDS = {
    "StudyCreated": "study",
    "StudyAttrSet": "study_attr",
    "MetricsNamed": "metric_names",
    "TrialStarted": "start",
    "TrialPlanned": "plan",
    "ParamSet": "param",
    "TrialAttrSet": "trial_attr",
    "ConstraintSet": "constraint",
    "ValueReported": "report",
    "TrialLapsed": "lapse",
}


def upgraded(tag: str, *fields: Any) -> list[Any]:
    """The body of format 2 that means the same as this one. Any other body stays as it is."""
    if tag == "TrialFinished":
        number, state, result, time, reason, discarded, constraints = fields
        observation = {"values": result, "constraints": constraints, "discarded": discarded}
        return ["finish", number, state, observation, time, reason]
    if tag == "TrialCorrected":
        number, result, constraints, *rest = fields
        observation = {"values": result, "constraints": constraints, "discarded": result is None}
        return ["correct", number, observation, *rest]
    if tag == "TrialAdded":
        return ["add", _trial(*fields)]
    return [_SAME_FIELDS.get(tag, tag), *fields]


def _trial(old: dict[str, Any]) -> list[Any]:
    """Format 1 kept a trial's status among its system attributes."""
    notes = values.decoded(old["system_attrs"])
    partial = notes.pop("partial_values", None)
    is_partial = partial is not None and old["values"] is None and old["state"] == "PRUNED"
    observation = {
        "values": partial if is_partial else old["values"],
        "constraints": old["constraints"],
        "partial": is_partial,
        "discarded": old["state"] == "FAIL" and notes.get("fail_reason") == "It was discarded.",
    }
    times = old["datetime_start"], old["datetime_complete"]
    rest = old["settings"], old["user_attrs"], values.encoded(notes), old["intermediate_values"]
    return [old["state"], observation, *times, *rest]
