"""A copy of a study in an Optuna storage, which can be brought up to date again and again."""

import hashlib
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from upswing.artifacts import transfer
from upswing.exceptions import DuplicatedStudyError
from upswing.integration.optuna_studies import (
    all_choices,
    fidelity_note,
    known_constraints_note,
    plain,
    their_trial,
)
from upswing.study import Snapshot, Study
from upswing.trial.from_optuna import FIDELITY, KNOWN_CONSTRAINTS, PREFIX

_MARK = PREFIX + "export"
"""The system attribute by which an exported study, and each of its trials, is known."""


class _NameTaken(DuplicatedStudyError, optuna.exceptions.DuplicatedStudyError):
    """Either library's class catches it."""


def to_optuna(
    study: Study | Snapshot, *, storage: Any = None, study_name: str | None = None, **options: Any
) -> optuna.Study:
    """An Optuna study with all the trials and attributes of ours. An earlier export is refreshed.

    What Optuna cannot hold takes the nearest form that it can; `docs/optuna.md` lists how.

    Args:
        storage: Optuna's storage, or its URL. By default the copy is in memory.
        study_name: The copy's name, if it is to differ from the study's.
        options: The copy's ``sampler`` and ``pruner``.

    Raises:
        DuplicatedStudyError: The name belongs to a study that is no export of this one, or that
            has gone on in Optuna. It is left as it is.
    """
    options.pop("load_if_exists", None)
    name = study.study_name if study_name is None else study_name
    source = study.snapshot()
    identity = _digest(source.study_name, source.history.seed, source.directions)
    with nullcontext() if storage is None else _in_turn(identity):
        export = _Export(optuna.storages.get_storage(storage), name, identity)
        source = study.snapshot()  # Another worker may have exported a later one meanwhile.
        export.refresh(source)
        theirs = optuna.load_study(study_name=name, storage=export.storage, **options)
        names = _metric_names(source)
        if names and names != theirs.metric_names:
            with warnings.catch_warnings(
                action="ignore", category=optuna.exceptions.ExperimentalWarning
            ):
                theirs.set_metric_names(names)
    return theirs


@contextmanager
def _in_turn(identity: str) -> Iterator[None]:
    """Optuna has no transactions, and each of a study's workers may export it after every trial."""
    path = Path(tempfile.gettempdir(), f"upswing-export-{identity}.lock")
    with FileLock(path):
        try:
            yield
        finally:
            # Its holder may remove it: FileLock starts again if the file that it got has gone.
            with suppress(OSError):  # Windows refuses, and FileLock removes it there.
                path.unlink()


