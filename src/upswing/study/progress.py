"""The progress bar, in a terminal or a notebook."""

import html
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from upswing.history import History
from upswing.storages.journal import Journal

_Draw = Callable[[float, str], None]
"""A function of the share that is spent, and the words beside the bar."""
_REDRAW = 0.25
"""Seconds between updates of a notebook, whose server drops output that comes too fast."""


@contextmanager
def progress_bar(
    journal: Journal, n_trials: int | None, max_cost: float | None, has_end: bool
) -> Iterator[Callable[[int, float], None]]:
    """Draw a bar. Yields a function of the trials done and the share spent."""

    def words(count: int) -> str:
        done = f"{count} trials" if n_trials is None else f"{count}/{max(n_trials, 0)} trials"
        with journal.reading() as history:
            return done + _cost(history, max_cost) + _best_so_far(history)

    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    bar = _in_notebook if hasattr(shell, "kernel") else _in_terminal
    with bar(words(0), has_end) as draw:
        yield lambda count, spent: draw(min(spent, 1.0), words(count))


@contextmanager
def _in_terminal(first: str, has_end: bool) -> Iterator[_Draw]:
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True, soft_wrap=True),
        # Printed lines go above the bar, unless the user has sent them to a file.
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(first, total=1.0 if has_end else None)
    with bar:
        yield lambda share, words: bar.update(task, completed=share, description=words)


@contextmanager
def _in_notebook(first: str, has_end: bool) -> Iterator[_Draw]:
    """One output that is replaced in place. Rich's own bar would need ipywidgets."""
    from IPython.display import display

    began = time.monotonic()
    shown = 0.0
    latest = (0.0, first)

    def content() -> dict[str, str]:
        share, words = latest
        elapsed = time.monotonic() - began
        words += f", {timedelta(seconds=round(elapsed))}"
        if 0 < share < 1:
            words += f", {math.ceil(elapsed * (1 / share - 1) / 60):,} min left"
        bar = f'<progress value="{share:.4f}"></progress> ' if has_end else ""
        return {"text/html": bar + html.escape(words), "text/plain": words}

    output = display(content(), raw=True, display_id=True)
    timer: threading.Timer | None = None

    def show() -> None:
        nonlocal shown
        shown = time.monotonic()
        output.update(content(), raw=True)

    def draw(share: float, words: str) -> None:
        nonlocal latest, timer
        latest = share, words
        if time.monotonic() - shown >= _REDRAW:
            show()
        elif timer is None or not timer.is_alive():  # The next trial may take hours.
            timer = threading.Timer(_REDRAW, show)
            timer.start()

    try:
        yield draw
    finally:
        if timer is not None:
            timer.cancel()
            timer.join()
        show()


def _cost(history: History, max_cost: float | None) -> str:
    limit = "" if max_cost is None else f" of {max_cost:.4g}"
    return f", cost {history.costs.spent:.4g}{limit}" if history.costs.count else ""


def _best_so_far(history: History) -> str:
    if not history.directions:
        return f", {len(history.outcomes.pareto_front())} within the limits"
    if len(history.directions) > 1:
        return f", {len(history.outcomes.pareto_front())} on the Pareto front"
    best = history.outcomes.best
    return "" if best is None else f", best {best.value:.6g} (trial {best.number})"
