"""Where the logs of studies are kept."""

from upswing.storages.base import BaseStorage
from upswing.storages.memory import InMemoryStorage

__all__ = ["BaseStorage", "InMemoryStorage"]
