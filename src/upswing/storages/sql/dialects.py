"""What differs between SQLite and PostgreSQL: connecting, locking, durability and errors."""

import os
import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from upswing.exceptions import missing_extra
from upswing.storages.sql import urls
from upswing.storages.synced import sync_service

_LOCAL_DISKS = {
    *("apfs", "bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "hfs"),
    *("ntfs", "overlay", "refs", "tmpfs", "xfs", "zfs"),
}


class Dialect(ABC):
    """One kind of database, and the state of one connection to it."""

    url: URL
    connect_args: dict[str, Any]
    now: str
    """The database's own clock, in seconds, as SQL."""
    in_memory = False
    stays_open = True
    """Whether the connection may be kept between transactions."""

    def url_to_open(self) -> URL:
        """The URL for a connection that is about to be made."""
        return self.url

    def is_outdated(self) -> bool:
        """Whether the database has changed in a way that the last connection could not follow."""
        return False

    def prepare(self, connection: Connection) -> None:  # noqa: B027
        """Set up a new connection."""

    @abstractmethod
    def begin(self, connection: Connection, write: bool) -> None:
        """Set up a transaction."""

    @abstractmethod
    def lock_schema(self, connection: Connection) -> None:
        """Keep everyone else from creating tables or studies until the transaction ends."""

    @abstractmethod
    def is_transient(self, error: DBAPIError, has_connected: bool) -> bool:
        """Whether waiting may cure the error."""

    def may_exist(self) -> bool:
        """False if the database is a file that is not there."""
        return True

    def file(self) -> Path | None:
        """The database's file, if it is one."""
        return None

    def checkpoint(self, connection: Connection) -> None:  # noqa: B027
        """Leave all that is committed in the main file, for someone who copies only that one."""


class Sqlite(Dialect):
    """SQLite, with a write-ahead log (WAL) where that is safe and a rollback journal elsewhere.

    A WAL is unsafe over a network, in a folder that is synced, and in the versions that
    `has_safe_wal` rules out. The mode belongs to the file. Only a new file is given a WAL, and any
    writer for whom it is unsafe takes it away. That needs the file to itself. Until then, such a
    writer closes the file after each transaction, and makes checkpoints only while it keeps other
    writers out.
    """

    now = "(julianday('now') - 2440587.5) * 86400"

    def __init__(self, url: URL) -> None:
        # Waits are short and repeated, because Ctrl-C cannot end one.
        self.connect_args = {"timeout": 0.5, "check_same_thread": False}
        self.in_memory = url.database in (None, "", ":memory:")
        self._path = None if self.in_memory or "uri" in url.query else Path(url.database or "")
        self._is_local = True
        self._wants_wal = has_safe_wal(sqlite3.sqlite_version_info)
        if self._path is not None:
            self._path = self._path.expanduser().resolve()  # The objective may change folder.
            self._is_local = _is_local(self._path)
            self._wants_wal &= self._is_local and not sync_service(self._path)
            url = url.set(database=str(self._path))
        self.url = url
        self._mode = ""
        self._archived_as: tuple[object, ...] | None = None
        """The file's `_fingerprint`, if the last connection took it to be immutable."""

    def url_to_open(self) -> URL:
        self._archived_as = None
        if self._path is None or not _is_archived(self._path):
            return self.url
        self._archived_as = _fingerprint(self._path)
        return self.url.set(database=self._path.as_uri(), query={"uri": "true", "immutable": "1"})

    def is_outdated(self) -> bool:
        if self._path is None or self._archived_as is None:
            return False
        return self._archived_as != _fingerprint(self._path)

    def may_exist(self) -> bool:
        return self._path is None or self._path.exists()

    def file(self) -> Path | None:
        return self._path

    def prepare(self, connection: Connection) -> None:
        is_in_use = self._path is not None and Path(f"{self._path}-wal").exists()
        _pragma(connection, "synchronous = EXTRA")
        _pragma(connection, "fullfsync = ON")  # On macOS, fsync stops at the drive's cache.
        if not self._wants_wal:
            _pragma(connection, "wal_autocheckpoint = 0")
        if is_in_use and not self._is_local and os.access(self._path or "", os.W_OK):
            _pragma(connection, "journal_mode = DELETE")  # Another machine's WAL cannot be read.
        self._note_mode(connection)

    def begin(self, connection: Connection, write: bool) -> None:
        if not write or self.in_memory or (self._wants_wal and self._mode == "wal"):
            return
        if self._wants_wal and self._path is not None and not _pragma(connection, "schema_version"):
            _pragma(connection, "journal_mode = WAL")
        self._note_mode(connection)
        if self._mode == "delete" or not self.stays_open:
            try:
                # This is the fastest rollback journal, because its file is used again.
                _pragma(connection, "journal_mode = PERSIST")
            except DBAPIError as error:
                if not (self._is_local and self.is_transient(error, True)):
                    raise
            self._note_mode(connection)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def is_transient(self, error: DBAPIError, has_connected: bool) -> bool:
        code = getattr(error.orig, "sqlite_errorcode", 0) % 256
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)

    def checkpoint(self, connection: Connection) -> None:
        with suppress(DBAPIError):  # What is committed is safe anyway.
            if self._mode == "persist":
                _pragma(connection, "journal_mode = DELETE")  # Removes the journal's file.
            elif self._mode == "wal" and self._wants_wal:
                _pragma(connection, "wal_checkpoint(PASSIVE)")
            elif self._mode == "wal":
                # A FULL checkpoint will not do: it goes on without the lock if that is busy.
                with connection.engine.connect() as guard:
                    self.lock_schema(guard)
                    _pragma(connection, "wal_checkpoint(PASSIVE)")

    def _note_mode(self, connection: Connection) -> None:
        self._mode = _pragma(connection, "journal_mode")
        is_unsafe = self._mode == "wal" and not self._wants_wal
        self.stays_open = not is_unsafe and self._archived_as is None


