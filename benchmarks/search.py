"""How often Upswing ends better than its peers, and how much sooner it gets there.

    python -m benchmarks.search --data FOLDER
    python -m benchmarks.search --data FOLDER --suite tuning --label new --against old --jobs 2
    python -m benchmarks.search --data FOLDER --record optuna-gp --only "lcbench_*" --seeds 24

A peer's runs are made once, with ``--record``, and kept in ``results/``. Upswing's are made afresh,
unless they have a label. Runs are saved as they end, and a recording or a label carries on.
"""

import argparse
import math
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from benchmarks.suite import SUITES, Problem
from benchmarks.suite.runs import RESULTS, Curve, Curves, recorded, saved

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "regret.png"
PEERS = ("optuna-gp", "optuna-tpe", "optuna-random", "ax", "hebo")
GROUPS = {
    "all": lambda problem: problem.kind not in ("edited", "fronts"),
    "real-tuning": lambda problem: problem.real_tuning,
    "all-choice": lambda problem: problem.kind == "categorical",
    "edited": lambda problem: problem.kind == "edited",
}
TARGETS = [
    ("all", "optuna-gp", 0.85, 0.4),
    ("all", "optuna-tpe", 0.87, 0.4),
    ("real-tuning", "optuna-gp", 0.72, 0.4),
    ("all-choice", "optuna-gp", 0.6, 0.4),
    ("edited", "optuna-tpe", 0.8, 0.5),
    ("edited", "optuna-random", 0.8, 0.5),
]
"""A group, a peer, and the share of runs that the default should win: in all, and at worst."""


def best_after(curve: Curve, trials: float = math.inf) -> float:
    return next((value for number, value in reversed(curve) if number < trials), math.inf)


def duels(problems: list[Problem], ours: Curves, theirs: Curves) -> dict[str, np.ndarray]:
    """By problem, two figures for each run beside the peer's of the same seed. (seeds, 2)

    One is 1 for a win, 1/2 for a tie and 0 for a loss. The other is the share of the budget
    after which we are as good as the peer's end, which is infinite if we never are.
    """
    budgets, rows = {problem.name: problem.budget for problem in problems}, {}
    for run in sorted(ours.keys() & theirs.keys()):
        if (name := run[0]) in budgets:
            end, target = best_after(ours[run]), best_after(theirs[run])
            if math.isclose(end, target):  # Libraries round the same point of a grid differently.
                target = end
            reached = next((number + 1 for number, value in ours[run] if value <= target), np.inf)
            won = 0.5 if end == target else float(end < target)
            rows.setdefault(name, []).append((won, reached / budgets[name]))
    return {name: np.array(runs) for name, runs in rows.items()}


def share_won(results: dict[str, np.ndarray]) -> str:
    """The mean over problems, and its standard error over them; for one problem, over seeds."""
    wins = [runs[:, 0] for runs in results.values()]
    shares = wins[0] if len(wins) == 1 else np.array([won.mean() for won in wins])
    error = shares.std(ddof=1) / len(shares) ** 0.5 if len(shares) > 1 else math.nan
    return f"{shares.mean():.2f} ± {error:.2f}"


def cells(results: dict[str, np.ndarray]) -> str:
    """The share of runs won, and the median share of the budget."""
    if not results:
        return " | "
    needed = np.quantile(np.concatenate(list(results.values()))[:, 1], 0.5, method="higher")
    return f"{share_won(results)} | {f'{needed:.2f}' if needed <= 1 else 'never'}"


