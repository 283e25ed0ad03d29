"""The bodies of format 1, which Upswing 0.1.0 wrote, as those of format 2."""

from datetime import UTC, datetime
from typing import Any

from upswing.storages.sql import values

_NOTICE = "A newer Upswing has written to this study. Upgrade Upswing to go on with it."
"""Upswing 0.2.0 wrapped its first body in a log of format 1 as ``[notice, body]``."""
_SAME_FIELDS = {
    "StudyCreated": "study",
    "StudyAttrSet": "study_attr",
    "MetricsNamed": "metric_names",
    "TrialPlanned": "plan",
    "ParamSet": "param",
    "TrialAttrSet": "trial_attr",
    "ConstraintSet": "constraint",
    "ValueReported": "report",
}


def upgraded(body: list[Any]) -> list[Any]:
    """The body of format 2 that means the same. A log may hold both, and those stay as they are."""
    match body:
        case [str(tag), list(wrapped)] if tag == _NOTICE:
            return wrapped
        case ["TrialStarted", time, lease]:
            return ["start", _zoned(time), lease]
        case ["TrialLapsed", number, time, reason, rerun]:
            return ["lapse", number, _zoned(time), reason, rerun]
        case ["TrialFinished", number, state, result, time, reason, discarded, constraints]:
            seen = {"values": result, "constraints": constraints, "discarded": discarded}
            return ["finish", number, state, seen, _zoned(time), reason]
        case ["TrialCorrected", number, result, constraints, settings, time, reason]:
            seen = {"values": result, "constraints": constraints, "discarded": result is None}
            return ["correct", number, seen, settings, _zoned(time), reason]
        case ["TrialAdded", trial]:
            return ["add", _trial(trial)]
    return [_SAME_FIELDS.get(body[0], body[0]), *body[1:]]


def _zoned(text: str | None) -> str | None:
    """A time of format 1 has no zone, and is taken to be local."""
    if text is None:
        return None
    return datetime.fromisoformat(text).astimezone(UTC).isoformat()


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
    return [
        old["state"],
        observation,
        _zoned(old["datetime_start"]),
        _zoned(old["datetime_complete"]),
        old["settings"],
        old["user_attrs"],
        values.encoded(notes),
        old["intermediate_values"],
    ]
