"""Starting a study, or resuming one under the same terms."""

import secrets
import uuid
from collections.abc import Mapping, Sequence

from upswing.constraints import parse_constraints
from upswing.distributions import BaseDistribution
from upswing.distributions.base import check_is_distribution, naming
from upswing.exceptions import DuplicatedStudyError
from upswing.history import StudyDirection, events
from upswing.logging import get_logger
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler
from upswing.samplers.base import checked_seed
from upswing.storages import BaseStorage, get_storage
from upswing.storages.base import duplicate
from upswing.study.study import Study, check_pruner, check_sampler

_logger = get_logger(__name__)


def create_study(
    *,
    storage: str | BaseStorage | None = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
    study_name: str | None = None,
    direction: str | StudyDirection | None = None,
    load_if_exists: bool = False,
    directions: Sequence[str | StudyDirection] | None = None,
    seed: int | None = None,
    space: Mapping[str, BaseDistribution] | None = None,
    parameter_constraints: Sequence[str] | None = None,
) -> Study:
    """Start a study.

    Args:
        storage: Where it is kept, such as ``"sqlite:///study.db"``; in memory by default.
        sampler: What chooses the parameters; ``GPSampler()`` by default.
        pruner: What `Trial.should_prune` asks; ``MedianPruner()`` by default.
        study_name: Its name in the storage; a unique one by default.
        direction: ``"minimize"``, the default, or ``"maximize"``.
        load_if_exists: Resume the study of this name if the storage has one. Any direction,
            seed, space or constraints that are given must be those it was created with.
        directions: One direction for each of several objectives.
        seed: Makes the study repeatable. A sampler's own seed comes first.
        space: Parameters declared up front. Every trial then starts with these filled in.
        parameter_constraints: Texts such as ``"a + b <= 1"``, about parameters of ``space``, which
            every suggestion meets. ``sum(...)`` runs over a batch.
    """
    storage = get_storage(storage)
    study_name = f"no-name-{uuid.uuid4()}" if study_name is None else study_name
    check_name(study_name)
    parsed = _parse_directions(direction, directions)
    seed = checked_seed(seed)
    for name, distribution in (space or {}).items():
        with naming(name):
            check_is_distribution(distribution)
    texts = _checked_constraints(parameter_constraints, space or {})
    created = events.StudyCreated(
        directions=parsed or (StudyDirection.MINIMIZE,),
        seed=secrets.randbits(63) if seed is None else seed,
        space=dict(space or {}),
        parameter_constraints=texts or (),
    )
    check_sampler(sampler, bool(texts), len(created.directions))
    check_pruner(pruner)
    try:
        if study_name in storage.study_ids():
            raise duplicate(study_name)
        storage.check_not_optunas(study_name)
        storage.create(study_name, [created])
        _logger.info("A new study created with name: %s", study_name)
    except DuplicatedStudyError:
        if not load_if_exists:
            raise
        stored = next(iter(storage.read(storage.study_id(study_name), 0)))
        terms = {"directions": parsed, "seed": seed, "space": space, "parameter_constraints": texts}
        for term, given in terms.items():
            if given is not None and given != getattr(stored, term):
                raise ValueError(
                    f"The study {study_name!r} was created with {term}={getattr(stored, term)}, "
                    f"and cannot be resumed with {term}={given}."
                ) from None
        _logger.info("Resuming the study with name: %s", study_name)
    return Study(study_name, storage, sampler, pruner)


def check_name(study_name: str) -> None:
    if not isinstance(study_name, str) or not study_name.isprintable() or len(study_name) > 512:
        raise ValueError(f"A study's name is a line of up to 512 characters, not {study_name!r}.")


def _checked_constraints(
    texts: Sequence[str] | None, space: Mapping[str, BaseDistribution]
) -> tuple[str, ...] | None:
    if texts is None:
        return None
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"parameter_constraints must be a list of strings, not {texts!r}.")
    if texts:
        from upswing.constraints.linear import check_satisfiable

        if not space:
            raise ValueError("parameter_constraints need their parameters declared in space.")
        check_satisfiable(parse_constraints(texts, space), space)
    return tuple(texts)


def _parse_directions(
    direction: str | StudyDirection | None, directions: Sequence[str | StudyDirection] | None
) -> tuple[StudyDirection, ...] | None:
    if direction is not None and directions is not None:
        raise ValueError("Give direction or directions, not both.")
    if directions is None:
        return None if direction is None else (_parse_direction(direction),)
    if isinstance(directions, str) or len(directions) == 0:
        raise ValueError(f"directions must be a list with one per objective, not {directions!r}.")
    return tuple(map(_parse_direction, directions))


def _parse_direction(direction: str | StudyDirection) -> StudyDirection:
    for member in StudyDirection:
        if member == direction:
            return member
    raise ValueError(f"A direction is 'minimize' or 'maximize', not {direction!r}.")
