"""How often Upswing ends better than its peers, and how much sooner it gets there.

    python -m benchmarks.search --data FOLDER

A peer's runs are recorded once, in ``results/``, and an interrupted recording carries on.
Upswing's are made afresh, unless ``--saved`` is given.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from benchmarks.suite import FOR_AX, SUITES, Problem
from benchmarks.suite.runs import RESULTS, Curve, Curves, recorded

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "regret.png"
PEERS = ("optuna-gp", "optuna-tpe", "optuna-random")


def best_after(curve: Curve, trials: float = math.inf) -> float:
    return next((value for number, value in reversed(curve) if number < trials), math.inf)


def duels(problems: list[Problem], ours: Curves, theirs: Curves) -> np.ndarray:
    """For each run, beside the peer's of the same seed: two figures. (runs, 2)

    One is 1 for a win, 1/2 for a tie and 0 for a loss. The other is the share of the budget
    after which we are as good as the peer's end, which is infinite if we never are.
    """
    budgets, rows = {problem.name: problem.budget for problem in problems}, []
    for run in ours.keys() & theirs.keys():
        if run[0] in budgets:
            end, target = best_after(ours[run]), best_after(theirs[run])
            reached = next((number + 1 for number, value in ours[run] if value <= target), np.inf)
            rows.append((0.5 if end == target else end < target, reached / budgets[run[0]]))
    return np.reshape(rows, (-1, 2))


def cells(runs: np.ndarray) -> str:
    """The mean of the wins and the median of the shares, each give or take a standard error."""
    if not len(runs):
        return " | "
    won, needed = runs.T
    levels = 0.5 + np.array([0, -0.5, 0.5]) / np.sqrt(len(won))
    median, low, high = (
        f"{share:.2f}" if share <= 1 else "never"
        for share in np.quantile(needed, levels, method="higher")
    )
    return (
        f"{won.mean():.2f} ± {won.std(ddof=1) / len(won) ** 0.5:.2f} | {median} ({low} to {high})"
    )


def report(problems: list[Problem], ours: Curves, peers: dict[str, Curves]) -> None:
    groups = {problem.name: [problem] for problem in problems}
    for problem in problems:
        groups.setdefault(f"Kind: {problem.kind}", []).append(problem)
    print(f"| | {' | '.join(f'{peer}: won | budget' for peer in peers)} |")
    print("|---" * (1 + 2 * len(peers)) + "|")
    for label, chosen in (groups | {"All": problems}).items():
        print(f"| {label} | {' | '.join(cells(duels(chosen, ours, p)) for p in peers.values())} |")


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
            if runs[0] in curves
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
    parser.add_argument("--only", nargs="+", metavar="PROBLEM", help="for close calls")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--saved", action="store_true", help="use Upswing's last runs again")
    parser.add_argument("--plot", action="store_true", help="draw the docs' regret plots")
    options = parser.parse_args()
    problems = [p for p in SUITES[options.suite] if p.name in (options.only or [p.name])]
    seeds, data = options.seeds, options.data
    if not options.saved:
        (RESULTS / "upswing.jsonl").unlink(missing_ok=True)
    peers = {peer: recorded(peer, problems, seeds, data) for peer in options.peers}
    if not options.only and (for_ax := [problem for problem in problems if problem in FOR_AX]):
        peers["ax"] = recorded("ax", for_ax, seeds, data)
    ours = recorded("upswing", problems, seeds, data)
    report(problems, {run: curve for run, curve in ours.items() if run[1] < seeds}, peers)
    if options.plot:
        plot(problems, {"upswing": ours} | peers, seeds)


if __name__ == "__main__":
    main()
