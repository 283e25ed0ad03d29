"""What a budget of training buys with each library's default sampler and pruner.

    python -m benchmarks.budget --data FOLDER
    python -m benchmarks.budget --data FOLDER --suite tuning --by steps --label new --against old
    python -m benchmarks.budget --data FOLDER --record optuna --budget 100 --only lora --seeds 3
    python -m benchmarks.budget speed --data FOLDER

A budget is a number of whole training runs of mean length, counted in steps or in seconds. The
score is the best trial that finished within it. The figures for 5 are read from the runs of 20.

A peer's runs are made once, with ``--record``, and kept in ``results/budget/``. Upswing's are made
afresh, unless they have a label. Runs are saved as they end, and a recording or a label carries on.
"""

import argparse
import math
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from benchmarks.curves import SUITES, speed
from benchmarks.curves.runs import Curve, Key, path_of, record_missing, saved
from benchmarks.search import cells

PEERS = ("optuna", "optuna-hyperband", "asha-cqr")
UNPRUNED = "upswing-unpruned"
SHOWN = {20: (5, 20), 100: (100,)}
"""The budget of a run, and those at which it is scored."""
TARGETS = [
    ("steps", "optuna", "won 0.85, budget 0.40, worst 0.50"),
    ("steps", "optuna-hyperband", "won 0.85, budget 0.40, worst 0.50"),
    ("seconds", "optuna", "won 0.88, budget 0.35"),
    ("seconds", "optuna-hyperband", "won 0.88, budget 0.35"),
    ("steps", "asha-cqr", "won 0.70"),
    ("steps", UNPRUNED, "won 0.45"),
]
"""A unit, a peer, and what the defaults should reach at a budget of 20."""

Curves = dict[Key, Curve]


def best_within(curve: Curve, budget: float) -> float:
    return min((value for spent, value in curve if spent <= budget), default=math.inf)


def duels(ours: Curves, theirs: Curves, by: str, budget: float) -> dict[str, np.ndarray]:
    """By task, two figures for each run beside the peer's of the same seed. (seeds, 2)

    One is 1 for a win, 1/2 for a tie and 0 for a loss. The other is the share of the budget
    after which we are as good as the peer's end, which is infinite if we never are.
    """
    rows = {}
    for key in sorted(ours.keys() & theirs.keys()):
        if key[1] == by:
            end, target = best_within(ours[key], budget), best_within(theirs[key], budget)
            if math.isclose(end, target):  # Libraries round the same bound differently.
                target = end
            reached = next((spent for spent, value in ours[key] if value <= target), math.inf)
            won = 0.5 if end == target else float(end < target)
            rows.setdefault(key[0], []).append((won, reached / budget))
    return {task: np.array(runs) for task, runs in rows.items()}


def report_tasks(ours: Curves, peers: dict[str, Curves], budget: int) -> None:
    """A row for each task and unit, and one for all the tasks of a unit."""
    print(f"\n| Budget {budget} | By | {' | '.join(f'{peer}: won | budget' for peer in peers)} |")
    print("|---" * (2 + 2 * len(peers)) + "|")
    for by in dict.fromkeys(unit for _, unit, _ in ours):
        columns = [duels(ours, theirs, by, budget) for theirs in peers.values()]
        for task in sorted(set().union(*columns)):
            row = (cells({task: column[task]} if task in column else {}) for column in columns)
            print(f"| {task} | {by} | {' | '.join(row)} |")
        print(f"| All | {by} | {' | '.join(map(cells, columns))} |")


def target_rows(ours: Curves, peers: dict[str, Curves], budget: int) -> list[str]:
    rows = []
    for by, peer, target in TARGETS:
        if results := duels(ours, peers.get(peer, {}), by, budget):
            share, worst = min((runs[:, 0].mean(), task) for task, runs in results.items())
            size = f"{len(results)} ({sum(map(len, results.values()))})"
            figures = f"{cells(results)} | {worst} {share:.2f} | {target if budget == 20 else ''}"
            rows.append(f"| {budget} | {by} | {peer} | {size} | {figures} |")
    return rows


def report(label: str, others: dict[str, str], keys: list[Key], budgets: list[int]) -> None:
    rows = []
    for budget in budgets:
        runs = saved(label, budget)
        ours = {key: runs[key] for key in keys if key in runs}
        peers = {peer: saved(other, budget) for peer, other in others.items()}
        if peers := {peer: theirs for peer, theirs in peers.items() if theirs.keys() & ours.keys()}:
            for shown in SHOWN[budget]:
                report_tasks(ours, peers, shown)
                rows += target_rows(ours, peers, shown)
    print("\n| Budget | By | Peer | Tasks (runs) | Won | To draw level | Worst task | Target |")
    print("|---" * 8 + "|", *rows, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mode", nargs="?", choices=("search", "speed"), default="search")
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="confirming")
    parser.add_argument("--only", nargs="+", default=["*"], help="names with *, or kinds")
    parser.add_argument("--by", choices=("steps", "seconds"), help="only one unit of budget")
    parser.add_argument("--budget", type=int, choices=SHOWN, default=20, help="in whole runs")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    parser.add_argument("--label", help="keep Upswing's runs under this name")
    parser.add_argument("--against", nargs="+", default=[], help="labels to report as peers")
    parser.add_argument("--saved", action="store_true", help="only report, at every budget")
    options = parser.parse_args()
    if options.mode == "speed":
        speed.report(options.data)
        return
    chosen = set()
    for pattern in options.only:
        found = {t for t in SUITES[options.suite] if pattern == t.kind or fnmatch(t.name, pattern)}
        if not found:
            parser.error(f"the {options.suite} suite has no task like {pattern!r}")
        chosen |= found
    keys = [
        (task.name, by, seed)
        for seed in range(options.seeds)
        for task in SUITES[options.suite]
        for by in task.units
        if task in chosen and options.by in (None, by)
    ]
    if options.record:
        for peer in options.record:
            record_missing(peer, options.budget, keys, options.data, options.jobs)
        return
    suffix = f".{options.label}" if options.label else ""
    label, unpruned = "upswing" + suffix, UNPRUNED + suffix
    if not options.saved:
        for each in (label, unpruned):
            if not options.label:
                path_of(each, options.budget).unlink(missing_ok=True)
            record_missing(each, options.budget, keys, options.data, options.jobs)
    others = {peer: peer for peer in PEERS} | {UNPRUNED: unpruned}
    others |= {other: f"upswing.{other}" for other in options.against}
    report(label, others, keys, list(SHOWN) if options.saved else [options.budget])


if __name__ == "__main__":
    main()
