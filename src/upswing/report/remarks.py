"""A campaign's remarks about its table, kept for a page as well as logged."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from upswing.campaign.remarks import logger

REMARKS = "remarks"
"""The system attribute in which the study of a table has them."""


@contextmanager
def collected_remarks() -> Iterator[list[str]]:
    """A list that gets each remark which this thread makes inside the block, once."""
    remarks: list[str] = []
    thread = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.getMessage() not in remarks:
            remarks.append(record.getMessage())
        return True

    logger.filters.insert(0, collect)  # A command's own filter lets nothing through to later ones.
    try:
        yield remarks
    finally:
        logger.removeFilter(collect)
