"""Uploading, listing and downloading artifacts. Their metadata is in Optuna's form."""

import json
import mimetypes
import os
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from upswing.artifacts.stores import ArtifactStore, write_atomically
from upswing.exceptions import UpdateFinishedTrialError
from upswing.history import BaseTrial, FrozenTrial

PREFIX = "artifacts:"


@dataclass
class ArtifactMeta:
    """What a trial or a study records of an artifact."""

    artifact_id: str
    filename: str
    mimetype: str
    encoding: str | None


def upload_artifact(
    study_or_trial: Any,
    file_path: str | os.PathLike[str],
    artifact_store: ArtifactStore,
    *,
    storage: object = None,
    mimetype: str | None = None,
    encoding: str | None = None,
) -> str:
    """Copy a file into the store, record it with a running trial or a study, and return its id.

    The record is the attribute ``artifacts:<id>``: a trial's system attribute, or a study's user
    attribute. It is made only once the copy is whole.

    Args:
        storage: Optuna needs it. It is ignored here.
        mimetype: By default it is guessed from the file's name, as is ``encoding``.

    Examples:
        >>> import pathlib, upswing
        >>> store = upswing.artifacts.FileSystemArtifactStore("kept")
        >>> trial = upswing.create_study().ask()
        >>> _ = pathlib.Path("notes.txt").write_text("Stirred overnight")
        >>> _ = upload_artifact(artifact_store=store, file_path="notes.txt", study_or_trial=trial)
        >>> [meta.filename for meta in get_all_artifact_meta(trial)]
        ['notes.txt']
    """
    owner: Any = study_or_trial
    if type(owner) is FrozenTrial:
        raise UpdateFinishedTrialError(
            f"This is only a record of trial {owner.number}. Upload to the trial while it runs, "
            "or to the study."
        )
    record = owner.set_system_attr if isinstance(study_or_trial, BaseTrial) else owner.set_user_attr
    path = Path(file_path)
    guessed_type, guessed_encoding = mimetypes.guess_type(path.name)
    meta = ArtifactMeta(
        str(uuid.uuid4()),
        path.name,
        mimetype or guessed_type or "application/octet-stream",
        encoding or guessed_encoding,
    )
    with path.open("rb") as content:
        artifact_store.write(meta.artifact_id, content)
    try:
        record(PREFIX + meta.artifact_id, json.dumps(asdict(meta)))
    except UpdateFinishedTrialError:
        artifact_store.remove(meta.artifact_id)
        raise
    return meta.artifact_id


def get_all_artifact_meta(study_or_trial: Any, *, storage: object = None) -> list[ArtifactMeta]:
    """The artifacts of a trial, or a study's own, oldest first. ``storage`` is ignored."""
    owner: Any = study_or_trial
    attrs = owner.system_attrs if isinstance(study_or_trial, BaseTrial) else owner.user_attrs
    records = [json.loads(text) for key, text in attrs.items() if str(key).startswith(PREFIX)]
    # optuna-dashboard leaves a null where it has deleted one.
    return [ArtifactMeta(**record) for record in records if record is not None]


def download_artifact(
    *, artifact_store: ArtifactStore, file_path: str | os.PathLike[str], artifact_id: str
) -> None:
    """Copy an artifact to a new file: all of it, or nothing. An existing file is never replaced."""
    path = Path(file_path)
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists. Download to another path.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to download to.")
    with artifact_store.open_reader(artifact_id) as content:
        write_atomically(path, content)
