"""Exceptions with a meaning of their own. Bad input raises ``ValueError`` or ``TypeError``."""


class UpswingError(Exception):
    """The base of Upswing's own exceptions."""


OptunaError = UpswingError
"""Optuna's name for the base class."""


class TrialPruned(UpswingError):
    """Raise this in an objective to abandon the trial. The study goes on."""


class DuplicatedStudyError(UpswingError):
    """The storage already holds a study of this name."""


class CampaignError(UpswingError, ValueError):
    """A campaign file or a table cannot be used. The message says where, and why."""


class StorageInternalError(UpswingError):
    """The database is unreachable, full, damaged or of a newer format."""


class UpdateFinishedTrialError(UpswingError, RuntimeError):
    """A finished trial was asked for a new parameter, or given an attribute or a result."""


class ExperimentalWarning(Warning):
    """Optuna scripts often silence this warning. Upswing never gives it."""


def missing_extra(feature: str, extra: str) -> ImportError:
    return ImportError(f"{feature} needs the extra {extra!r}: pip install 'upswing[{extra}]'.")
