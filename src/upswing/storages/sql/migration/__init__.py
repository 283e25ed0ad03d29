"""All that knows formats 1 and 2: reading them as they are, and rewriting them as format 3."""

from upswing.storages.sql.migration.tables import OlderFormats

__all__ = ["OlderFormats"]
