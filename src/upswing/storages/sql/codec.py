"""Events as JSON arrays: a fixed tag, and then the fields in a fixed order.

Every name on the wire is spelt out here, so that renaming a class or a field changes no database.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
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
    StudyDirection,
    Target,
    TrialState,
    events,
)
from upswing.history.source import Source
from upswing.storages.sql import distributions, format_1, values


class _Field(NamedTuple):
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


def _read_time(text: str) -> datetime:
    """A time of format 1 has no zone, and is taken to be local."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.astimezone(UTC)


def _write_direction(direction: Direction) -> str | float:
    return direction.value if isinstance(direction, Target) else str(direction)


def _read_direction(data: str | float) -> Direction:
    return StudyDirection[data.upper()] if isinstance(data, str) else Target(data)


def _write_observation(seen: Observation) -> dict[str, Any]:
    parts = {
        "values": seen.values,
        "constraints": seen.constraints or None,
        "errors": seen.standard_errors,
        "cost": seen.cost,
        "partial": seen.partial or None,
        "discarded": seen.discarded or None,
        "constraint_errors": seen.constraint_errors or None,
        "measurements": {n: [m.value, m.error, m.bound] for n, m in seen.measurements.items()}
        or None,
    }
    return {key: part for key, part in parts.items() if part is not None}


def _read_observation(data: dict[str, Any]) -> Observation:
    return Observation(
        _NUMBERS.read(data.get("values")),
        data.get("constraints", {}),
        _NUMBERS.read(data.get("errors")),
        data.get("cost"),
        data.get("partial", False),
        data.get("discarded", False),
        data.get("constraint_errors", {}),
        {name: Measurement(*parts) for name, parts in data.get("measurements", {}).items()},
    )


def _write_source(source: Source) -> list[Any]:
    return [field.write(getattr(source, name)) for name, field in _SOURCE.items()]


def _read_source(data: list[Any]) -> Source:
    return Source(*(field.read(each) for field, each in zip(_SOURCE.values(), data, strict=False)))


def _write_trial(trial: FrozenTrial) -> list[Any]:
    return [field.write(getattr(trial, name)) for name, field in _TRIAL.items()]


def _read_trial(data: list[Any]) -> FrozenTrial:
    parts = {
        name: field.read(each) for (name, field), each in zip(_TRIAL.items(), data, strict=True)
    }
    observation, settings = parts.pop("observation"), parts.pop("settings")
    trial = FrozenTrial(-1, **parts)
    trial.observe(observation)
    for name, setting in settings.items():
        trial.params[name], trial.distributions[name] = setting
    return trial


_PLAIN = _Field(lambda value: value, lambda data: data)
_ANY = _Field(values.encoded, values.decoded)
_TIME = _Field(datetime.isoformat, _read_time)
_STATE = _Field(lambda state: state.name, dict(TrialState.__members__).__getitem__)
_TUPLE = _Field(list, tuple)
_NUMBERS = _optional(_TUPLE)
_SETTING = _Field(_write_setting, _read_setting)
_SETTINGS = _by_name(_SETTING)
_OBSERVATION = _Field(_write_observation, _read_observation)
_SPACE = _by_name(_Field(distributions.encoded, distributions.decoded))
_DIRECTIONS = _each(_Field(_write_direction, _read_direction))
_METRICS = _each(
    _Field(
        lambda m: [m.name, m.goal and _write_direction(m.goal), m.min, m.max, m.range, m.optional],
        lambda d: Metric(d[0], None if d[1] is None else _read_direction(d[1]), *d[2:]),
    )
)
_DISTRIBUTION = _optional(_Field(distributions.encoded, distributions.decoded))
_PARAMETERS = _by_name(
    _Field(
        lambda p: [_DISTRIBUTION.write(p.distribution), p.role, values.encoded(p.baseline)],
        lambda d: Parameter(_DISTRIBUTION.read(d[0]), d[1], values.decoded(d[2])),
    )
)
_PROBLEM = _Field(
    lambda p: [
        _PARAMETERS.write(p.parameters),
        _METRICS.write(p.metrics),
        p.parameter_constraints,
        p.cost,
    ],
    lambda d: Problem(_PARAMETERS.read(d[0]), _METRICS.read(d[1]), *d[2:]),
)


