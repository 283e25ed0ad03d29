"""What a budget of training buys with each library's default sampler and pruner.

    python -m benchmarks.budget --data FOLDER --again
    python -m benchmarks.budget --data FOLDER --suite tuning --by steps --label new --against old
    python -m benchmarks.budget --data FOLDER --record optuna --budget 100 --only lora --seeds 3
    python -m benchmarks.budget speed --data FOLDER

A budget is a number of whole training runs of mean length, counted in steps or in seconds. The
score is the best trial that finished within it. The figures for 5 are read from the runs of 20.

Runs are saved as they end, and a command makes those that are missing. A peer's are made once.
"""

import argparse
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import records
from benchmarks.curves import SUITES, Task, speed
from benchmarks.curves.runs import record_missing, saved
from benchmarks.duels import Duels
from benchmarks.markdown import Row, table

PEERS = {"optuna": "Optuna's defaults", "optuna-hyperband": "Hyperband", "asha-cqr": "ASHACQR"}
UNPRUNED = "upswing-unpruned"
SEEDS, SEEDS_IF_MISLEADING = 8, 24
RUN_FOR = {5: 20, 20: 20, 100: 100}
"""By the budget at which a run is scored, the one that it is given."""


def duels(
    peer: str,
    by: str,
    budget: int = 20,
    tasks: list[Task] = SUITES["confirming"],
    label: str = "upswing",
) -> Duels:
    ours, theirs = (saved(each, RUN_FOR[budget]) for each in (label, peer))
    names = {task.name for task in tasks}
    return Duels.of(
        (key[0], ours[key], theirs[key], budget)
        for key in sorted(ours.keys() & theirs.keys())
        if key[0] in names and key[1] == by
    )


def by_peer(
    tasks: list[Task] = SUITES["confirming"], peers: dict[str, str] = PEERS, label: str = "upswing"
) -> list[Row]:
    """A row for each budget, unit and peer."""
    return [
        {
            "Whole runs": budget,
            "By": by.title(),
            "Against": name,
            "Tasks (runs)": f"{len(results.shares)} ({len(results)})",
            "Won": results.won,
            "Budget": results.budget,
            "Worst task": f"{min(results.shares.values()):.2f}",
        }
        for budget in RUN_FOR
        for by in ("steps", "seconds")
        for peer, name in peers.items()
        if (results := duels(peer, by, budget, tasks, label))
    ]


def misleading(
    tasks: list[Task] = SUITES["confirming"], label: str = "upswing", unpruned: str = UNPRUNED
) -> list[Row]:
    """Against Upswing with no pruner, which is run only where early ranks mislead."""
    return [
        {"Task": f"`{task.name}`", "Runs": len(results), "Won against no pruner": results.won}
        for task in tasks
        if (results := duels(unpruned, "steps", 20, [task], label))
    ]


def by_task(tasks: list[Task], peers: dict[str, str], budget: int, label: str) -> list[Row]:
    return [
        {"Task": task.name, "By": by}
        | {name: duels(peer, by, budget, [task], label).won for peer, name in peers.items()}
        for task in tasks
        for by in task.units
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", nargs="?", choices=("search", "speed"), default="search")
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="confirming")
    parser.add_argument("--only", nargs="+", default=["*"], help="names with *, or kinds")
    parser.add_argument("--by", choices=("steps", "seconds"), help="only one unit of budget")
    parser.add_argument("--budget", type=int, choices=(20, 100), default=20, help="in whole runs")
    parser.add_argument("--seeds", type=int, help="at a budget of 100, by default the peers' runs")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--again", action="store_true", help="replace Upswing's saved runs")
    parser.add_argument("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    parser.add_argument("--label", help="keep Upswing's runs apart, under this name")
    parser.add_argument("--against", nargs="+", default=[], help="labels to report as peers")
    options = parser.parse_args()
    if options.mode == "speed":
        records.keep("budget-speed", speed.measure(options.data))
        return
    suite, chosen = SUITES[options.suite], set()
    for pattern in options.only:
        if not (found := {t for t in suite if pattern == t.kind or fnmatch(t.name, pattern)}):
            parser.error(f"the {options.suite} suite has no task like {pattern!r}")
        chosen |= found
    tasks = [task for task in suite if task in chosen]
    keys = [
        (task.name, by, seed)
        for seed in range(options.seeds or SEEDS_IF_MISLEADING)
        for task in tasks
        for by in task.units
        if options.by in (None, by)
        if options.seeds or seed < SEEDS or (task.kind == "misleading" and not options.record)
    ]
    if options.record:
        for peer in options.record:
            record_missing(peer, options.budget, keys, options.data, options.jobs)
        return
    if options.budget == 100 and not options.seeds:
        recorded = {key for peer in PEERS for key in saved(peer, 100)}
        keys = [key for key in keys if key in recorded]
    suffix = f".{options.label}" if options.label else ""
    label, unpruned = "upswing" + suffix, UNPRUNED + suffix
    for each in (label, unpruned):
        record_missing(each, options.budget, keys, options.data, options.jobs, options.again)
    peers = PEERS | {f"upswing.{other}": other for other in options.against}
    print(table(by_task(tasks, peers, options.budget, label)))
    print(table(by_peer(tasks, peers, label)))
    print(table(misleading(tasks, label, unpruned)))


if __name__ == "__main__":
    main()