def report(problems: list[Problem], ours: Curves, peers: dict[str, Curves]) -> None:
    """A row for each problem, kind and group."""
    kinds = {problem.kind: [p for p in problems if p.kind == problem.kind] for problem in problems}
    rows = {problem.name: [problem] for problem in problems}
    rows |= {f"Kind: {kind} ({len(chosen)})": chosen for kind, chosen in kinds.items()}
    for group, holds in GROUPS.items():
        if chosen := list(filter(holds, problems)):
            rows[f"Group: {group} ({len(chosen)})"] = chosen
    print(f"| | {' | '.join(f'{peer}: won | budget' for peer in peers)} |")
    print("|---" * (1 + 2 * len(peers)) + "|")
    for label, chosen in rows.items():
        print(f"| {label} | {' | '.join(cells(duels(chosen, ours, p)) for p in peers.values())} |")


def report_targets(problems: list[Problem], ours: Curves, peers: dict[str, Curves]) -> None:
    """Each target, with how many of the group's problems have runs, and the worst of them."""
    print("\n| Group | Peer | Problems | Won | Target | Worst problems (seeds) | Target |")
    print("|---" * 7 + "|")
    for group, peer, target, floor in TARGETS:
        chosen = list(filter(GROUPS[group], problems))
        if results := duels(chosen, ours, peers.get(peer, {})):
            shares = sorted((runs[:, 0].mean(), name) for name, runs in results.items())
            shown = shares[: max(3, sum(share < floor for share, _ in shares))]
            worst = ", ".join(f"{name} {share:.2f} ({len(results[name])})" for share, name in shown)
            overall = f"{len(results)} of {len(chosen)} | {share_won(results)} | {target:.2f}"
            print(f"| {group} | {peer} | {overall} | {worst} | {floor:.2f} |")


def plot(problems: list[Problem], everyone: dict[str, Curves], seeds: int) -> None:
    """The median distance from the best value that any run of the same seed found."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 2.1 * math.ceil(len(problems) / 5)), layout="constrained")
    panels = figure.subplots(math.ceil(len(problems) / 5), 5).ravel()
    for problem, panel in zip(problems, panels, strict=False):
        trials, runs = np.arange(1, problem.budget + 1), [(problem.name, s) for s in range(seeds)]
        paths = {
            name: np.array([[best_after(curves[run], n) for n in trials] for run in runs])
            for name, curves in everyone.items()
            if all(run in curves for run in runs)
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


def matches(problem: Problem, pattern: str) -> bool:
    if pattern in GROUPS:
        return GROUPS[pattern](problem)
    return pattern == problem.kind or fnmatch(problem.name, pattern)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="confirming")
    parser.add_argument("--only", nargs="+", default=["*"], help="names with *, kinds or groups")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS, help="those to report")
    parser.add_argument("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    parser.add_argument("--label", help="keep Upswing's runs under this name")
    parser.add_argument("--against", nargs="+", default=[], help="labels to report as peers")
    parser.add_argument("--saved", action="store_true", help="only report Upswing's saved runs")
    parser.add_argument("--plot", action="store_true", help="draw the docs' regret plots")
    options = parser.parse_args()
    suite, seeds = SUITES[options.suite], options.seeds
    for pattern in options.only:
        if not any(matches(problem, pattern) for problem in suite):
            parser.error(f"the {options.suite} suite has no problem like {pattern!r}")
    problems = [p for p in suite if any(matches(p, pattern) for pattern in options.only)]
    if options.record:
        for peer in options.record:
            recorded(peer, problems, seeds, options.data, options.jobs)
        return
    label = f"upswing.{options.label}" if options.label else "upswing"
    if not options.saved:
        if not options.label:
            (RESULTS / "upswing.jsonl").unlink(missing_ok=True)
        recorded(label, problems, seeds, options.data, options.jobs)
    ours = {run: curve for run, curve in saved(label).items() if run[1] < seeds}
    others = [*options.peers, *(f"upswing.{other}" for other in options.against)]
    peers = {peer: curves for peer in others if duels(problems, ours, curves := saved(peer))}
    report(problems, ours, peers)
    report_targets(problems, ours, peers)
    if options.plot:
        plot(list(filter(GROUPS["all"], problems)), {"upswing": ours} | peers, seeds)


if __name__ == "__main__":
    main()