def _of_format_2(tag: str, data: list[Any]) -> events.Event | None:
    def with_ranges(problem: Problem) -> Problem:
        for name, ends in zip(problem.objective_names, data[0], strict=True):
            problem = problem.with_metric(name, range=ends)
        return problem

    match tag:
        case "study":
            problem = Problem.of_directions(_DIRECTIONS.read(data[0]))
            return events.StudyCreated(problem.with_space(_SPACE.read(data[2]), data[3]), data[1])
        case "space":
            space = _SPACE.read(data[0])
            return events.ProblemEdited(lambda problem: problem.with_space(space, data[1]))
        case "roles":
            return events.ProblemEdited(lambda problem: problem.with_roles(*data))
        case "cost_is_time":
            return events.ProblemEdited(lambda problem: replace(problem, cost="time"))
        case "metric_names":
            return events.ProblemEdited(lambda problem: problem.with_objective_names(*data))
        case "metric_ranges":
            return events.ProblemEdited(with_ranges)
        case "constraint":
            return events.TrialObserved(data[0], Observation(constraints={data[1]: data[2]}))
        case "cost":
            return events.TrialObserved(data[0], Observation(cost=data[1]))
    return None


_TRIAL = {
    "state": _STATE,
    "observation": _OBSERVATION,
    "started": _optional(_TIME),
    "finished": _optional(_TIME),
    "settings": _SETTINGS,
    "user_attrs": _ANY,
    "system_attrs": _ANY,
    "intermediate_values": _ANY,
}
_SOURCE = {
    "name": _PLAIN,
    "directions": _DIRECTIONS,
    "metric_names": _optional(_TUPLE),
    "space": _SPACE,
    "settings": _each(_by_name(_ANY)),
    "observations": _each(_OBSERVATION),
    "metrics": _METRICS,
}

_EVENTS: dict[str, tuple[Any, dict[str, _Field]]] = {
    "created": (events.StudyCreated, {"problem": _PROBLEM, "seed": _PLAIN}),
    "problem": (events.ProblemDeclared, {"problem": _PROBLEM, "version": _PLAIN}),
    "related": (events.SourcesSet, {"sources": _each(_Field(_write_source, _read_source))}),
    "budget": (events.BudgetSet, {"max_cost": _PLAIN}),
    "study_attr": (events.StudyAttrSet, {"key": _ANY, "value": _ANY, "system": _PLAIN}),
    "add": (events.TrialAdded, {"trial": _Field(_write_trial, _read_trial)}),
    "start": (events.TrialStarted, {"time": _TIME, "lease": _PLAIN, "passed_over": _TUPLE}),
    "plan": (
        events.TrialPlanned,
        {"number": _PLAIN, "settings": _SETTINGS, "memos": _by_name(_ANY), "system_attrs": _ANY},
    ),
    "param": (events.ParamSet, {"number": _PLAIN, "name": _PLAIN, "setting": _SETTING}),
    "trial_attr": (
        events.TrialAttrSet,
        {"number": _PLAIN, "key": _ANY, "value": _ANY, "system": _PLAIN},
    ),
    "observe": (events.TrialObserved, {"number": _PLAIN, "observation": _OBSERVATION}),
    "report": (events.ValueReported, {"number": _PLAIN, "step": _PLAIN, "values": _TUPLE}),
    "finish": (
        events.TrialFinished,
        {
            "number": _PLAIN,
            "state": _STATE,
            "observation": _OBSERVATION,
            "time": _TIME,
            "reason": _PLAIN,
        },
    ),
    "lapse": (
        events.TrialLapsed,
        {"number": _PLAIN, "time": _TIME, "reason": _PLAIN, "rerun": _PLAIN},
    ),
    "correct": (
        events.TrialCorrected,
        {
            "number": _PLAIN,
            "observation": _OBSERVATION,
            "settings": _SETTINGS,
            "time": _TIME,
            "reason": _PLAIN,
        },
    ),
}
"""Each tag's event, and its fields in their order on the wire, which is the constructor's."""

_TAGS = {kind: tag for tag, (kind, _) in _EVENTS.items()}
_READERS = {
    tag: (kind, [(k, field.read) for k, field in enumerate(parts.values()) if field is not _PLAIN])
    for tag, (kind, parts) in _EVENTS.items()
}


def encode(event: events.Event) -> str:
    """ASCII text. Raises ``TypeError`` if the event holds something that cannot be stored."""
    parts = _EVENTS[tag := _TAGS[type(event)]][1]
    data = [field.write(getattr(event, name)) for name, field in parts.items()]
    return json.dumps([tag, *data], separators=(",", ":"))


def decode(texts: Sequence[str]) -> Iterator[events.Event]:
    """The events of these bodies, each of format 2 or format 1."""
    for body in json.loads(f"[{','.join(texts)}]"):
        tag, *data = body if body[0] in _READERS else format_1.upgraded(*body)
        if tag not in _READERS and (event := _of_format_2(tag, data)):
            yield event
            continue
        if tag not in _READERS:
            raise StorageInternalError(
                f"A newer Upswing has written the event {tag!r} to this study. Upgrade Upswing to "
                "go on with it."
            )
        kind, readers = _READERS[tag]
        for k, read in readers:
            if k < len(data):
                data[k] = read(data[k])
        yield kind(*data)
