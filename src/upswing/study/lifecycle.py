"""A study's lifecycle in its storage: creating, resuming, listing, copying and deleting it."""

import os
import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from upswing.distributions import BaseDistribution
from upswing.exceptions import DuplicatedStudyError
from upswing.history import Direction, FrozenTrial, History, Problem, checkpoints, events
from upswing.history.objective import as_direction
from upswing.logging import get_logger
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler
from upswing.samplers.base import checked_seed
from upswing.storages import BaseStorage, get_storage
from upswing.storages.base import duplicate
from upswing.study.checks import (
    check_name,
    check_problem,
    check_pruner,
    check_sampler,
    with_baseline,
)
from upswing.study.related import Related, sources_of
from upswing.study.study import Study, only_direction

_logger = get_logger(__name__)


@dataclass(frozen=True)
class StudySummary:
    """What `get_all_study_summaries` says of one study."""

    study_name: str
    directions: list[Direction]
    best_trial: FrozenTrial | None
    """None if there are several objectives, or no feasible trial."""
    user_attrs: dict[str, Any]
    n_trials: int
    datetime_start: datetime | None

    @property
    def direction(self) -> Direction:
        """The direction of the only objective."""
        return only_direction(self.directions)


def create_study(
    *,
    storage: str | BaseStorage | None = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
    study_name: str | None = None,
    direction: str | Direction | None = None,
    load_if_exists: bool = False,
    directions: Sequence[str | Direction] | None = None,
    seed: int | None = None,
    space: Mapping[str, BaseDistribution] | None = None,
    parameter_constraints: Sequence[str] | None = None,
    cost: Literal["time"] | None = None,
    related: Related | None = None,
    baseline: Mapping[str, Any] | None = None,
    problem: Problem | None = None,
    checkpoint_root: str | os.PathLike[str] | None = None,
) -> Study:
    """Start a study.

    Args:
        storage: Where it is kept, such as ``"sqlite:///study.db"``; in memory by default.
        sampler: What chooses the parameters; ``GPSampler()`` by default.
        pruner: What `Trial.should_prune` asks; ``GPPruner()`` beside `GPSampler`, and otherwise
            ``MedianPruner()``.
        study_name: Its name in the storage; a unique one by default.
        direction: ``"minimize"``, the default, ``"maximize"``, or a `Target` to come close to.
        load_if_exists: Resume the study of this name if the storage has one. Any direction,
            seed, space or constraints that are given must be those it was created with.
        directions: For multi-objective optimisation, the direction of each objective.
        seed: Makes the study repeatable. A sampler's own seed comes first.
        space: Parameters declared up front. Every trial then starts with these filled in.
        parameter_constraints: Texts such as ``"a + b <= 1"``, about parameters of ``space``, which
            every suggestion meets. ``sum(...)`` runs over a batch.
        cost: ``"time"`` makes each trial's duration its cost, so the search favours quick trials.
        related: Earlier studies of similar problems, Upswing's or Optuna's, as in
            `Study.set_related`. Their results teach the model, and are never this study's trials.
        baseline: The setting that is in use today, or a part of it. It runs first. A study that
            is resumed takes it as in `Study.set_baseline`.
        problem: The parameters and metrics as one `Problem`, in place of the directions, the space
            and its constraints. A study that is resumed takes it as in `Study.declare`.
        checkpoint_root: The folder under which each `Trial.checkpoint_dir` is made, for every
            worker. By default it is beside a SQLite file, or else in the working directory.
    """
    storage = get_storage(storage)
    if study_name is None:
        study_name = f"no-name-{uuid.uuid4()}"
    check_name(study_name)
    seed = checked_seed(seed)
    goals = _parse_directions(direction, directions)
    parts = {"directions": goals, "space": space, "parameter_constraints": parameter_constraints}
    if problem is not None and any(part is not None for part in parts.values()):
        raise ValueError("A problem holds the directions, space and constraints. Give only that.")
    if not isinstance(problem, Problem | None):
        raise TypeError(f"problem must be an upswing.Problem, not {problem!r}.")

    def completed(declared: Problem) -> Problem:
        declared = declared if cost is None else replace(declared, cost=cost)
        return declared if baseline is None else with_baseline(declared, baseline)

    plain = Problem.of_directions(goals or ["minimize"]).with_space(
        space or {}, parameter_constraints
    )
    first = completed(problem or plain)
    sources = () if related is None else sources_of(related, first.space)
    check_sampler(sampler, first, sources)
    check_pruner(pruner)
    log: list[events.Event] = [
        events.StudyCreated(first, secrets.randbits(63) if seed is None else seed, uuid.uuid4().hex)
    ]
    root = None if checkpoint_root is None else _checked_root(checkpoint_root)
    if root is not None:
        log.append(events.StudyAttrSet(checkpoints.ROOT, root, system=True))
    if sources:
        log.append(events.SourcesSet(sources))
    try:
        if study_name in storage.study_ids():
            raise duplicate(study_name)
        check_problem(first, Problem(), {})  # That of a stored study may name retired choices.
        storage.check_not_optunas(study_name)
        storage.create(study_name, log)
    except DuplicatedStudyError:
        if not load_if_exists:
            raise
    else:
        _logger.info("A new study created with name: %s", study_name)
        return Study(study_name, storage, sampler, pruner)

    study = Study(study_name, storage, None, pruner)
    given = {name: getattr(plain, name) for name, part in parts.items() if part is not None}
    with study.reading() as stored:
        _check_is_as_stored(study_name, stored, seed, given)
        check_sampler(sampler, problem or stored.problem, stored.sources if related is None else ())
        wanted = completed(problem or stored.problem)
        study.declare(wanted.with_baseline(stored.problem.baseline))
        study.set_baseline(wanted.baseline)
    if root is not None and root != study.system_attrs.get(checkpoints.ROOT):
        study.set_system_attr(checkpoints.ROOT, root)
    if related is not None:
        study._set_sources(sources)  # noqa: SLF001
    study.sampler = sampler or study.sampler
    _logger.info("Resuming the study with name: %s", study_name)
    return study


