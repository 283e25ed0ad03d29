"""Opening, listing, copying and deleting the studies of a storage."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from upswing.history import FrozenTrial, StudyDirection
from upswing.pruners import BasePruner
from upswing.samplers import BaseSampler
from upswing.storages import BaseStorage, get_storage
from upswing.study.create import check_name
from upswing.study.study import Study


@dataclass(frozen=True)
class StudySummary:
    study_name: str
    directions: list[StudyDirection]
    best_trial: FrozenTrial | None
    """None if there are several objectives, or no feasible trial."""
    user_attrs: dict[str, Any]
    n_trials: int
    datetime_start: datetime | None

    @property
    def direction(self) -> StudyDirection:
        if len(self.directions) > 1:
            raise RuntimeError("The study has several objectives; use directions.")
        return self.directions[0]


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
        if not (names := list(storage.study_ids())):
            storage.check_not_optunas(None)
        if len(names) != 1:
            raise ValueError(f"Name the study to open: the storage holds {names or 'none'}.")
        study_name = names[0]
    return Study(study_name, storage, sampler, pruner)


def delete_study(*, study_name: str, storage: str | BaseStorage) -> None:
    """Remove a study and all its trials, for good."""
    storage = get_storage(storage)
    storage.delete(storage.study_id(study_name))


def copy_study(
    *,
    from_study_name: str,
    from_storage: str | BaseStorage,
    to_storage: str | BaseStorage,
    to_study_name: str | None = None,
) -> None:
    """Copy a study's whole log, or nothing. The copy goes on just as the original would."""
    source, target = get_storage(from_storage), get_storage(to_storage)
    check_name(name := from_study_name if to_study_name is None else to_study_name)
    target.create(name, list(source.read(source.study_id(from_study_name), 0)))


def get_all_study_names(storage: str | BaseStorage) -> list[str]:
    """Oldest first."""
    return list(get_storage(storage).study_ids())


def get_all_study_summaries(
    storage: str | BaseStorage, include_best_trial: bool = True
) -> list[StudySummary]:
    """Oldest first."""
    storage = get_storage(storage)
    return [_summary(Study(name, storage), include_best_trial) for name in storage.study_ids()]


def _summary(study: Study, include_best_trial: bool) -> StudySummary:
    with study._journal.reading() as history:
        has_best = include_best_trial and len(history.directions) == 1 and history.outcomes.front
        starts = [trial.datetime_start for trial in history.trials if trial.datetime_start]
        return StudySummary(
            study.study_name,
            study.directions,
            study.best_trial if has_best else None,
            study.user_attrs,
            len(history.trials),
            min(starts, key=datetime.timestamp, default=None),
        )
