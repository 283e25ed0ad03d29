"""The exception of an artifact store, where Optuna has it."""

from upswing.exceptions import UpswingError


class ArtifactNotFound(UpswingError):
    """The store holds no artifact of this id."""
