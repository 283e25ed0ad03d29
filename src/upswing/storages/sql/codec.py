"""Events as JSON arrays: the name of the event, and then its fields in order."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from upswing.distributions import BaseDistribution, CategoricalDistribution
from upswing.distributions.serial import CLASSES
from upswing.history import FrozenTrial, Setting, StudyDirection, TrialState, events
from upswing.storages.sql import values

_STATES = {state.name: state for state in TrialState}


class _Field(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _write_distribution(distribution: Any) -> list[Any]:
    name = type(distribution).__name__
    if CLASSES.get(name) is not type(distribution):
        raise TypeError(f"A database cannot hold the distribution {distribution!r}.")
    if isinstance(distribution, CategoricalDistribution):
        return [name, values.encoded(list(distribution.choices))]
    return [name, *(getattr(distribution, field.name) for field in fields(distribution))]


def _read_distribution(data: list[Any]) -> BaseDistribution:
    """Equal ones share an object. Choices are told apart by text, since 1 == 1.0 == True."""
    return _choices(json.dumps(data[1])) if type(data[1]) is list else _numbers(*data)


@lru_cache(maxsize=4096)
def _numbers(name: str, *attributes: Any) -> BaseDistribution:
    distribution: BaseDistribution = CLASSES[name](*attributes)
    return distribution


@lru_cache(maxsize=1024)
def _choices(text: str) -> BaseDistribution:
    return CategoricalDistribution(values.decoded(json.loads(text)))


def _write_setting(setting: Setting) -> list[Any]:
    value, distribution = setting
    return [values.encoded(value), _write_distribution(distribution)]


def _read_setting(data: list[Any]) -> Setting:
    return Setting(values.decoded(data[0]), _read_distribution(data[1]))


def _by_name(item: _Field) -> _Field:
    return _Field(
        lambda items: {name: item.write(each) for name, each in items.items()},
        lambda data: {name: item.read(each) for name, each in data.items()},
    )


def _optional(field: _Field) -> _Field:
    return _Field(
        lambda value: None if value is None else field.write(value),
        lambda data: None if data is None else field.read(data),
    )


_ANY = _Field(values.encoded, values.decoded)
_TIME = _Field(datetime.isoformat, datetime.fromisoformat)
_STATE = _Field(lambda state: state.name, _STATES.__getitem__)
_TUPLE = _Field(list, tuple)
_SETTING = _Field(_write_setting, _read_setting)
_SETTINGS = _by_name(_SETTING)
_TRIAL_FIELDS = {
    "state": _STATE,
    "values": _ANY,
    "datetime_start": _optional(_TIME),
    "datetime_complete": _optional(_TIME),
    "settings": _SETTINGS,
    "user_attrs": _ANY,
    "system_attrs": _ANY,
    "constraints": _by_name(_ANY),
    "intermediate_values": _ANY,
}


def _write_trial(trial: FrozenTrial) -> dict[str, Any]:
    return {name: field.write(getattr(trial, name)) for name, field in _TRIAL_FIELDS.items()}


def _read_trial(data: Mapping[str, Any]) -> FrozenTrial:
    parts = {name: field.read(data[name]) for name, field in _TRIAL_FIELDS.items()}
    trial = FrozenTrial(-1, **{name: part for name, part in parts.items() if name != "settings"})
    for name, setting in parts["settings"].items():
        trial.params[name], trial.distributions[name] = setting
    return trial


_DIRECTIONS = _Field(
    lambda ways: list(map(str, ways)), lambda ways: tuple(StudyDirection[w.upper()] for w in ways)
)
_SPACE = _by_name(_Field(_write_distribution, _read_distribution))

_EVENTS: dict[type[events.Event], dict[str, _Field]] = {
    events.StudyCreated: {
        "directions": _DIRECTIONS,
        "space": _SPACE,
        "parameter_constraints": _TUPLE,
    },
    events.StudyAttrSet: {"key": _ANY, "value": _ANY},
    events.MetricsNamed: {"names": _TUPLE},
    events.TrialAdded: {"trial": _Field(_write_trial, _read_trial)},
    events.TrialStarted: {"time": _TIME},
    events.TrialPlanned: {"settings": _SETTINGS, "memos": _by_name(_ANY), "system_attrs": _ANY},
    events.ParamSet: {"setting": _SETTING},
    events.TrialAttrSet: {"key": _ANY, "value": _ANY},
    events.ConstraintSet: {},
    events.ValueReported: {"values": _TUPLE},
    events.TrialFinished: {"state": _STATE, "values": _optional(_TUPLE), "time": _TIME},
    events.TrialLapsed: {"time": _TIME},
    events.TrialCorrected: {"values": _optional(_TUPLE), "settings": _SETTINGS, "time": _TIME},
}
"""The fields of each event that JSON does not hold as they are."""

_READERS = {
    kind.__name__: (
        kind,
        [(k, special[f.name].read) for k, f in enumerate(fields(kind)) if f.name in special],
    )
    for kind, special in _EVENTS.items()
}


def encode(event: events.Event) -> str:
    """ASCII text. Raises ``TypeError`` if the event holds something that cannot be stored."""
    special = _EVENTS[type(event)]
    contents = ((field.name, getattr(event, field.name)) for field in fields(event))
    data = [special[name].write(value) if name in special else value for name, value in contents]
    return json.dumps([type(event).__name__, *data], separators=(",", ":"))


def decode(texts: Sequence[str]) -> Iterator[events.Event]:
    for name, *data in json.loads(f"[{','.join(texts)}]"):
        kind, readers = _READERS[name]
        for k, read in readers:
            data[k] = read(data[k])
        yield kind(*data)
