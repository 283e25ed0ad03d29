"""Upswing's log, which prints one line per trial to standard error unless told otherwise."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, WARN, WARNING

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "WARN",
    "WARNING",
    "disable_default_handler",
    "disable_propagation",
    "enable_default_handler",
    "enable_propagation",
    "get_logger",
    "get_verbosity",
    "set_verbosity",
]


class _StderrHandler(logging.Handler):
    """Looks up ``sys.stderr`` for each line, because a progress bar replaces it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


_root = logging.getLogger("upswing")
_handler = _StderrHandler()
_handler.setFormatter(logging.Formatter("[%(levelname).1s %(asctime)s] %(message)s"))


def get_logger(name: str) -> logging.Logger:
    """The standard logger of this name. Those under ``upswing`` follow the settings here."""
    return logging.getLogger(name)


def get_verbosity() -> int:
    """The lowest level that is logged."""
    return _root.getEffectiveLevel()


def set_verbosity(verbosity: int) -> None:
    """Log this level and above. ``WARNING`` hides the line per trial."""
    _root.setLevel(verbosity)


@contextmanager
def quiet() -> Iterator[None]:
    """Log nothing below a warning inside the block."""
    usual = _root.level
    _root.setLevel(max(usual, WARNING))
    try:
        yield
    finally:
        _root.setLevel(usual)


def enable_default_handler() -> None:
    """Print the log to standard error, as at the start."""
    _root.addHandler(_handler)


def disable_default_handler() -> None:
    """Stop printing the log to standard error."""
    _root.removeHandler(_handler)


def enable_propagation() -> None:
    """Pass the log on to the handlers of Python's root logger."""
    _root.propagate = True


def disable_propagation() -> None:
    """Keep the log from Python's root logger, as at the start."""
    _root.propagate = False


set_verbosity(INFO)
enable_default_handler()
disable_propagation()