def _checked_root(root: object) -> str:
    if not isinstance(root, str | os.PathLike):
        raise TypeError(f"checkpoint_root must be the path of a folder, not {root!r}.")
    path = Path(root).expanduser().absolute()
    if path.is_file():
        raise ValueError(f"checkpoint_root must be a folder, but {path} is a file.")
    return str(path)


def _check_is_as_stored(
    study_name: str, stored: History, seed: int | None, parts: Mapping[str, Any]
) -> None:
    pairs = {name: (getattr(stored.problem, name), part) for name, part in parts.items()}
    if seed is not None:
        pairs["seed"] = stored.seed, seed
    for name, (old, new) in pairs.items():
        if new != old:
            hint = "" if name in ("directions", "seed") else " Study.declare_space changes that."
            raise ValueError(
                f"The study {study_name!r} was created with {name}={old}, "
                f"and cannot be resumed with {name}={new}.{hint}"
            )


def load_study(
    *,
    study_name: str | None = None,
    storage: str | BaseStorage,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
) -> Study:
    """Open a study, or raise ``KeyError``. The name may be left out if there is only one.

    The sampler and the pruner are not stored, so give them again unless they are the defaults.
    """
    storage = get_storage(storage)
    if study_name is None:
        names = list(storage.study_ids())
        if not names:
            storage.check_not_optunas(None)
        if len(names) != 1:
            raise ValueError(f"Name the study to open: the storage holds {names or 'none'}.")
        study_name = names[0]
    return Study(study_name, storage, sampler, pruner)


def delete_study(*, study_name: str, storage: str | BaseStorage) -> None:
    """Remove a study and all its trials, for good. Its checkpoints stay."""
    storage = get_storage(storage)
    storage.delete(storage.study_id(study_name))


def copy_study(
    *,
    from_study_name: str,
    from_storage: str | BaseStorage,
    to_storage: str | BaseStorage,
    to_study_name: str | None = None,
) -> None:
    """Copy a study's whole log, or nothing. The copy goes on just as the original would.

    Checkpoints are not copied, and the copy keeps its own apart.
    """
    origin = get_storage(from_storage)
    name = from_study_name if to_study_name is None else to_study_name
    check_name(name)
    created, *log = origin.read(origin.study_id(from_study_name), 0)
    assert isinstance(created, events.StudyCreated)
    get_storage(to_storage).create(name, [replace(created, identity=uuid.uuid4().hex), *log])


def get_all_study_names(storage: str | BaseStorage) -> list[str]:
    """The names of a storage's studies, oldest first."""
    return list(get_storage(storage).study_ids())


def get_all_study_summaries(
    storage: str | BaseStorage, include_best_trial: bool = True
) -> list[StudySummary]:
    """A summary of each of a storage's studies, oldest first."""
    storage = get_storage(storage)
    return [_summary(Study(name, storage), include_best_trial) for name in storage.study_ids()]


def _summary(study: Study, include_best_trial: bool) -> StudySummary:
    history = study.snapshot().history
    best = include_best_trial and len(history.directions) <= 1 and history.outcomes.best
    first = min((t for t in history.trials if t.started), key=attrgetter("started"), default=None)
    return StudySummary(
        study.study_name,
        study.directions,
        best.copy() if best else None,
        study.user_attrs,
        len(history.trials),
        first.datetime_start if first else None,
    )


def _parse_directions(
    direction: str | Direction | None, directions: Sequence[str | Direction] | None
) -> tuple[Direction, ...] | None:
    if direction is not None and directions is not None:
        raise ValueError("Give direction or directions, not both.")
    if directions is None:
        return None if direction is None else (as_direction(direction),)
    if isinstance(directions, str) or len(directions) == 0:
        raise ValueError(f"directions must be a list with one per objective, not {directions!r}.")
    return tuple(map(as_direction, directions))
