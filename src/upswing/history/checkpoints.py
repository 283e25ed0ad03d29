"""Where checkpoints are kept: ``ROOT/STUDY/TRIAL``, by the first trial of each chain."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

ROOT = "checkpoint_root"
"""The system attribute of a study that holds the root, if the user chose one."""


def default_root() -> Path:
    """The root for a storage that is no file. It stays put if the objective changes folder."""
    root = Path("upswing-checkpoints")
    with suppress(FileNotFoundError):  # The working directory may have been deleted.
        return root.absolute()
    return root


def folder_name(study_name: str, seed: int, identity: str | None) -> str:
    """A name that any file system takes, and that no other study has."""
    readable = "-".join(re.findall(r"[A-Za-z0-9_]+", study_name))[:40] or "study"
    digest = hashlib.sha256(ascii((study_name, seed, identity)).encode()).hexdigest()
    return f"{readable}-{digest[:12]}"
