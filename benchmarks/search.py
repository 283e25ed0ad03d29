"""How often Upswing ends better than its peers, and how much sooner it gets there.

    python -m benchmarks.search --data FOLDER --again --plot
    python -m benchmarks.search --data FOLDER --suite tuning --label new --against old --jobs 2
    python -m benchmarks.search --data FOLDER --record optuna-gp --only "lcbench_*" --seeds 24

Runs are saved as they end, and a command makes those that are missing. A peer's are made once.
"""

import argparse
import math
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.duels import Curve, Duels, best_within
from benchmarks.markdown import Row, table
from benchmarks.suite import SUITES, Problem
from benchmarks.suite.runs import record_missing, saved

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "regret.png"
SEEDS = 8
PEERS = {
    "optuna-gp": "GP",
    "optuna-tpe": "TPE",
    "optuna-random": "random",
    "ax": "Ax",
    "hebo": "HEBO",
}
OPTUNA, SLOW = list(PEERS)[:3], list(PEERS)[3:]
KINDS = {
    "BBOB": "BBOB, 2 to 20 dimensions",
    "tables": "Tables",
    "categorical": "Nothing but choices, or nearly",
    "bound": "Optimum on a bound",
    "useless": "Useless parameters",
    "mixed": "Integers and choices",
    "noise": "Noise",
    "plateaus": "Plateaus",
    "crashes": "A region that crashes",
    "live": "Live models",
    "conditional": "Conditional spaces",
    "long": "500 trials",
    "lcbench": "LCBench's surrogate",
    "xgboost": "XGBoost's tables",
    "deepar": "DeepAR's tables",
}
"""Those of the fixed problems with one objective."""
GROUPS = {
    "all": ("**All**", lambda problem: problem.kind in KINDS),
    "real-tuning": ("The real tuning tasks among them", lambda problem: problem.real_tuning),
    "edited": ("Also: edited and misbehaving studies", lambda problem: problem.kind == "edited"),
    "fronts": ("Also: Pareto fronts", lambda problem: problem.kind == "fronts"),
}
"""A title, and which problems belong."""


def matching(pattern: str, problems: list[Problem] = SUITES["confirming"]) -> list[Problem]:
    """Those of a group, of a kind, or with a name like this."""
    if pattern in GROUPS:
        return list(filter(GROUPS[pattern][1], problems))
    return [each for each in problems if pattern == each.kind or fnmatch(each.name, pattern)]


@cache
def curves(label: str) -> dict[tuple[str, int], Curve]:
    """The saved runs, with what was spent counted in trials."""
    return {run: [(n + 1, value) for n, value in curve] for run, curve in saved(label).items()}


def duels(problems: list[Problem], peer: str, label: str = "upswing", seeds: int = SEEDS) -> Duels:
    ours, theirs = curves(label), curves(peer)
    return Duels.of(
        (problem.name, ours[run], theirs[run], problem.budget)
        for problem in problems
        for run in ((problem.name, seed) for seed in range(seeds))
        if run in ours and run in theirs
    )


def _row(title: str, problems: list[Problem], peers: list[str], label: str, seeds: int) -> Row:
    row: Row = {"Problems": title + f" ({len(problems)})" * (len(problems) > 1)}
    for peer in peers:
        if results := duels(problems, peer, label, seeds):
            name = PEERS.get(peer, peer)
            row[f"Won against {name}"] = results.won
            if peer != "optuna-random":
                row[f"Budget, against {name}"] = results.budget
    return row


def by_kind(
    problems: list[Problem] = SUITES["confirming"],
    peers: list[str] = OPTUNA,
    label: str = "upswing",
    seeds: int = SEEDS,
) -> list[Row]:
    """A row for each kind and group."""
    titles = KINDS | {group: title for group, (title, _) in GROUPS.items()}
    parts = {title: matching(pattern, problems) for pattern, title in titles.items()}
    return [_row(title, part, peers, label, seeds) for title, part in parts.items() if part]


