"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from upswing.storages.journal import Journal


@contextmanager
def progress_bar(
    journal: Journal, n_trials: int | None, has_end: bool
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
    task = bar.add_task("", total=1.0 if has_end else None)

    def show(count: int, spent: float) -> None:
        done = f"{count} trials" if n_trials is None else f"{count}/{n_trials} trials"
        bar.update(
            task,
            completed=min(spent, 1.0),
            description=done + _cost(journal) + _best_so_far(journal),
        )

    show(0, 0.0)
    with bar:
        yield show


def _cost(journal: Journal) -> str:
    with journal.reading(fresh=False) as history:
        costs = history.costs
        limit = "" if costs.limit is None else f" of {costs.limit:.4g}"
        return f", cost {costs.spent:.4g}{limit}" if costs.count else ""


def _best_so_far(journal: Journal) -> str:
    with journal.reading() as history:
        if len(history.directions) > 1:
            return f", {len(history.outcomes.pareto_front())} on the Pareto front"
        best = history.outcomes.best
        return "" if best is None else f", best {best.value:.6g} (trial {best.number})"
