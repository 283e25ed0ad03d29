"""The page as a file: written once, or kept current with no server.

A page that was opened from a file cannot fetch, but it can load scripts. So a watched page has two
beside it: one with the last few seconds' changes, and one with everything, for a page that has
fallen further behind.
"""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from upswing.campaign import writing
from upswing.report.feed import REST, Feed
from upswing.report.page import assemble, packed
from upswing.report.readers import Reader, cause_of, follow

_PAUSE = 0.5
_RECENT = 20
"""For how many pauses a change counts as recent."""


def write(path: Path, feed: Feed) -> None:
    """Write a page that will not change."""
    feed.fit(wait=True)
    writing.replace(path, assemble(feed.since(), {"written": time.time()}).encode())


def watch(path: Path, reader: Reader, feed: Feed, remark: Callable[[str], None]) -> NoReturn:
    """Keep a page current until interrupted, and then leave one that will not change."""
    recent = Path(f"{path}.recent.js")
    whole = Path(f"{path}.all.js")
    link = {"script": quote(os.fsencode(path.name))}
    versions = deque[int](maxlen=_RECENT)
    written = 0  # The version that the page itself holds.
    rest_until = 0.0
    said = None
    try:
        while True:
            problem = follow(reader, None, feed)
            feed.fit()
            versions.append(feed.version)
            try:
                if written:
                    news = feed.since(min(written, versions[0])) | {"now": time.time()}
                    _write_script(recent, packed(news))
                if feed.version > written and time.monotonic() >= rest_until:
                    started = time.thread_time()
                    update = feed.since()
                    data = packed(update)
                    _write_script(whole, data)
                    writing.replace(path, assemble(update, link, data).encode())
                    written = feed.version
                    rest_until = time.monotonic() + REST * (time.thread_time() - started)
            except OSError as error:  # On Windows, a browser that reads a file locks it.
                if not written:
                    raise
                problem = cause_of(error)
            if problem and problem != said:
                remark(problem)
            said = problem
            time.sleep(_PAUSE)
    finally:
        # These go first, since a second Ctrl-C may cut the last fit short.
        for script in (recent, whole):
            with suppress(OSError):
                script.unlink()
        if written:
            follow(reader, None, feed)
            write(path, feed)


def _write_script(path: Path, data: str) -> None:
    writing.replace(path, f'upswingUpdate = "{data}";\n'.encode())
