"""What a terminal shows while a program is tuned: each job, and the best so far."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from upswing.campaign.placeholders import as_text
from upswing.campaign.program import Job, Program
from upswing.history import FrozenTrial, History, TrialState
from upswing.study import Study

_REDRAW = 1.0


@contextmanager
def watching(study: Study, program: Program, trials: int | None) -> Iterator[None]:
    """Keep a table below the log, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.cells import set_cell_size
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def view() -> Text:
        rows = [_cells(job) for job in program.jobs.copy().values()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(filter(None, map(str.ljust, row, widths))) for row in rows]
        with study.reading() as history:
            lines += [_tally(history, trials), standing(history)]
        printable = ("".join(filter(str.isprintable, line)) for line in lines)
        return Text(
            "\n".join(set_cell_size(line, console.width - 1).rstrip() for line in printable)
        )

    def refresh() -> None:
        # Rich must not call `view` under its lock, which threads that hold the study's wait for.
        with suppress(OSError):  # The terminal has been closed.
            while not ended.wait(_REDRAW):
                live.update(view(), refresh=True)

    ended = threading.Event()
    console = Console(stderr=True, soft_wrap=True)
    live = Live(view(), console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    thread = threading.Thread(target=refresh, daemon=True)
    with live:
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


def standing(history: History) -> str:
    """A sentence about the best trial so far, and how the baseline did."""
    front = history.outcomes.pareto_front()
    objectives = history.problem.objectives
    if not front:
        return "No trial is best yet."
    baseline = _baseline_trial(history)
    if len(objectives) != 1:
        words = (
            f"Trials {'on the Pareto front' if objectives else 'within the limits'}: {len(front)}."
        )
        if baseline is not None:
            words += f" The baseline is {'' if baseline in front else 'not '}among them."
        return words
    best = history.outcomes.best or front[0]
    words = f"Best so far: {objectives[0].name} = {best.value:.6g}, in trial {best.number}"
    if baseline is None:
        return f"{words}."
    if baseline.number == best.number:
        return f"{words}, which is the baseline."
    return f"{words}, against {baseline.value:.6g} for the baseline."


def _baseline_trial(history: History) -> FrozenTrial | None:
    """The complete trial that is the baseline, or continues it."""
    baseline = history.problem.baseline
    complete = history.roster.select([TrialState.COMPLETE], copied=False) if baseline else []
    return next((t for t in complete if history.own_values(t.number) == baseline), None)


def _cells(job: Job) -> list[str]:
    device = job.trial.device
    last = job.readings.leading.last
    return [
        f"Trial {job.trial.number}",
        "" if device is None else f"GPU {device}",
        str(timedelta(seconds=round(time.monotonic() - job.began))),
        "stopping" if job.is_stopping else f"step {job.step}" if job.step else "running",
        "" if last is None else f"{last.value:.5g}",
        " ".join(f"{name}={_short(value)}" for name, value in job.params.items()),
    ]


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else as_text(value)


def _tally(history: History, trials: int | None) -> str:
    counts = history.roster.counts
    failed = counts[TrialState.FAIL] - int(history.roster.discarded.sum())
    words = f"{counts[TrialState.COMPLETE]} complete, {counts[TrialState.PRUNED]} stopped early"
    words += f" and {failed} failed" + ("" if trials is None else f", of {trials} trials")
    costs = history.costs
    if costs.count:
        words += f". Cost: {costs.spent:,.6g}" + (f" of {costs.limit:,.6g}" if costs.limit else "")
    return f"{words}."
