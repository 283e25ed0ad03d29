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
from upswing.samplers import BaseSampler
from upswing.samplers.base import checked_seed
from upswing.storages import BaseStorage, InMemoryStorage
from upswing.study.study import Study, check_sampler

_logger = get_logger(__name__)


def create_study(
    *,
    storage: BaseStorage | None = None,
    sampler: BaseSampler | None = None,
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
        storage: Where its log is kept; a new ``InMemoryStorage`` by default.
        sampler: What chooses the parameters; ``GPSampler()`` by default.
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
    storage = InMemoryStorage() if storage is None else storage
    if not isinstance(storage, BaseStorage):
        raise TypeError("storage must be None or an upswing.storages.InMemoryStorage.")
    study_name = f"no-name-{uuid.uuid4()}" if study_name is None else study_name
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
    check_sampler(sampler, constrained=bool(texts))
    try:
        storage.create(study_name, created)
        _logger.info("A new study created with name: %s", study_name)
    except DuplicatedStudyError:
        if not load_if_exists:
            raise
        stored = storage.read(study_name, 0)[0]
        terms = {"directions": parsed, "seed": seed, "space": space, "parameter_constraints": texts}
        for term, given in terms.items():
            if given is not None and given != getattr(stored, term):
                raise ValueError(
                    f"The study {study_name!r} was created with {term}={getattr(stored, term)}, "
                    f"and cannot be resumed with {term}={given}."
                ) from None
        _logger.info("Resuming the study with name: %s", study_name)
    return Study(study_name, storage, sampler)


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
