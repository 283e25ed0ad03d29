"""Optuna's studies and trials as ours, and our trials as Optuna's."""

import json
import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import optuna

from upswing.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    NumericDistribution,
)
from upswing.distributions.categorical import choice_key
from upswing.history import FrozenTrial, History, Objective, StudyDirection, TrialState, events
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler
from upswing.storages import BaseStorage, get_storage
from upswing.study import Snapshot, Study
from upswing.study.lifecycle import check_name
from upswing.trial.create import checked_copy

PREFIX = "upswing:"
_STATUS = ("partial_values", "standard_errors", "constraint_errors", "cost", "discarded")
"""The parts of an observation that Optuna can hold only as system attributes."""


def from_optuna(
    study: optuna.Study,
    *,
    storage: str | BaseStorage | None = None,
    study_name: str | None = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
) -> Study:
    """A new study with all the trials and attributes of Optuna's, which is not changed."""
    created = events.StudyCreated(directions_of(study), secrets.randbits(63), {})
    trials = [checked_copy(our_trial(trial)) for trial in study.get_trials(deepcopy=False)]
    History(created).check_additions(trials)
    log: list[events.Event] = [
        created,
        *(events.StudyAttrSet(*a) for a in study.user_attrs.items()),
    ]
    if study.metric_names:
        log.append(events.MetricsNamed(tuple(study.metric_names)))
    storage = get_storage(storage)
    check_name(name := study.study_name if study_name is None else study_name)
    storage.create(name, [*log, *map(events.TrialAdded, trials)])
    return Study(name, storage, sampler, pruner)


def directions_of(study: optuna.Study) -> tuple[StudyDirection, ...]:
    return tuple(StudyDirection[direction.name] for direction in study.directions)


def our_distribution(theirs: Any) -> BaseDistribution:
    if isinstance(theirs, optuna.distributions.CategoricalDistribution):
        return CategoricalDistribution(theirs.choices)
    if isinstance(theirs, optuna.distributions.IntDistribution):
        return IntDistribution(theirs.low, theirs.high, theirs.log, theirs.step)
    return FloatDistribution(theirs.low, theirs.high, theirs.log, theirs.step)


def our_trial(theirs: optuna.trial.FrozenTrial) -> FrozenTrial:
    state = TrialState[theirs.state.name]
    has_values = state in (TrialState.COMPLETE, TrialState.PRUNED) and theirs.values is not None
    notes = {name: theirs.system_attrs.get(PREFIX + name) for name in _STATUS}
    status: dict[str, Any] = {
        n: tuple(v) if isinstance(v, list) else v for n, v in notes.items() if v
    }
    started, finished = theirs.datetime_start, theirs.datetime_complete
    if state.is_finished() and (times := theirs.system_attrs.get(PREFIX + "times")):
        started, finished = map(datetime.fromisoformat, times)
    return FrozenTrial(
        theirs.number,
        state,
        values=theirs.values if has_values and not any(map(math.isnan, theirs.values)) else None,
        started=started and started.astimezone(UTC),
        finished=finished and finished.astimezone(UTC),
        params=theirs.params,
        distributions={name: our_distribution(d) for name, d in theirs.distributions.items()},
        user_attrs=theirs.user_attrs,
        system_attrs={
            k: v
            for k, v in theirs.system_attrs.items()
            if not k.startswith(("constraints", PREFIX))
        },
        constraints={k: math.inf if math.isnan(v) else v for k, v in theirs.constraints.items()},
        intermediate_values=theirs.intermediate_values,
        **status,
    )


def all_choices(trials: Iterable[FrozenTrial]) -> dict[str, dict[Any, Any]]:
    """Optuna allows a parameter one list of choices. Each gets a stand-in that it can store."""
    found: dict[str, dict[Any, Any]] = {}
    for name, distribution in {item: None for t in trials for item in t.distributions.items()}:
        if isinstance(distribution, CategoricalDistribution):
            stand_ins = found.setdefault(name, {})
            for choice in distribution.choices:
                is_plain = choice is None or isinstance(choice, int | float | str)
                if choice_key(choice) not in stand_ins:
                    is_distinct = is_plain and choice not in stand_ins.values()
                    stand_ins[choice_key(choice)] = choice if is_distinct else repr(choice)
    return found