def slow_peers() -> list[Row]:
    results = {PEERS[peer]: duels(matching("all"), peer) for peer in SLOW}
    return [
        {"Peer": name, "Problems": len(d.shares), "Runs": len(d), "Won": d.won, "Budget": d.budget}
        for name, d in results.items()
    ]


def losses() -> list[Row]:
    """The problems that win under 0.4 of their runs against one of Optuna's samplers."""
    rows = []
    for peer in OPTUNA:
        for problem in SUITES["confirming"]:
            usual, more = (duels([problem], peer, seeds=seeds) for seeds in (SEEDS, 24))
            if usual and (share := usual.shares[problem.name]) < 0.4:
                row = {"Problem": f"`{problem.name}`", "Peer": PEERS[peer], "Won": f"{share:.2f}"}
                rows.append(row | {"Won, of 24 runs": more.won if len(more) == 24 else ""})
    return rows


def plot(problems: list[Problem]) -> None:
    """The median distance from the best value that any run of the same seed found."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 2.1 * math.ceil(len(problems) / 5)), layout="constrained")
    panels = figure.subplots(math.ceil(len(problems) / 5), 5).ravel()
    for problem, panel in zip(problems, panels, strict=False):
        trials, runs = np.arange(1, problem.budget + 1), [(problem.name, s) for s in range(SEEDS)]
        paths = {
            name: np.array([[best_within(curves(name)[run], n) for n in trials] for run in runs])
            for name in ("upswing", *PEERS)
            if all(run in curves(name) for run in runs)
        }
        floor = np.min([path.min(axis=1, keepdims=True) for path in paths.values()], axis=0)
        medians = {name: np.median(path - floor, axis=0) for name, path in paths.items()}
        for name, median in medians.items():
            panel.plot(trials, median, label=name, linewidth=2.5 if name == "upswing" else 1.2)
        panel.set_yscale("symlog", linthresh=medians["optuna-random"][-1] / 100 or 1e-3)
        panel.set_ylim(bottom=0)
        panel.set_title(problem.name, fontsize=10)
    fullest = max(panels, key=lambda panel: len(panel.lines))
    figure.legend(*fullest.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(FIGURE, dpi=72)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="confirming")
    parser.add_argument("--only", nargs="+", default=["*"], help="names with *, kinds or groups")
    parser.add_argument("--seeds", type=int, help=f"by default {SEEDS}, and any that a peer has")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--again", action="store_true", help="replace Upswing's saved runs")
    parser.add_argument("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    parser.add_argument("--label", help="keep Upswing's runs apart, under this name")
    parser.add_argument("--against", nargs="+", default=[], help="labels to report as peers")
    parser.add_argument("--plot", action="store_true", help="draw the docs' regret plots")
    options = parser.parse_args()
    suite, seeds = SUITES[options.suite], options.seeds or SEEDS
    for pattern in options.only:
        if not matching(pattern, suite):
            parser.error(f"the {options.suite} suite has no problem like {pattern!r}")
    problems = [p for p in suite if any(matching(pattern, [p]) for pattern in options.only)]
    runs = [(problem, seed) for seed in range(seeds) for problem in problems]
    if options.record:
        for peer in options.record:
            record_missing(peer, runs, options.data, options.jobs)
        return
    if not options.seeds:
        further = sorted({run for peer in PEERS for run in curves(peer) if run[1] >= seeds})
        runs += [(p, seed) for name, seed in further for p in problems if p.name == name]
    label = f"upswing.{options.label}" if options.label else "upswing"
    record_missing(label, runs, options.data, options.jobs, options.again)
    peers = [*PEERS, *(f"upswing.{other}" for other in options.against)]
    rows = [_row(problem.name, [problem], peers, label, seeds) for problem in problems]
    print(table(rows + by_kind(problems, peers, label, seeds)))
    if options.plot:
        plot(matching("all"))


if __name__ == "__main__":
    main()
