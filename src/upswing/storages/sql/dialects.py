"""What differs between SQLite and PostgreSQL."""

import os
import sqlite3
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from upswing.exceptions import missing_extra

_LOCAL_DISKS = {
    *("apfs", "bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "hfs"),
    *("ntfs", "overlay", "refs", "tmpfs", "xfs", "zfs"),
}


class Dialect(ABC):
    url: URL
    connect_args: dict[str, Any]
    now: str
    """The database's own clock, in seconds, as SQL."""
    in_memory = False

    @abstractmethod
    def prepare(self, connection: Connection) -> None:
        """Set up a new connection."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Begin a transaction in which no one else creates tables."""

    @abstractmethod
    def is_passing(self, error: DBAPIError, has_connected: bool) -> bool:
        """Whether waiting may cure the error."""

    def may_exist(self) -> bool:
        return True

    def settle(self, connection: Connection) -> None:  # noqa: B027
        """Called after a result has been committed."""


class Sqlite(Dialect):
    """On a local disk, it uses a write-ahead log. Over a network, that would corrupt the file."""

    now = "(julianday('now') - 2440587.5) * 86400"

    def __init__(self, url: URL) -> None:
        # Waits are short and repeated, because Ctrl-C cannot end one.
        self.connect_args = {"timeout": 0.5, "check_same_thread": False}
        self.in_memory = url.database in (None, "", ":memory:")
        self._path = None if self.in_memory or "uri" in url.query else Path(url.database or "")
        if self._path is not None:
            self._path = self._path.expanduser().resolve()  # The objective may change folder.
            url = url.set(database=str(self._path))
            if _is_archived(self._path):
                query = {"uri": "true", "immutable": "1"}
                url = url.set(database=self._path.as_uri(), query=query)
        self.url = url
        self._logs_ahead = False

    def may_exist(self) -> bool:
        return self._path is None or self._path.exists()

    def prepare(self, connection: Connection) -> None:
        run = connection.exec_driver_sql
        run("PRAGMA synchronous = EXTRA")
        mode = run("PRAGMA journal_mode").scalar()
        if self._path is not None and os.access(self._path, os.W_OK):
            is_new = not run("SELECT count(*) FROM sqlite_master").scalar()
            if is_new or mode == "wal":
                wanted = "wal" if _is_local(self._path) else "delete"
                mode = run(f"PRAGMA journal_mode = {wanted}").scalar()
        self._logs_ahead = mode == "wal"

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def is_passing(self, error: DBAPIError, has_connected: bool) -> bool:
        code = getattr(error.orig, "sqlite_errorcode", 0) % 256
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)

    def settle(self, connection: Connection) -> None:
        """Move the log into the main file, for someone who copies only that one."""
        if self._logs_ahead:
            with suppress(DBAPIError):  # The result is safe in the log anyway.
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()


class Postgres(Dialect):
    now = "extract(epoch FROM clock_timestamp())"

    def __init__(self, url: URL) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError as error:
            raise missing_extra("PostgreSQL", "postgres") from error
        self.url = url.set(drivername="postgresql+psycopg")
        # With these, a server that vanishes is an error within a minute, and not a wait for ever.
        defaults = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
        self.connect_args = {key: value for key, value in defaults.items() if key not in url.query}

    def prepare(self, connection: Connection) -> None:
        # A worker that is paused in mid-write must not hold the others up.
        connection.exec_driver_sql("SET idle_in_transaction_session_timeout = '20s'")
        connection.exec_driver_sql("SET synchronous_commit = on")

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('upswing'))")

    def is_passing(self, error: DBAPIError, has_connected: bool) -> bool:
        state = getattr(error.orig, "sqlstate", None)
        if state is None and type(error.orig).__name__ in ("OperationalError", "ConnectionTimeout"):
            return has_connected  # A first failure is more likely a wrong address or password.
        passing = ("08", "40", "57", "25P03", "53300", "55P03")
        return error.connection_invalidated or (state or "").startswith(passing)


def dialect_of(text: str | URL) -> Dialect:
    """No message repeats the text, which may hold a password."""
    forms = "Use 'sqlite:///study.db' or 'postgresql://user:password@host/database'."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None:
        raise ValueError(f"The storage is not a database URL. {forms}")
    if (backend := url.get_backend_name()) == "sqlite":
        if url.host or url.username:
            raise ValueError(f"A SQLite URL has three slashes before its path. {forms}")
        return Sqlite(url)
    if backend not in ("postgresql", "postgres"):
        raise ValueError(f"Upswing stores studies in SQLite or PostgreSQL, not {backend}. {forms}")
    if isinstance(text, str) and text.partition("://")[2].count("@") > 1 + (
        url.username or ""
    ).count("@"):
        raise ValueError("The storage URL has more than one @. In a password, write it as %40.")
    return Postgres(url)


def _is_archived(path: Path) -> bool:
    """In a read-only folder, SQLite cannot make the files that it shares with writers."""
    is_closed = path.exists() and not path.with_name(f"{path.name}-wal").exists()
    return is_closed and not os.access(path.parent, os.W_OK) and not os.access(path, os.W_OK)


def _is_local(path: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    mounts.sort(key=lambda mount: len(mount.mountpoint))
    return bool(mounts) and mounts[-1].fstype.lower() in _LOCAL_DISKS
