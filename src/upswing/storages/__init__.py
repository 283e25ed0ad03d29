"""Storages, which keep the event logs of studies in memory, SQLite or PostgreSQL."""

from typing import TYPE_CHECKING, Any

from upswing.missing import refuse
from upswing.storages.base import BaseStorage
from upswing.storages.memory import InMemoryStorage

if TYPE_CHECKING:
    from upswing.storages.sql.storage import RDBStorage

__all__ = ["BaseStorage", "InMemoryStorage", "RDBStorage", "get_storage"]


def get_storage(storage: str | BaseStorage | None) -> BaseStorage:
    """A storage as it is, the one behind a database URL, or for None a new one in memory."""
    if storage is None or isinstance(storage, BaseStorage):
        return storage or InMemoryStorage()
    if not isinstance(storage, str):
        kind = type(storage).__name__
        raise TypeError(f"storage must be a URL such as 'sqlite:///study.db', not a {kind}.")
    from upswing.storages.sql.storage import RDBStorage

    return RDBStorage(storage)


def __getattr__(name: str) -> Any:
    """SQLAlchemy is slow to import, so it waits until a database is used."""
    if name != "RDBStorage":
        refuse(__name__, name)
    from upswing.storages.sql.storage import RDBStorage

    return RDBStorage
