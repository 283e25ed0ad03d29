"""The outcomes of a campaign's study in formats 1 and 2, as typed metrics with raw values.

Those formats kept the limits in the user attribute ``results``. A trial had a constraint for each
limit, such as "y <= 0.8", whose value was the amount by which it missed. A campaign with only
limits had a made-up objective, which was always 0.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from upswing.history import (
    FrozenTrial,
    History,
    Measurement,
    Metric,
    Observation,
    Problem,
    TrialState,
    events,
)
from upswing.history.objective import Limit
from upswing.history.source import Source

_MADE_UP_OBJECTIVE = ("within limits",)
_LIMIT_KEY = re.compile(r"(.*) ([<>])= (\S+)", re.DOTALL)


class Campaign:
    """Converts the events of one log. Until it meets a campaign's note, it changes none."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._is_noted = False
        self._limits: dict[str, tuple[str, Limit]] = {}
        """By the key of a constraint, its outcome's name and its limit."""

    def typed(self, event: events.Event) -> Iterator[events.Event]:
        """What takes the place of an event."""
        if isinstance(event, events.StudyAttrSet) and event.key == "results":
            yield from self._declaration(event.value)
        if not self._is_noted:
            yield event
        elif isinstance(event, events.TrialObserved | events.TrialFinished | events.TrialCorrected):
            before = self._history.trials[event.number].measurements
            seen = _raw(event.observation, self._history.problem, self._limits, before)
            yield replace(event, observation=seen)
        elif isinstance(event, events.TrialAdded):
            yield events.TrialAdded(self._added(event.trial))
        elif isinstance(event, events.SourcesSet):
            yield events.SourcesSet(tuple(map(_typed_source, event.sources)))
        else:
            yield event

    def _declaration(self, note: Any) -> Iterator[events.Event]:
        history = self._history
        try:
            objectives = tuple(note["objectives"])
            outcomes = [Metric(name, **each) for name, each in note["outcomes"].items()]
        except (AttributeError, LookupError, TypeError, ValueError):
            return  # It is an attribute of the user's own.
        problem = history.problem
        if problem.objective_names not in (objectives, _MADE_UP_OBJECTIVE):
            return
        if not objectives and not history.has_begun:
            problem = replace(problem, metrics=())
        self._is_noted = True
        self._limits = {
            f"{each.name} {'<=' if limit.sign > 0 else '>='} {limit.at}": (each.name, limit)
            for each in outcomes
            for limit in each.limits
        }
        yield events.ProblemDeclared(_with_outcomes(problem, outcomes), history.problem_version)

    def _added(self, old: FrozenTrial) -> FrozenTrial:
        trial = replace(old, constraints={}, constraint_errors={})
        trial.observe(_raw(old.observation, self._history.problem, self._limits, {}))
        if trial.state is TrialState.WAITING and self._history.problem.shared:
            # `upswing run` queued its own batches, so these values are not the user's.
            trial.system_attrs["held"] = list(trial.fixed_params)
        return trial


def _with_outcomes(problem: Problem, outcomes: list[Metric]) -> Problem:
    """An outcome that is also an objective gives that its limits."""
    metrics = dict(problem.by_name)
    for outcome in outcomes:
        if outcome.name in problem.objective_names:
            outcome = replace(metrics[outcome.name], min=outcome.min, max=outcome.max)
        metrics[outcome.name] = outcome
    return replace(problem, metrics=tuple(metrics.values()))


def _typed_source(source: Source) -> Source:
    """A related campaign left no note, but the keys of its constraints say as much."""
    limits = {}
    outcomes: dict[str, Metric] = {}
    for key in dict.fromkeys(key for seen in source.observations for key in seen.constraints):
        if (found := _limit_of(key)) is not None:
            limits[key] = found
            name, limit = found
            side = {"max" if limit.sign > 0 else "min": limit.at}
            outcomes[name] = replace(outcomes.get(name, Metric(name)), **side)  # type: ignore[arg-type]
    problem = source.problem
    if problem.objective_names == _MADE_UP_OBJECTIVE:
        problem = replace(problem, metrics=())
    problem = _with_outcomes(problem, list(outcomes.values()))
    observations = tuple(_raw(seen, problem, limits, {}) for seen in source.observations)
    return replace(source, problem=problem, observations=observations)


def _limit_of(key: str) -> tuple[str, Limit] | None:
    if (match := _LIMIT_KEY.fullmatch(key)) is None:
        return None
    name, side, number = match.groups()
    try:
        return name, Limit(key, 1 if side == "<" else -1, float(number))
    except ValueError:
        return None


def _raw(
    seen: Observation,
    problem: Problem,
    limits: Mapping[str, tuple[str, Limit]],
    before: Mapping[str, Measurement],
) -> Observation:
    """The observation with measurements in place of its misses, and no made-up objective."""
    measurements: dict[str, Measurement] = {}
    for key, (name, limit) in limits.items():
        known = measurements.get(name, before.get(name))
        if name in problem.objective_names and seen.values is not None:
            continue  # Its raw value is among the values.
        if key in seen.constraints:
            known = Measurement(_value(seen.constraints[key], limit, known))
            measurements[name] = known
        if key in seen.constraint_errors and known is not None:
            measurements[name] = replace(known, error=seen.constraint_errors[key])
    seen = replace(
        seen,
        measurements=measurements,
        constraints={k: v for k, v in seen.constraints.items() if k not in limits},
        constraint_errors={k: v for k, v in seen.constraint_errors.items() if k not in limits},
    )
    if seen.values is not None and not problem.objectives:
        return replace(seen, values=(), standard_errors=None)
    return seen


def _value(miss: float, limit: Limit, known: Measurement | None) -> float:
    """The measurement that misses a limit by so much, free of the rounding of the subtraction.

    Several numbers may give the same miss. It is the one that the outcome's other limit gave, or
    else the one with the fewest digits.
    """
    rough = limit.at + limit.sign * miss
    if not math.isfinite(rough):
        return rough
    candidates = [] if known is None else [known.value]
    candidates += [float(f"{rough:.{digits}g}") for digits in range(1, 17)]
    return next((x for x in candidates if limit.sign * (x - limit.at) == miss), rough)
