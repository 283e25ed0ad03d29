"""Optuna's trials as ours. They are read by their attributes, so Optuna is not imported."""

import math
from datetime import UTC, datetime
from typing import Any

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from upswing.history import FrozenTrial, Problem, TrialState, events
from upswing.trial.additions import additions

PREFIX = "upswing:"
"""It starts the keys of the attributes that an export adds."""
NOTED = ("partial_values", "standard_errors", "constraint_errors", "cost", "discarded")
"""The parts of an observation that Optuna can hold only as system attributes."""
INFEASIBLE = "infeasible in Upswing"
"""The constraint that an export gives a trial which breaks a known constraint."""
KNOWN_CONSTRAINTS = PREFIX + "known constraints"
"""The attribute in which an export keeps their texts, and the ranges that they name."""
CHEAP = "at a lower fidelity in Upswing"
"""The constraint that an export gives a trial below the top, so that it is not best there."""
FIDELITY = PREFIX + "fidelity"
"""The attribute in which an export keeps the fidelity's name and range."""


def our_events(study: Any) -> list[events.Event]:
    """What follows `StudyCreated` in the log of a study with the same attributes and trials."""
    attrs = (
        item for item in study.user_attrs.items() if item[0] not in (KNOWN_CONSTRAINTS, FIDELITY)
    )
    log: list[events.Event] = [events.StudyAttrSet(*item) for item in attrs]
    trials = map(our_trial, study.get_trials(deepcopy=False))
    return [*log, *additions(trials)]


def our_problem(study: Any) -> Problem:
    """The problem that has its objectives, and any fidelity that our export has noted."""
    directions = [direction.name.lower() for direction in study.directions]
    names = study.metric_names
    is_usable = names and len(set(names)) == len(names)
    problem = Problem.of_directions(directions, names if is_usable else None)
    note = study.user_attrs.get(FIDELITY)
    if not note:
        return problem
    kind = IntDistribution if isinstance(note["low"], int) else FloatDistribution
    distribution = kind(note["low"], note["high"], note["log"], note["step"])
    return problem.with_fidelity(note["name"], distribution)


def our_distribution(theirs: Any) -> BaseDistribution:
    if hasattr(theirs, "choices"):
        return CategoricalDistribution(theirs.choices)
    kind = IntDistribution if isinstance(theirs.low, int) else FloatDistribution
    return kind(theirs.low, theirs.high, theirs.log, theirs.step)


def our_trial(theirs: Any) -> FrozenTrial:
    """The trial, with whatever our own export has noted beside it."""
    state = TrialState[theirs.state.name]
    values = theirs.values
    attrs = theirs.system_attrs
    if state not in (TrialState.COMPLETE, TrialState.PRUNED) or any(map(math.isnan, values or ())):
        values = None
    noted: dict[str, Any] = {}
    for name in NOTED:
        if (note := attrs.get(PREFIX + name)) is not None:
            noted[name] = tuple(note) if isinstance(note, list) else note
    started = theirs.datetime_start
    finished = theirs.datetime_complete
    if state.is_finished() and PREFIX + "times" in attrs:
        started, finished = map(datetime.fromisoformat, attrs[PREFIX + "times"])
    return FrozenTrial(
        theirs.number,
        TrialState.FAIL if state is TrialState.COMPLETE and values is None else state,
        values=values,
        started=started and started.astimezone(UTC),
        finished=finished and finished.astimezone(UTC),
        params=theirs.params,
        distributions={name: our_distribution(d) for name, d in theirs.distributions.items()},
        user_attrs=theirs.user_attrs,
        system_attrs={k: v for k, v in attrs.items() if not k.startswith(("constraints", PREFIX))},
        constraints={
            key: math.inf if math.isnan(value) else value
            for key, value in theirs.constraints.items()
            if key not in (INFEASIBLE, CHEAP)
        },
        intermediate_values=theirs.intermediate_values,
        **noted,
    )
