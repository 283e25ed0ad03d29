"""How often Upswing ends better than its peers, and how much sooner it gets there.

    python -m benchmarks.search --data FOLDER --again --plot
    python -m benchmarks.search --data FOLDER --again --baseline good
    python -m benchmarks.search --data FOLDER --suite tuning --only cheap --trials 20 --label new
    python -m benchmarks.search --data FOLDER --record optuna-gp --only "lcbench_*" --seeds 24

Runs are saved as they end, and a command makes those that are missing. A peer's are made once.
"""

import argparse
import math
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.duels import Curve, Duels, best_within, shares_won
from benchmarks.markdown import Row, mean_and_error, table
from benchmarks.suite import SUITES, Problem, Recorded, is_real
from benchmarks.suite.runs import BASELINES, RELEASE, Series, lasts, length

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "regret.png"
SEEDS = 8
TUNING_SEEDS = 4
PLOTTED_SEEDS = 4
"""Optuna's GP has no more than this on some problems."""
STAGES = {"after 10": 10, "after 20": 20, "at the end": None}
"""The numbers of trials after which runs are compared."""
UPSWING = Series("upswing")
PEERS = {
    RELEASE: "0.2.0",
    "optuna-gp": "GP",
    "optuna-tpe": "TPE",
    "optuna-random": "random",
    "ax": "Ax",
    "hebo": "HEBO",
}
OPTUNA = ["optuna-gp", "optuna-tpe", "optuna-random"]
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
    "fcnet": "FCNet's tables, with noise",
    "mlp": "HPOBench's networks, with noise",
    "rl": "Reinforcement learning, with noise",
    "adaboost": "AdaBoost's tables",
    "random_forest": "Random forests' tables",
    "xgboost-surrogate": "XGBoost's surrogate",
    "olympus": "Olympus's labs",
}
"""Those of the fixed problems with one objective."""
GROUPS = {
    "all": ("**All**", lambda problem: problem.kind in KINDS),
    "real": ("**The real tasks among them**", is_real),
    "edited": ("Also: edited and misbehaving studies", lambda problem: problem.kind == "edited"),
    "fronts": ("Also: Pareto fronts", lambda problem: problem.kind == "fronts"),
}
"""A title, and which problems belong."""


def matching(pattern: str, problems: list[Problem] = SUITES["confirming"]) -> list[Problem]:
    """Those of a group, of a kind, or with a name like this. "cheap" is the recorded real tasks."""
    if pattern == "cheap":
        return [each for each in problems if isinstance(each, Recorded)]
    if pattern in GROUPS:
        return list(filter(GROUPS[pattern][1], problems))
    return [each for each in problems if pattern == each.kind or fnmatch(each.name, pattern)]


def chosen(patterns: list[str], problems: list[Problem]) -> list[Problem]:
    """Those that match any of a command's patterns."""
    for pattern in patterns:
        if not matching(pattern, problems):
            raise SystemExit(f"This part of the suite has no problem like {pattern!r}.")
    return [each for each in problems if any(matching(pattern, [each]) for pattern in patterns)]


@cache
def _saved(series: Series) -> dict[tuple[str, int], dict]:
    return series.saved()


@cache
def curves(series: Series, trials: int | None = None) -> dict[tuple[str, int], Curve]:
    """The saved runs that last so many trials, or else to the end. What they spend is trials."""
    return {
        key: [(number + 1, value) for number, value in run["curve"]]
        for key, run in _saved(series).items()
        if lasts(run, trials)
    }


def forget_saved() -> None:
    """Read the saved runs anew, as after making more."""
    _saved.cache_clear()
    curves.cache_clear()


def duels(
    problems: list[Problem],
    peer: Series,
    series: Series = UPSWING,
    seeds: int = SEEDS,
    trials: int | None = None,
) -> Duels:
    """The runs that both have, compared after so many trials or else at the end."""
    ours = curves(series, trials)
    theirs = curves(peer, trials)
    return Duels.of(
        (problem.name, ours[run], theirs[run], length(problem, trials))
        for problem in problems
        for run in ((problem.name, seed) for seed in range(seeds))
        if run in ours and run in theirs
    )


def won_by_stage(
    problems: list[Problem], peer: Series, series: Series = UPSWING, seeds: int = SEEDS
) -> Row:
    """The share won at each stage that has runs."""
    return shares_won(
        {f"Won {stage}": duels(problems, peer, series, seeds, n) for stage, n in STAGES.items()}
    )


def _parts(problems: list[Problem]) -> dict[str, list[Problem]]:
    """The problems of each kind and group, by its title."""
    titles = KINDS | {group: title for group, (title, _) in GROUPS.items()}
    return {title: matching(pattern, problems) for pattern, title in titles.items()}


def by_kind(
    peer: Series,
    parts: dict[str, list[Problem]] | None = None,
    series: Series = UPSWING,
    seeds: int = SEEDS,
) -> list[Row]:
    """Against one peer, a row for each part: by default, each confirming kind and group."""
    rows = []
    for title, part in (parts or _parts(SUITES["confirming"])).items():
        if won := won_by_stage(part, peer, series, seeds):
            row = {"Kind": title} | won
            if whole := duels(part, peer, series, seeds):
                row["Budget"] = whole.budget
            rows.append(row)
    return rows


def by_peer(
    problems: list[Problem],
    peers: Iterable[Series] = tuple(map(Series, PEERS)),
    series: Series = UPSWING,
    seeds: int = SEEDS,
) -> list[Row]:
    """A row for each peer that has runs of these problems."""
    won = {_title(peer): won_by_stage(problems, peer, series, seeds) for peer in peers}
    return [{"Against": title} | row for title, row in won.items() if row]