@dataclass(frozen=True)
class _Export:
    storage: optuna.storages.BaseStorage
    name: str
    identity: str

    def refresh(self, source: Snapshot) -> None:
        """Add what is new. Optuna cannot change a finished trial, so that takes a new study."""
        storage = self.storage
        trials = _marked_trials(source)
        try:
            study_id = storage.get_study_id_from_name(self.name)
        except KeyError:
            study_id = self._create(source)
        earlier = storage.get_all_trials(study_id, deepcopy=False)
        self._check_is_ours(study_id, earlier, trials)
        changed = [pair for pair in zip(earlier, trials, strict=False) if _differ(*pair)]
        if len(earlier) > len(trials) or not all(_can_become(*pair) for pair in changed):
            study_id = self._rebuild(study_id, source, earlier, trials)
        else:
            for old, new in changed:
                self._advance(self._trial_id(study_id, old.number), old, new)
            for trial in trials[len(earlier) :]:
                storage.create_new_trial(study_id, trial)
        known = storage.get_study_user_attrs(study_id)
        notes = {
            KNOWN_CONSTRAINTS: known_constraints_note(source.history),
            FIDELITY: fidelity_note(source.history),
        }
        for key, note in notes.items():
            if note != known.get(key):
                storage.set_study_user_attr(study_id, key, note)
        for key, value in plain(source.user_attrs).items():
            if key.startswith(transfer.PREFIX):
                storage.set_study_system_attr(study_id, key, value)
            elif key not in known or known[key] != value:
                storage.set_study_user_attr(study_id, key, value)

    def _create(self, source: Snapshot) -> int:
        ways = [
            StudyDirection.MAXIMIZE if objective.maximises else StudyDirection.MINIMIZE
            for objective in source.objectives
        ]
        study_id = self.storage.create_new_study(ways or [StudyDirection.MINIMIZE], self.name)
        self.storage.set_study_system_attr(study_id, _MARK, self.identity)
        return study_id

    def _check_is_ours(
        self, study_id: int, earlier: list[FrozenTrial], trials: list[FrozenTrial]
    ) -> None:
        marks = [old.system_attrs.get(_MARK) for old in earlier]
        starts = {mark["number"]: mark["started"] for mark in marks if mark}
        # A study that is made anew may have the same name and seed, but not the same times.
        if self.storage.get_study_system_attrs(study_id).get(_MARK) != self.identity or any(
            starts.get(number) not in (None, new.system_attrs[_MARK]["started"])
            for number, new in enumerate(trials)
        ):
            fault = "is not an export of this study"
        elif any(
            mark is None or _stage(old.state) > _stage(TrialState[mark["state"]])
            for old, mark in zip(earlier, marks, strict=True)
        ):
            fault = "has trials that were run in Optuna since it was exported"
        else:
            return
        raise _NameTaken(
            f"Optuna's study {self.name!r} {fault}, so it is left as it is. "
            "Give another study_name or storage."
        )

    def _advance(self, trial_id: int, old: FrozenTrial, new: FrozenTrial) -> None:
        """The state changes last, so the next refresh finishes one that is cut short."""
        storage = self.storage
        for name, distribution in new.distributions.items():
            if name not in old.params:
                value = distribution.to_internal_repr(new.params[name])
                storage.set_trial_param(trial_id, name, value, distribution)
        for step in new.intermediate_values.keys() - old.intermediate_values.keys():
            storage.set_trial_intermediate_value(trial_id, step, new.intermediate_values[step])
        for key, value in new.user_attrs.items():
            storage.set_trial_user_attr(trial_id, key, value)
        for key, value in new.system_attrs.items():  # The mark is the last of them.
            storage.set_trial_system_attr(trial_id, key, value)
        if old.state is TrialState.WAITING and new.state is not TrialState.WAITING:
            storage.set_trial_state_values(trial_id, TrialState.RUNNING)
        if new.state.is_finished():
            storage.set_trial_state_values(trial_id, new.state, new.values)

    def _rebuild(
        self, study_id: int, source: Snapshot, earlier: list[FrozenTrial], trials: list[FrozenTrial]
    ) -> int:
        """Make the study anew, with the notes and attributes that it was given in Optuna."""
        storage = self.storage
        user_attrs = dict(storage.get_study_user_attrs(study_id))
        system_attrs = dict(storage.get_study_system_attrs(study_id))
        numbers = {self._trial_id(study_id, old.number): old.number for old in earlier}
        for old in earlier:
            number = old.system_attrs[_MARK]["number"]
            if number < len(trials):
                new = trials[number]
                own = {k: v for k, v in old.user_attrs.items() if not k.startswith(PREFIX)}
                new.user_attrs = own | new.user_attrs
                for key, value in old.system_attrs.items():
                    if key.startswith(transfer.PREFIX):
                        new.system_attrs.setdefault(key, value)
        storage.delete_study(study_id)
        study_id = self._create(source)
        ids = [storage.create_new_trial(study_id, trial) for trial in trials]
        new_ids = {old_id: ids[number] for old_id, number in numbers.items() if number < len(ids)}
        for key, value in user_attrs.items():
            storage.set_study_user_attr(study_id, key, value)
        for key, value in system_attrs.items():
            # optuna-dashboard keeps a trial's note with the study, under the trial's id.
            if note := re.fullmatch(r"dashboard:(\d+):(.*)", key):
                key = f"dashboard:{new_ids.get(int(note[1]), 'gone')}:{note[2]}"
            storage.set_study_system_attr(study_id, key, value)
        return study_id

    def _trial_id(self, study_id: int, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(study_id, number)


def _marked_trials(source: Snapshot) -> list[FrozenTrial]:
    """The trials in Optuna's form, each with a mark by which a later refresh sees a change."""
    choices = all_choices(source.history.trials)
    trials = []
    for ours in source.history.trials:
        new = their_trial(ours, source, choices)
        trials.append(new)
        content = new.values, new.params, new.distributions, new.intermediate_values
        new.system_attrs[_MARK] = {
            "number": ours.number,
            "state": new.state.name,
            "started": ours.started and ours.started.isoformat(),
            "digest": _digest(*content, new.user_attrs, sorted(new.system_attrs.items())),
        }
    return trials


def _differ(old: FrozenTrial, new: FrozenTrial) -> bool:
    return bool(old.state != new.state or old.system_attrs[_MARK] != new.system_attrs[_MARK])


def _can_become(old: FrozenTrial, new: FrozenTrial) -> bool:
    """Whether Optuna lets the one trial be turned into the other."""
    return (
        not old.state.is_finished()
        and _stage(old.state) <= _stage(new.state)
        and old.system_attrs[_MARK]["number"] == old.number
        and old.distributions.items() <= new.distributions.items()
        and all(_is_same(value, new.params[name]) for name, value in old.params.items())
    )


def _is_same(a: Any, b: Any) -> bool:
    return bool(a == b or (a != a and b != b))


def _stage(state: TrialState) -> int:
    return {TrialState.WAITING: 0, TrialState.RUNNING: 1}.get(state, 2)


def _metric_names(source: Snapshot) -> list[str] | None:
    if all(objective.target is None for objective in source.objectives):
        return source.metric_names or None
    return [
        name if objective.target is None else f"distance of {name} from {objective.target:g}"
        for name, objective in zip(source.objective_names, source.objectives, strict=True)
    ]


def _digest(*content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
