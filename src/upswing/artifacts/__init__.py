"""Artifacts: files, such as checkpoints, that are kept with a trial or a study."""

from typing import TYPE_CHECKING

from upswing.artifacts import exceptions
from upswing.artifacts.stores import ArtifactStore, FileSystemArtifactStore
from upswing.artifacts.transfer import (
    ArtifactMeta,
    download_artifact,
    get_all_artifact_meta,
    upload_artifact,
)
from upswing.missing import refusing

__all__ = [
    "ArtifactMeta",
    "ArtifactStore",
    "FileSystemArtifactStore",
    "download_artifact",
    "exceptions",
    "get_all_artifact_meta",
    "upload_artifact",
]

if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)
