"""How often Upswing ends better than Optuna's samplers, given the same number of trials.

    python -m benchmarks.search --data FOLDER

A peer's runs are recorded once, in ``results/``, and an interrupted recording carries on.
Upswing's are made afresh each time.
"""

import argparse
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.problems import SUITES, Problem

RESULTS = Path(__file__).parent / "results"
PEERS = {"optuna-gp": "GPSampler", "optuna-tpe": "TPESampler"}

Finals = dict[tuple[str, int], float]
"""The last best value of each run, by problem and seed."""


def improvements(study: Any) -> list[tuple[int, float]]:
    """The trials that set a new best, as (number, value): the whole curve, in short."""
    curve: list[tuple[int, float]] = []
    for trial in study.trials:
        if not curve or trial.value < curve[-1][1]:
            curve.append((trial.number, trial.value))
    return curve


def peer_finals(peer: str, problems: list[Problem], seeds: int, data: Path) -> Finals:
    """The peer's recorded results, after running whatever is missing from the record."""
    path = RESULTS / f"{peer}.jsonl"
    runs = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    finals = {(run["problem"], run["seed"]): run["curve"][-1][1] for run in runs}
    for problem, seed in _runs(problems, seeds):
        if (problem.name, seed) not in finals:
            study = _optuna_study(peer, seed)
            study.optimize(problem.objective(seed, data), n_trials=problem.budget)
            run = {"problem": problem.name, "seed": seed, "curve": improvements(study)}
            with path.open("a") as record:
                print(json.dumps(run), file=record)
            finals[problem.name, seed] = study.best_value
    return finals


def upswing_finals(problems: list[Problem], seeds: int, data: Path) -> tuple[Finals, int]:
    """Upswing's results, and the number of trials that fell back from the model."""
    import upswing

    upswing.logging.set_verbosity(logging.WARNING)
    finals, fallbacks = {}, 0
    for problem, seed in _runs(problems, seeds):
        study = upswing.create_study(seed=seed)
        study.optimize(problem.objective(seed, data), n_trials=problem.budget)
        finals[problem.name, seed] = study.best_value
        fallbacks += sum("fallback" in trial.system_attrs for trial in study.trials)
    return finals, fallbacks


def report(problems: list[Problem], ours: Finals, peers: dict[str, Finals]) -> None:
    """Print the share of runs won against the peer's run of the same seed; a tie counts half."""

    def row(label: str, chosen: list[Problem], summary: bool) -> None:
        names = {problem.name for problem in chosen}
        runs = [run for run in ours if run[0] in names]
        cells = []
        for theirs in peers.values():
            wins = (1 + np.sign([theirs[run] - ours[run] for run in runs])) / 2
            error = wins.std(ddof=1) / np.sqrt(len(wins))
            spread = f" ± {error:.2f} ({np.sum(wins == 0.5)} ties)" if summary else ""
            cells.append(f"{wins.mean():.2f}{spread}")
        print(f"| {label} | {' | '.join(cells)} |")

    print(f"| Problem | {' | '.join(peers)} |\n|---|{'---|' * len(peers)}")
    for problem in problems:
        row(problem.name, [problem], summary=False)
    for kind in dict.fromkeys(problem.kind for problem in problems):
        row(f"All {kind}", [p for p in problems if p.kind == kind], summary=True)
    row("All", problems, summary=True)


def _runs(problems: list[Problem], seeds: int) -> Iterator[tuple[Problem, int]]:
    return ((problem, seed) for seed in range(seeds) for problem in problems)


def _optuna_study(peer: str, seed: int) -> Any:
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    return optuna.create_study(sampler=getattr(optuna.samplers, PEERS[peer])(seed=seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="confirming")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    problems = SUITES[options.suite]
    peers = {peer: peer_finals(peer, problems, options.seeds, options.data) for peer in PEERS}
    ours, fallbacks = upswing_finals(problems, options.seeds, options.data)
    report(problems, ours, peers)
    print(f"\nFallbacks: {fallbacks} in {options.seeds * sum(p.budget for p in problems)} trials")


if __name__ == "__main__":
    main()
