"""Where the contents of artifacts are kept."""

import os
import re
import shutil
import uuid
from pathlib import Path
from typing import BinaryIO, Protocol

from upswing.artifacts.exceptions import ArtifactNotFound


class ArtifactStore(Protocol):
    """Contents by id. It is Optuna's interface, so Optuna's stores fit it too."""

    def open_reader(self, artifact_id: str) -> BinaryIO: ...

    def write(self, artifact_id: str, content_body: BinaryIO) -> None: ...

    def remove(self, artifact_id: str) -> None: ...


class FileSystemArtifactStore:
    """A folder with one file for each artifact, named by its id. The first write makes it."""

    def __init__(self, base_path: str | os.PathLike[str]) -> None:
        self._folder = Path(base_path).absolute()  # An objective may change the working folder.

    def open_reader(self, artifact_id: str) -> BinaryIO:
        """The artifact's file, open for reading."""
        try:
            return self._path(artifact_id).open("rb")
        except FileNotFoundError:
            raise self._not_found(artifact_id) from None

    def write(self, artifact_id: str, content_body: BinaryIO) -> None:
        """Keep all of the content or, if that fails, none of it."""
        path = self._path(artifact_id)
        self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content_body)

    def remove(self, artifact_id: str) -> None:
        """Delete the artifact's file. Its trial still lists it."""
        try:
            self._path(artifact_id).unlink()
        except FileNotFoundError:
            raise self._not_found(artifact_id) from None

    def _path(self, artifact_id: str) -> Path:
        """An artifact's file. An id may come from a database, so it may name no other folder."""
        if not re.fullmatch(r"\w[\w.-]*", artifact_id):
            raise ValueError(
                f"An artifact's id is a plain file name, as upload_artifact returns, "
                f"not {artifact_id!r}."
            )
        return self._folder / artifact_id

    def _not_found(self, artifact_id: str) -> ArtifactNotFound:
        return ArtifactNotFound(f"{self._folder} holds no artifact {artifact_id!r}.")


def write_atomically(path: Path, content: BinaryIO) -> None:
    """Write a file, which appears only once all of it is on the disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