def _their_range(ours: NumericDistribution, value: Any) -> Any:
    """The range, widened if a queued value lies outside it."""
    on_grid = ours.contains(value) and not ours.log
    low, high = min(value, ours.low), max(value, ours.high)
    if isinstance(ours, IntDistribution):
        return optuna.distributions.IntDistribution(
            int(low), int(high), ours.log, ours.step if on_grid else 1
        )
    return optuna.distributions.FloatDistribution(
        low, high, ours.log, ours.step if on_grid else None
    )


def their_trial(
    ours: FrozenTrial, study: Snapshot, choices: dict[str, dict[Any, Any]]
) -> optuna.trial.FrozenTrial:
    params, distributions = dict(ours.params), {}
    for name, (value, distribution) in ours.settings.items():
        if isinstance(distribution, NumericDistribution):
            distributions[name] = _their_range(distribution, value)
        else:
            params[name] = choices[name][choice_key(value)]
            distributions[name] = optuna.distributions.CategoricalDistribution(
                [*choices[name].values()]
            )
    notes, user_attrs = dict(ours.system_attrs), dict(ours.user_attrs)
    if any(objective.target is not None for objective in study.objectives):
        if (measured := ours.observation.values) is not None:
            user_attrs[PREFIX + "measured"] = measured[0] if len(measured) == 1 else measured
        ours = _as_distances(ours, study.objectives)
    reports = dict(ours.intermediate_values)
    if len(study.directions) > 1 and reports:
        notes["intermediate_values"], reports = reports, {}
    notes |= {PREFIX + name: note for name in _STATUS if (note := getattr(ours, name))}
    if ours.started and ours.finished:  # Optuna puts its own clock on a trial that it finishes.
        notes[PREFIX + "times"] = [ours.started.isoformat(), ours.finished.isoformat()]
    # Those that were given as a list are among the notes, where optuna-dashboard reads them.
    listed = set(map(str, range(len(notes.get("constraints") or ()))))
    constraints = {key: value for key, value in ours.constraints.items() if key not in listed}
    looks_feasible = all(value <= 0 for value in ours.constraints.values())
    if ours.state is TrialState.COMPLETE and looks_feasible and not study.is_feasible(ours):
        constraints["infeasible in Upswing"] = 1.0
    theirs = optuna.create_trial(
        state=optuna.trial.TrialState[ours.state.name],
        values=ours.values,
        params=params,
        distributions=distributions,
        user_attrs=plain(user_attrs),
        system_attrs=plain(notes),
        intermediate_values=reports,
        constraints=constraints,
    )
    theirs.datetime_start = ours.datetime_start or theirs.datetime_start
    theirs.datetime_complete = ours.datetime_complete or theirs.datetime_complete
    return theirs


def _as_distances(trial: FrozenTrial, objectives: Sequence[Objective]) -> FrozenTrial:
    """Optuna has no targets, so it is given the distance from each to minimise."""

    def distances(values: Iterable[Any]) -> Any:
        return tuple(
            value if value is None or objective.target is None else -objective.score(value)
            for objective, value in zip(objectives, values, strict=True)
        )

    return replace(
        trial,
        values=trial.values and list(distances(trial.values)),
        partial_values=trial.partial_values and distances(trial.partial_values),
        intermediate_values={
            step: distances(report) if len(objectives) > 1 else distances([report])[0]
            for step, report in trial.intermediate_values.items()
        },
    )


def plain(attributes: dict[str, Any]) -> Any:
    """As JSON would hold them. NumPy's values become numbers and lists, and others text."""

    def simple(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): simple(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(simple, value))
        if isinstance(value, set | frozenset):  # Its order differs between processes.
            return sorted(map(simple, value), key=repr)
        return value.tolist() if hasattr(value, "tolist") else value

    return json.loads(json.dumps(simple(attributes), default=str))
