"""What each mechanism of the default sampler is worth, on the tuning part.

    python -m benchmarks.ablation --data FOLDER --again
    python -m benchmarks.ablation --data FOLDER --without NAME --only cheap --trials 20

Each mechanism is switched off in turn, by patching the sampler. A share under 0.5 means that the
sampler does worse without it. Only a run of the whole part is saved for the docs.
"""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from unittest import mock

from benchmarks import records, search
from benchmarks.markdown import Row, table
from benchmarks.suite import SUITES, Problem, is_real
from benchmarks.suite.runs import Series, length

DEFAULT = Series("upswing", "default")


def without_step(name: str) -> AbstractContextManager:
    """Take a step out of the policy's schedule."""
    steps = import_module("upswing.samplers.gp.steps")
    others = tuple(step for step in steps.STEPS if step.name != name)
    if len(others) == len(steps.STEPS):
        raise ValueError(f"The policy has no step called {name!r}.")
    return mock.patch.object(steps, "STEPS", others)


MECHANISMS: dict[str, Callable[[], AbstractContextManager]] = {}
"""By name, a function whose result switches the mechanism off inside a ``with`` block."""


def _series(mechanism: str) -> Series:
    return Series("upswing", "without-" + mechanism.replace(" ", "-"))


def _row(mechanism: str, problems: list[Problem], seeds: int, trials: int | None) -> Row:
    series = _series(mechanism)
    real = [problem for problem in problems if is_real(problem)]
    others = [problem for problem in problems if not is_real(problem)]

    def won(part: list[Problem], after: int | None) -> str:
        return search.duels(part, DEFAULT, series, seeds, after).won

    row: Row = {"Without": mechanism}
    for stage, after in search.STAGES.items():
        row[f"Real tasks, {stage}"] = won(real, after)
    row["Other problems"] = won(others, trials)

    kinds = {problem.kind: search.matching(problem.kind, problems) for problem in problems}
    worst = min(
        kinds, key=lambda kind: search.duels(kinds[kind], DEFAULT, series, seeds, trials).share
    )
    row["Its worst kind"] = f"{worst}: {won(kinds[worst], trials)}"
    row["Runs that change"] = f"{_changed(series, problems, seeds, trials):.0%}"
    return row


def _changed(series: Series, problems: list[Problem], seeds: int, trials: int | None) -> float:
    """The share of runs whose new bests differ from the default's. The others are ties."""

    def bests(each: Series, problem: Problem, seed: int) -> list:
        curve = search.curves(each, trials)[problem.name, seed]
        return [(spent, value) for spent, value in curve if spent <= length(problem, trials)]

    runs = [(problem, seed) for problem in problems for seed in range(seeds)]
    return sum(bests(series, *run) != bests(DEFAULT, *run) for run in runs) / len(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of tables")
    add("--without", nargs="+", choices=MECHANISMS, default=list(MECHANISMS))
    add("--only", nargs="+", default=["*"], help="names with *, kinds, groups, or cheap")
    add("--seeds", type=int, default=search.TUNING_SEEDS)
    add("--trials", type=int, help="stop each run after so many")
    add("--again", action="store_true", help="replace the saved runs, as after a change of code")
    options = parser.parse_args()
    problems = search.chosen(options.only, SUITES["tuning"])
    runs = [(problem, seed) for seed in range(options.seeds) for problem in problems]

    # A patch holds in this process alone, so there is one job.
    DEFAULT.record_missing(runs, options.data, options.trials, again=options.again)
    rows = []
    for mechanism in options.without:
        with MECHANISMS[mechanism]():
            series = _series(mechanism)
            series.record_missing(runs, options.data, options.trials, again=options.again)
        rows.append(_row(mechanism, problems, options.seeds, options.trials))
    if problems == SUITES["tuning"] and not options.trials:
        records.keep("ablation", rows)
        records.drop("measured/ablation", lambda row: row["Without"] not in MECHANISMS)
    else:
        print(table(rows))


if __name__ == "__main__":
    main()
