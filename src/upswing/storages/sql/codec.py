"""Events as JSON arrays: a fixed tag, and then the fields in a fixed order.

The format grows with no migration: an event gains fields at its end, and a record gains keys. Each
has a default, which stands where it is left out. A reader that meets more than it knows says so.
"""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from upswing.exceptions import StorageInternalError
from upswing.history import (
    Direction,
    FrozenTrial,
    Measurement,
    Metric,
    Observation,
    Parameter,
    Problem,
    Setting,
    Target,
    TrialState,
    events,
)
from upswing.history.source import Source
from upswing.storages.sql import distributions, values


class _Field(NamedTuple):
    """The way from one kind of value to JSON data, and back."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _write_setting(setting: Setting) -> list[Any]:
    value, distribution = setting
    return [values.encoded(value), distributions.encoded(distribution)]


def _read_setting(data: list[Any]) -> Setting:
    return Setting(values.decoded(data[0]), distributions.decoded(data[1]))


def _by_name(item: _Field) -> _Field:
    return _Field(
        lambda items: {name: item.write(each) for name, each in items.items()},
        lambda data: {name: item.read(each) for name, each in data.items()},
    )


def _each(item: _Field) -> _Field:
    return _Field(
        lambda items: list(map(item.write, items)), lambda data: tuple(map(item.read, data))
    )


def _optional(field: _Field) -> _Field:
    return _Field(
        lambda value: None if value is None else field.write(value),
        lambda data: None if data is None else field.read(data),
    )


def _record(make: Callable[..., Any], **fields: _Field) -> _Field:
    """A JSON object of those attributes that differ from what ``make()`` has."""
    blank = make()

    def write(record: Any) -> dict[str, Any]:
        return {
            key: field.write(getattr(record, key))
            for key, field in fields.items()
            if getattr(record, key) != getattr(blank, key)
        }

    def read(data: dict[str, Any]) -> Any:
        if unknown := data.keys() - fields.keys():
            raise _newer(min(unknown))
        return make(**{key: fields[key].read(part) for key, part in data.items()})

    return _Field(write, read)


def _write_goal(goal: Direction) -> str | float:
    return goal.value if isinstance(goal, Target) else str(goal)


def _write_source(source: Source) -> list[Any]:
    return [field.write(part) for field, part in zip(_SOURCE, vars(source).values(), strict=True)]


def _read_source(data: list[Any]) -> Source:
    return Source(*(field.read(each) for field, each in zip(_SOURCE, data, strict=True)))


def _write_trial(trial: FrozenTrial) -> list[Any]:
    return [field.write(getattr(trial, name)) for name, field in _TRIAL.items()]


def _read_trial(data: list[Any]) -> FrozenTrial:
    parts = {name: _TRIAL[name].read(each) for name, each in zip(_TRIAL, data, strict=True)}
    observation = parts.pop("observation")
    settings = parts.pop("settings")
    trial = FrozenTrial(-1, **parts)
    trial.observe(observation)
    for name, setting in settings.items():
        trial.params[name], trial.distributions[name] = setting
    return trial


_PLAIN = _Field(lambda value: value, lambda data: data)
_ANY = _Field(values.encoded, values.decoded)
_TIME = _Field(datetime.isoformat, datetime.fromisoformat)
_STATE = _Field(lambda state: state.name, dict(TrialState.__members__).__getitem__)
_TUPLE = _Field(list, tuple)
_SETTING = _Field(_write_setting, _read_setting)
_SETTINGS = _by_name(_SETTING)
_MEASUREMENT = _record(partial(Measurement, value=0), value=_PLAIN, error=_PLAIN, bound=_PLAIN)
OBSERVATION = _record(
    Observation,
    measurements=_by_name(_MEASUREMENT),
    values=_optional(_TUPLE),
    standard_errors=_optional(_TUPLE),
    constraints=_PLAIN,
    constraint_errors=_PLAIN,
    cost=_PLAIN,
    partial=_PLAIN,
    discarded=_PLAIN,
)
_PARAMETER = _record(
    Parameter,
    distribution=_Field(distributions.encoded, distributions.decoded),
    role=_PLAIN,
    baseline=_ANY,
    in_space=_PLAIN,
    when=_PLAIN,
)
_METRIC = _record(
    partial(Metric, name=""),
    name=_PLAIN,
    goal=_Field(_write_goal, lambda data: data if isinstance(data, str) else Target(data)),
    min=_PLAIN,
    max=_PLAIN,
    range=_TUPLE,
    optional=_PLAIN,
    weight=_PLAIN,
    log=_PLAIN,
    formula=_PLAIN,
)
_PROBLEM = _record(
    Problem,
    parameters=_by_name(_PARAMETER),
    metrics=_each(_METRIC),
    parameter_constraints=_TUPLE,
    cost=_PLAIN,
)
_TRIAL = {
    "state": _STATE,
    "observation": OBSERVATION,
    "started": _optional(_TIME),
    "finished": _optional(_TIME),
    "settings": _SETTINGS,
    "user_attrs": _ANY,
    "system_attrs": _ANY,
    "intermediate_values": _ANY,
}
_SOURCE = (_PLAIN, _PROBLEM, _each(_by_name(_ANY)), _each(OBSERVATION))

_EVENTS: dict[str, Any] = {
    "created": events.StudyCreated,
    "problem": events.ProblemDeclared,
    "related": events.SourcesSet,
    "budget": events.BudgetSet,
    "study_attr": events.StudyAttrSet,
    "add": events.TrialAdded,
    "start": events.TrialStarted,
    "plan": events.TrialPlanned,
    "param": events.ParamSet,
    "trial_attr": events.TrialAttrSet,
    "observe": events.TrialObserved,
    "report": events.ValueReported,
    "finish": events.TrialFinished,
    "lapse": events.TrialLapsed,
    "correct": events.TrialCorrected,
}
_PARTS = {
    "key": _ANY,
    "memos": _by_name(_ANY),
    "observation": OBSERVATION,
    "passed_over": _TUPLE,
    "problem": _PROBLEM,
    "reports": _ANY,
    "setting": _SETTING,
    "settings": _SETTINGS,
    "sources": _each(_Field(_write_source, _read_source)),
    "state": _STATE,
    "system_attrs": _ANY,
    "time": _TIME,
    "trial": _Field(_write_trial, _read_trial),
    "value": _ANY,
    "values": _TUPLE,
}
"""By name, those fields of any event that are not plain JSON."""
_FIELDS = {
    tag: {name: _PARTS.get(name, _PLAIN) for name in kind.__match_args__}
    for tag, kind in _EVENTS.items()
}
"""Each tag's fields in their order on the wire, which is the constructor's."""
_TAGS = {kind: tag for tag, kind in _EVENTS.items()}


def encode(log: Sequence[events.Event], defined: distributions.Definitions) -> list[str]:
    """Each event as ASCII text. Raises ``TypeError`` if one holds what cannot be stored.

    Args:
        defined: The distributions that the stored log holds in full. It is not changed, since the
            write may yet fail.
    """
    with distributions.defining(dict(defined)):
        return [json.dumps(_body_of(event), separators=(",", ":")) for event in log]


def decode(texts: Sequence[str]) -> list[events.Event]:
    return list(map(event_of, json.loads(f"[{','.join(texts)}]")))


def event_of(body: list[Any]) -> events.Event:
    tag, *data = body
    fields = _FIELDS.get(tag)
    if fields is None or len(data) > len(fields):
        raise _newer(tag)
    for k, (field, each) in enumerate(zip(fields.values(), data, strict=False)):
        if field is not _PLAIN:
            data[k] = field.read(each)
    event: events.Event = _EVENTS[tag](*data)
    return event


def _body_of(event: events.Event) -> list[Any]:
    tag = _TAGS[type(event)]
    body = [tag, *(field.write(getattr(event, name)) for name, field in _FIELDS[tag].items())]
    return body[:-1] if tag == "correct" and body[-1] is None else body  # It seldom has reports.


def _newer(what: str) -> StorageInternalError:
    return StorageInternalError(
        f"A newer Upswing has written {what!r} to this study in a form that this one does not "
        "know. Upgrade Upswing to go on with it."
    )
