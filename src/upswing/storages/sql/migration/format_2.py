"""A log of format 2, which Upswing 0.2.0 wrote, as today's events.

Format 2 declared the problem in parts, and each part becomes a declaration of the whole. What an
event becomes depends only on those before it. So a log that still grows keeps the events that a
reader has been given.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import Direction, History, Observation, Problem, Target, events
from upswing.history.objective import as_direction
from upswing.history.source import Source
from upswing.storages.sql import codec, distributions, values
from upswing.storages.sql.migration import format_1
from upswing.storages.sql.migration.campaign import Campaign

_PARTS_OF_THE_PROBLEM = ("space", "roles", "cost_is_time", "metric_names", "metric_ranges")


def converted(texts: Iterable[str]) -> list[events.Event]:
    """The events of a whole log, without those that lost a race and were always skipped."""
    first, *bodies = (format_1.upgraded(json.loads(text)) for text in texts)
    with distributions.defining({}):
        _, directions, seed, space, constraints = first
        problem = Problem.of_directions(_directions(directions))
        created = events.StudyCreated(problem.with_space(_space(space), constraints), seed)
        history = History(created)
        campaign = Campaign(history)
        log: list[events.Event] = [created]
        for body in bodies:
            for event in _events(body, history, campaign):
                try:
                    history.check(event)
                except (ValueError, UpdateFinishedTrialError):
                    continue
                history.apply(event)
                log.append(event)
    return log


def _events(body: list[Any], history: History, campaign: Campaign) -> Iterator[events.Event]:
    if body[0] in _PARTS_OF_THE_PROBLEM:
        yield events.ProblemDeclared(_edited(history.problem, body), history.problem_version)
        return
    event = _event(body)
    if isinstance(event, events.TrialAttrSet) and event.system and event.key == "fixed_params":
        yield _held(event, history)
    yield from campaign.typed(event)


def _edited(problem: Problem, body: list[Any]) -> Problem:
    match body:
        case ["space", space, constraints]:
            return problem.with_space(_space(space), constraints)
        case ["roles", measured, shared]:
            return problem.with_roles(measured, shared)
        case ["cost_is_time"]:
            return replace(problem, cost="time")
        case ["metric_names", names] if problem.objectives:
            return problem.with_objective_names(_distinct(names, problem))
        case ["metric_ranges", ranges]:
            for name, ends in zip(problem.objective_names, ranges, strict=False):
                problem = problem.with_metric(name, range=ends)
    return problem


def _event(body: list[Any]) -> events.Event:
    match body:
        case ["constraint", number, key, value]:
            return events.TrialObserved(number, Observation(constraints={key: value}))
        case ["cost", number, cost]:
            return events.TrialObserved(number, Observation(cost=cost))
        case ["related", sources]:
            return events.SourcesSet(tuple(_source(*each) for each in sources))
        case ["finish", _, _, seen, *_] | ["correct", _, seen, *_] | ["add", [_, seen, *_]]:
            _rename_errors(seen)
    return codec.event_of(body)


def _held(event: events.TrialAttrSet, history: History) -> events.TrialAttrSet:
    """Which of a trial's fixed values Upswing put there: conditions, and what its batch shares."""
    trial = history.trials[event.number]
    held = trial.system_attrs.get("held", ())
    own = {name: value for name, value in trial.fixed_params.items() if name not in held}
    names = [name for name, value in event.value.items() if name not in own or own[name] != value]
    return replace(event, key="held", value=names)


def _source(
    name: str,
    directions: list[Any],
    names: list[str] | None,
    space: dict[str, Any],
    settings: list[dict[str, Any]],
    observations: list[dict[str, Any]],
) -> Source:
    problem = Problem.of_directions(_directions(directions), names and _distinct(names, Problem()))
    for seen in observations:
        _rename_errors(seen)
    return Source(
        name,
        problem.with_space(_space(space)),
        tuple({key: values.decoded(value) for key, value in each.items()} for each in settings),
        tuple(map(codec.OBSERVATION.read, observations)),
    )


def _rename_errors(observation: dict[str, Any]) -> None:
    observation["standard_errors"] = observation.pop("errors", None)


def _directions(data: list[str | float]) -> list[Direction]:
    return [as_direction(each) if isinstance(each, str) else Target(each) for each in data]


def _space(data: dict[str, Any]) -> dict[str, Any]:
    return {name: distributions.decoded(each) for name, each in data.items()}


def _distinct(names: Sequence[str], problem: Problem) -> list[str]:
    """Format 2 let an objective have the name of another, or of a campaign's outcome."""
    taken = {m.name for m in problem.metrics if m.goal is None and not m.optional}
    distinct = []
    for position, name in enumerate(names, 1):
        while name in taken:
            name = f"{name} ({position})"
        taken.add(name)
        distinct.append(name)
    return distinct