class Postgres(Dialect):
    """PostgreSQL. Nothing outlasts a transaction, so a pooler may hand the session to others."""

    now = "extract(epoch FROM clock_timestamp())"

    def __init__(self, url: URL) -> None:
        try:
            import psycopg  # noqa: F401
        except ImportError as error:
            raise missing_extra("PostgreSQL", "postgres") from error
        self.url = url.set(drivername="postgresql+psycopg")
        defaults = {
            "client_encoding": "utf8",  # A SQL_ASCII database would give bytes for text.
            # A link that goes silent is dropped soon, so a heartbeat is back as soon as it is.
            "connect_timeout": 10,
            "keepalives_idle": 5,
            "keepalives_interval": 1,
            "tcp_user_timeout": 10_000,
        }
        if "," in ",".join(url.normalized_query.get("host", ())):
            defaults["target_session_attrs"] = "read-write"  # The others are standby servers.
        self.connect_args = {key: value for key, value in defaults.items() if key not in url.query}
        self.connect_args["prepare_threshold"] = None

    def begin(self, connection: Connection, write: bool) -> None:
        # A worker that is paused in mid-transaction must not hold the others up.
        connection.exec_driver_sql(
            "SET LOCAL idle_in_transaction_session_timeout = '20s';"
            "SET LOCAL synchronous_commit = on"
        )

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('upswing'))")

    def is_transient(self, error: DBAPIError, has_connected: bool) -> bool:
        state = getattr(error.orig, "sqlstate", None)
        if state is None and type(error.orig).__name__ in ("OperationalError", "ConnectionTimeout"):
            return has_connected  # A first failure is more likely a wrong address or password.
        transient = ("08", "40", "57", "25P03", "53300", "55P03")
        return error.connection_invalidated or (state or "").startswith(transient)


def dialect_of(text: str | URL) -> Dialect:
    """The dialect of a database URL."""
    url = urls.parse(text)
    return Sqlite(url) if url.get_backend_name() == "sqlite" else Postgres(url)


def has_safe_wal(version: tuple[int, ...]) -> bool:
    """Whether this SQLite is free of the WAL-reset bug, in which a checkpoint loses commits."""
    backported = {(3, 44): 6, (3, 50): 7}
    return version >= (3, 51, 3) or version[2] >= backported.get((version[0], version[1]), 1000)


def _pragma(connection: Connection, text: str) -> Any:
    result = connection.exec_driver_sql(f"PRAGMA {text}")
    return result.scalar() if result.returns_rows else None


def _is_archived(path: Path) -> bool:
    """Whether a read-only file has a WAL that nobody is using.

    To read it as usual, SQLite would make two files beside it that it could not remove. So it is
    opened as immutable, for one transaction, which is repeated if a writer has come meanwhile.
    """
    if not path.exists() or os.access(path, os.W_OK) or Path(f"{path}-wal").exists():
        return False
    # Without locks SQLite refuses just the files with a WAL. Opening the file to read its header
    # would drop the locks of this process's other connections.
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&nolock=1", uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN
    return False


def _fingerprint(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _is_local(path: Path) -> bool:
    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    mounts.sort(key=lambda mount: len(mount.mountpoint))
    return bool(mounts) and mounts[-1].fstype.lower() in _LOCAL_DISKS