def _title(series: Series) -> str:
    return series.variant or PEERS.get(series.optimiser, "Upswing")


def baseline_beaten(
    problems: list[Problem], each: Iterable[Series], seeds: int = SEEDS
) -> list[Row]:
    """How often a run beats its baseline within ten trials, the baseline's own included.

    Under noise, the trial that looks best need not be one of those that are truly better.
    """
    rows = []
    for series in each:
        saved = _saved(series)
        tried, kept = [], []
        for problem in problems:
            keys = [(problem.name, seed) for seed in range(seeds)]
            if runs := [saved[key] for key in keys if key in saved and lasts(saved[key], 10)]:
                tried.append(np.mean([run["beaten"] in range(10) for run in runs]))
                kept.append(np.mean([_leader_is_better(run["curve"]) for run in runs]))
        if tried:
            rows.append(
                {
                    "Optimiser": _title(series),
                    "Problems": len(tried),
                    "One of ten trials is truly better": mean_and_error(tried),
                    "The best-looking of ten is": mean_and_error(kept),
                }
            )
    return rows


def _leader_is_better(curve: Curve) -> bool:
    """Whether the leader after trial 9 is truly better than trial 0."""
    return best_within(curve, 9) < best_within(curve, 0)


def losses() -> list[Row]:
    """The problems that win under 0.4 of their runs against one of Optuna's samplers."""
    rows = []
    for peer in OPTUNA:
        for problem in SUITES["confirming"]:
            usual, more = (duels([problem], Series(peer), seeds=seeds) for seeds in (SEEDS, 24))
            if usual and (share := usual.shares[problem.name]) < 0.4:
                row = {"Problem": f"`{problem.name}`", "Peer": PEERS[peer], "Won": f"{share:.2f}"}
                rows.append(row | {"Won, of 24 runs": more.won if len(more) == 24 else ""})
    return rows


def plot(problems: list[Problem]) -> None:
    """The median distance from the best value that any run of the same seed found."""
    from matplotlib.figure import Figure

    optimisers = {name: curves(Series(name)) for name in ("upswing", *PEERS)}
    figure = Figure(figsize=(15, 2.1 * math.ceil(len(problems) / 5)), layout="constrained")
    panels = figure.subplots(math.ceil(len(problems) / 5), 5).ravel()
    for problem, panel in zip(problems, panels, strict=False):
        trials = np.arange(1, problem.budget + 1)
        runs = [(problem.name, seed) for seed in range(PLOTTED_SEEDS)]
        paths = {
            name: np.array([[best_within(saved[run], n) for n in trials] for run in runs])
            for name, saved in optimisers.items()
            if all(run in saved for run in runs)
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


def _report(problems: list[Problem], peers: list[Series], series: Series, seeds: int) -> None:
    """Print the kinds against each peer, and last the real tasks against all of them."""
    for peer in peers:
        if rows := by_kind(peer, _parts(problems), series, seeds):
            print(f"Against {_title(peer)}:\n\n{table(rows)}")
    real = matching("real", problems)
    if rows := by_peer(real, peers, series, seeds):
        print(f"Real tasks:\n\n{table(rows)}")
    if series.baseline:
        print(table(baseline_beaten(problems, [series, *peers], seeds)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of tables")
    add("--suite", choices=SUITES, default="confirming")
    add("--only", nargs="+", default=["*"], help="names with *, kinds, groups, or cheap")
    add("--seeds", type=int, help=f"by default {SEEDS} and any that a peer has; 4 for tuning")
    add("--trials", type=int, help="stop each run after so many; 20 with a baseline")
    add("--baseline", choices=BASELINES, help="start the real tasks from such a setting")
    add("--jobs", type=int, default=1, help="the number of processes")
    add("--again", action="store_true", help="replace Upswing's saved runs")
    add("--record", nargs="+", choices=PEERS, help="only make their missing runs")
    add("--label", help="keep Upswing's runs apart, under this name")
    add("--against", nargs="+", default=[], help="labels to report as peers")
    add("--each", action="store_true", help="also report each problem")
    add("--plot", action="store_true", help="draw the docs' regret plots")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.trials and not (options.label or options.record):
        parser.error("runs that are stopped early need a --label")
    suite = SUITES[options.suite]
    trials = options.trials
    if options.baseline:
        suite = matching("real", suite)
        trials = trials or 20
    problems = chosen(options.only, suite)
    seeds = options.seeds or (TUNING_SEEDS if options.suite == "tuning" else SEEDS)
    runs = [(problem, seed) for seed in range(seeds) for problem in problems]
    if options.record:
        for name in options.record:
            peer = Series(name, baseline=options.baseline)
            peer.record_missing(runs, options.data, trials, options.jobs)
        return

    peers = [Series(name, baseline=options.baseline) for name in PEERS]
    if not options.seeds:
        further = sorted({run for peer in peers for run in peer.saved() if run[1] >= SEEDS})
        runs += [(p, seed) for name, seed in further for p in problems if p.name == name]
    series = Series("upswing", options.label, options.baseline)
    series.record_missing(runs, options.data, trials, options.jobs, options.again)
    peers += [Series("upswing", label, options.baseline) for label in options.against]
    if options.each:
        for peer in peers:
            if rows := by_kind(peer, {p.name: [p] for p in problems}, series, seeds):
                print(f"Against {_title(peer)}:\n\n{table(rows)}")
    _report(problems, peers, series, seeds)
    if options.plot:
        plot(matching("all"))


if __name__ == "__main__":
    main()
