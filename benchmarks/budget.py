"""What a budget of training buys with each library's default sampler and pruner.

    python -m benchmarks.budget --data FOLDER --again
    python -m benchmarks.budget --data FOLDER --suite tuning --by steps --budget 5 --label new
    python -m benchmarks.budget --data FOLDER --record optuna --only lora --seeds 3
    python -m benchmarks.budget speed --data FOLDER

A budget is a number of trials, or of whole training runs of mean length, counted in steps or in
seconds. The score is the best trial that finished within it.

Runs are saved as they end, and a command makes those that are missing. A peer's are made once.
"""

import argparse
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from benchmarks import records
from benchmarks.curves import SUITES, Task, speed
from benchmarks.curves.runs import record_missing, saved
from benchmarks.duels import Duels
from benchmarks.markdown import Row, mean_and_error, table
from benchmarks.suite.runs import RELEASE

PEERS = {
    RELEASE: "0.2.0",
    "optuna": "Optuna's defaults",
    "optuna-hyperband": "Hyperband",
    "asha-cqr": "ASHACQR",
}
UNPRUNED = "upswing-unpruned"
SEEDS = 8
SEEDS_IF_MISLEADING = 24
CASES = [
    ("trials", 20),
    ("steps", 5),
    ("steps", 10),
    ("steps", 20),
    ("checkpoints", 5),
    ("checkpoints", 10),
    ("seconds", 20),
]
"""What the budget is counted in, and how large it is."""
_TITLES = {"steps": "Steps", "checkpoints": "Steps, with checkpoints", "seconds": "Seconds"}


def duels(
    peer: str,
    by: str,
    budget: int = 20,
    tasks: list[Task] = SUITES["confirming"],
    label: str = "upswing",
) -> Duels:
    """No peer can use checkpoints. One that is not told its budget is read from a longer run."""
    ours = saved(label, budget)
    theirs = saved(peer, budget if peer.startswith("upswing") else max(budget, 20))
    their_unit = "steps" if by == "checkpoints" and not peer.startswith("upswing+") else by
    names = {task.name for task in tasks}
    return Duels.of(
        (task, run["curve"], theirs[task, their_unit, seed]["curve"], budget)
        for (task, unit, seed), run in sorted(ours.items())
        if task in names and unit == by and (task, their_unit, seed) in theirs
    )


def by_peer(
    tasks: list[Task] = SUITES["confirming"], peers: dict[str, str] = PEERS, label: str = "upswing"
) -> list[Row]:
    """A row for each budget of steps or seconds, and each peer."""
    return [
        {
            "Whole runs": budget,
            "By": _TITLES[by],
            "Against": name,
            "Tasks (runs)": f"{len(results.shares)} ({len(results)})",
            "Won": results.won,
            "Budget": results.budget,
            "Worst task": f"{min(results.shares.values()):.2f}",
        }
        for by, budget in CASES
        for peer, name in peers.items()
        if by in _TITLES and (results := duels(peer, by, budget, tasks, label))
    ]


def in_trials(
    tasks: list[Task] = SUITES["confirming"], label: str = "upswing", unpruned: str = UNPRUNED
) -> list[Row]:
    """Twenty trials from a baseline, against the same with no pruner. Each task counts alike."""
    ours = saved(label, 20)
    theirs = saved(unpruned, 20)
    figures = []
    for task in tasks:
        keys = [key for key in ours.keys() & theirs.keys() if key[:2] == (task.name, "trials")]
        if keys:
            spent, held, intervals, lost = (
                sum(ours[key][field] for key in keys)
                for field in ("spent", "held", "intervals", "best pruned")
            )
            whole = sum(theirs[key]["spent"] for key in keys)
            figures.append((spent / whole, lost / len(keys), held, intervals))
    if not figures:
        return []
    steps, lost, held, intervals = np.transpose(figures)
    return [
        {
            "Tasks": len(figures),
            "Won against no pruner": duels(unpruned, "trials", 20, tasks, label).won,
            "Share of its steps": mean_and_error(steps),
            "Studies whose best trial was pruned": mean_and_error(lost),
            "Ends inside their 95% intervals": f"{held.sum() / max(intervals.sum(), 1):.2f}",
        }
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


def _keys(tasks: list[Task], by: str, budget: int, seeds: int | None, is_peer: bool) -> list[tuple]:
    """The runs of one case."""
    keys = []
    for task in (task for task in tasks if by in task.units):
        has_more = (task.kind, by, budget) == ("misleading", "steps", 20) and not is_peer
        count = seeds or (SEEDS_IF_MISLEADING if has_more else SEEDS)
        keys += [(task.name, by, seed) for seed in range(count)]
    return sorted(keys, key=lambda key: key[2])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("mode", nargs="?", choices=("search", "speed"), default="search")
    add("--data", type=Path, required=True, help="the folder of tables")
    add("--suite", choices=SUITES, default="confirming")
    add("--only", nargs="+", default=["*"], help="names with *, or kinds")
    add("--by", nargs="+", choices=dict(CASES), help="only these units of budget")
    add("--budget", nargs="+", type=int, default=[5, 10, 20])
    add("--seeds", type=int)
    add("--jobs", type=int, default=1, help="the number of processes")
    add("--again", action="store_true", help="replace Upswing's saved runs")
    add("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    add("--label", help="keep Upswing's runs apart, under this name")
    add("--against", nargs="+", default=[], help="labels to report as peers")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.mode == "speed":
        records.keep("budget-speed", speed.measure(options.data))
        return
    suite = SUITES[options.suite]
    chosen = set()
    for pattern in options.only:
        found = {task for task in suite if pattern == task.kind or fnmatch(task.name, pattern)}
        if not found:
            parser.error(f"the {options.suite} suite has no task like {pattern!r}")
        chosen |= found
    tasks = [task for task in suite if task in chosen]
    suffix = f"+{options.label}" if options.label else ""
    label = "upswing" + suffix
    unpruned = UNPRUNED + suffix
    again = options.again and not options.record
    for by, budget in CASES:
        if budget in options.budget and by in (options.by or [by]):
            keys = _keys(tasks, by, budget, options.seeds, bool(options.record))
            for each in options.record or (label, unpruned):
                if budget >= 20 or each.startswith("upswing"):
                    record_missing(each, budget, keys, options.data, options.jobs, again)
    peers = PEERS | {f"upswing+{other}": other for other in options.against}
    for rows in (
        in_trials(tasks, label, unpruned),
        by_peer(tasks, peers, label),
        misleading(tasks, label, unpruned),
    ):
        if rows and not options.record:
            print(table(rows))


if __name__ == "__main__":
    main()
