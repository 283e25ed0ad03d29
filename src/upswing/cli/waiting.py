"""Showing on a terminal that a command is still at work."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Timer

from upswing.numerics import progress

PATIENCE = 1.0
"""Seconds before anything is shown. The command has also had to start."""


@contextmanager
def waiting(words: str) -> Iterator[None]:
    """Show these words, the time and any progress while a slow block runs, and then wipe them.

    The block may write to standard error, but not to standard output.
    """
    if not sys.stderr.isatty():
        yield
        return
    began = time.monotonic()
    steps = ""

    def watch(done: int, total: int) -> None:
        nonlocal steps
        steps = f", {done} of {total}" if total > 1 else ""

    def show() -> None:
        from rich.console import Console
        from rich.live import Live

        live = Live(
            console=Console(file=sys.stderr, soft_wrap=True, highlight=False),
            get_renderable=lambda: f"{words}{steps} ({time.monotonic() - began:.0f} s)",
            transient=True,
            redirect_stdout=False,
        )
        live.start(refresh=True)
        shown.callback(live.stop)

    timer = Timer(PATIENCE, show)
    with ExitStack() as shown, progress.watched(watch):
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
