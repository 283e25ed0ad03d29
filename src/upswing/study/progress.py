"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from upswing.study.study import Study


@contextmanager
def progress_bar(
    study: "Study", n_trials: int | None, timeout: float | None
) -> Iterator[Callable[[int, float], None]]:
    """Draw a bar on standard error. Yields a function of the trials done and the share spent."""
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
    task = bar.add_task("", total=None if n_trials is None and timeout is None else 1.0)

    def show(count: int, spent: float) -> None:
        done = f"{count} trials" if n_trials is None else f"{count}/{n_trials} trials"
        bar.update(task, completed=min(spent, 1.0), description=done + _best_so_far(study))

    show(0, 0.0)
    with bar:
        yield show


def _best_so_far(study: "Study") -> str:
    with study._journal.reading() as history:
        if not (front := history.outcomes.front):
            return ""
        if len(history.directions) > 1:
            return f", {len(front)} on the Pareto front"
        return f", best {front[0].value:.6g} (trial {front[0].number})"
