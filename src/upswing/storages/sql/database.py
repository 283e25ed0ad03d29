"""A connection that waits out locks and outages, survives a fork, and keeps its password secret."""

import math
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from upswing.exceptions import StorageInternalError
from upswing.logging import get_logger
from upswing.storages.sql import urls
from upswing.storages.sql.dialects import Dialect

Result = TypeVar("Result")

_logger = get_logger(__name__)
_jitter = random.Random()
_FIRST_WARNING = 5.0
_POOL_OPTIONS = ("pool_size", "max_overflow", "pool_timeout", "poolclass")
"""Optuna's users pass these for its many connections. One connection is within any such limit."""


class _OutdatedError(Exception):
    """The database has changed under a transaction that took it to be immutable."""


class Database:
    """One connection, which threads take in turns."""

    def __init__(self, dialect: Dialect, engine_kwargs: Mapping[str, Any], patience: float) -> None:
        self.dialect = dialect
        self.name = urls.public_name(dialect.url)
        options = {key: value for key, value in engine_kwargs.items() if key not in _POOL_OPTIONS}
        options["connect_args"] = dialect.connect_args | options.get("connect_args", {})
        self._secrets = [*urls.secrets(dialect.url), options["connect_args"].get("password")]
        self._engine_for = cache(partial(create_engine, poolclass=NullPool, **options))
        self._engine_for(dialect.url)  # Wrong options are refused at once.
        self.patience = patience
        self._lock = threading.RLock()
        self._open: list[Connection] = []
        self._has_connected = False
        weakref.finalize(self, _close, self._open)
        _databases.add(self)

    def run(
        self,
        work: Callable[[Connection], Result],
        *,
        write: bool = False,
        checkpoint: bool = False,
        at_most: float = math.inf,
    ) -> Result:
        """Do the work in one transaction, and do it again after a lock or a lost connection.

        Args:
            write: Whether the work changes the database.
            checkpoint: Afterwards, move SQLite's write-ahead log into its main file.
            at_most: Seconds to keep trying, if fewer than the usual patience.
        """
        started = time.monotonic()
        pause = 0.01
        warn_at = _FIRST_WARNING
        while True:
            try:
                return self._attempt(work, write, checkpoint)
            except _OutdatedError:
                continue
            except DBAPIError as error:
                cause = self._scrubbed(str(error.orig).strip())
                is_transient = self.dialect.is_transient(error, self._has_connected)
            waited = time.monotonic() - started
            if not is_transient or waited >= min(self.patience, at_most):
                raise self.error(f"cannot be used: {cause}")
            if waited >= warn_at:
                _logger.warning("Waiting for the database %s: %s", self.name, cause)
                warn_at *= 4
            time.sleep(pause * _jitter.uniform(0.5, 1))
            pause = min(2 * pause, 2.0)

    def takes_connections(self) -> bool:
        """Whether one more client could connect now."""
        with self._lock, suppress(DBAPIError), self._engine_for(self.dialect.url).connect():
            return True
        return False

    def error(self, complaint: str) -> StorageInternalError:
        """An error that names the database."""
        return StorageInternalError(f"The database {self.name} {complaint}")

    def suspend(self) -> None:
        """Close the connection, and keep other threads from opening one until `resume`."""
        self._lock.acquire()
        if not self.dialect.in_memory:
            _close(self._open)

    def resume(self) -> None:
        self._lock.release()

    def _attempt(
        self, work: Callable[[Connection], Result], write: bool, checkpoint: bool
    ) -> Result:
        with self._lock:
            try:
                connection = self._open[0] if self._open else self._connect()
                self.dialect.begin(connection, write)
                try:
                    result = work(connection)
                finally:
                    if self.dialect.is_outdated():  # Not even an error is to be trusted.
                        raise _OutdatedError
                connection.commit()
                if checkpoint:
                    self.dialect.checkpoint(connection)
                if not self.dialect.stays_open:
                    _close(self._open)
                return result
            except BaseException:
                if not self.dialect.in_memory:
                    _close(self._open)
                elif self._open:
                    self._open[0].rollback()
                raise

    def _connect(self) -> Connection:
        connection = self._engine_for(self.dialect.url_to_open()).connect()
        self._open.append(connection)
        self._has_connected = True
        self.dialect.prepare(connection)
        connection.commit()
        return connection

    def _scrubbed(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            text = text.replace(str(secret), "***")
        return text


def _close(connections: list[Connection]) -> None:
    while connections:
        with suppress(DBAPIError):
            connections.pop().close()


_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    """A child that inherits an open SQLite file believes it holds locks that it does not."""
    _forking.held = sorted(_databases, key=id)
    for database in _forking.held:
        database.suspend()


def _after_fork() -> None:
    while _forking.held:
        _forking.held.pop().resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
