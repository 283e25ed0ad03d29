"""How often Upswing ends better than Optuna's samplers, and how much sooner it gets there.

    python -m benchmarks.search --data FOLDER

A peer's runs are recorded once, in ``results/``, and an interrupted recording carries on.
Upswing's are made afresh each time.
"""

import argparse
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import upswing
from benchmarks.suite import SUITES, Problem

RESULTS = Path(__file__).parent / "results"
PEERS = {"optuna-gp": "GPSampler", "optuna-tpe": "TPESampler", "optuna-random": "RandomSampler"}

Curve = list[tuple[int, float]]
"""The trials that set a new best, as (number, value). Under noise, the value is the true one."""
Curves = dict[tuple[str, int], Curve]
"""By problem and seed."""


def run(study: Any, problem: Problem, seed: int, data: Path) -> Curve:
    study.optimize(problem.objective(seed, data), n_trials=problem.budget)
    curve, best = [], np.inf
    for trial in study.get_trials(deepcopy=False):
        if trial.value is not None and trial.value < best:
            best = trial.value
            curve.append((trial.number, trial.user_attrs.get("truth", best)))
    return curve


def peer_curves(peer: str, problems: list[Problem], seeds: int, data: Path) -> Curves:
    """The peer's recorded results, after running whatever is missing from the record."""
    path = RESULTS / f"{peer}.jsonl"
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    curves = {(record["problem"], record["seed"]): record["curve"] for record in records}
    for problem in problems:
        for seed in range(seeds):
            if (problem.name, seed) not in curves:
                curve = curves[problem.name, seed] = run(_peer(peer, seed), problem, seed, data)
                record = {"problem": problem.name, "seed": seed, "curve": curve}
                with path.open("a") as file:
                    print(json.dumps(record), file=file)
    return curves


def upswing_curves(problems: list[Problem], seeds: int, data: Path) -> tuple[Curves, int]:
    """Upswing's results, and the number of trials that fell back from the model."""
    upswing.logging.set_verbosity(logging.ERROR)
    curves, fallbacks = {}, 0
    for problem in problems:
        for seed in range(seeds):
            study = upswing.create_study(seed=seed)
            curves[problem.name, seed] = run(study, problem, seed, data)
            fallbacks += sum("fallback" in t.system_attrs for t in study.get_trials(False))
    return curves, fallbacks


def duels(problems: list[Problem], seeds: int, ours: Curves, theirs: Curves) -> np.ndarray:
    """For each run, beside the peer's of the same seed: two figures. (2, runs)

    One is 1 for a win, 1/2 for a tie and 0 for a loss. The other is the share of the budget
    after which we are as good as the peer's end, which is infinite if we never are.
    """
    rows = []
    for problem in problems:
        for seed in range(seeds):
            curve, target = ours[problem.name, seed], _final(theirs[problem.name, seed])
            reached = next((number + 1 for number, value in curve if value <= target), np.inf)
            won = 0.5 if _final(curve) == target else float(_final(curve) < target)
            rows.append((won, reached / problem.budget))
    return np.transpose(rows)


def report(problems: list[Problem], seeds: int, ours: Curves, peers: dict[str, Curves]) -> None:
    groups = {problem.name: [problem] for problem in problems}
    for problem in problems:
        groups.setdefault(f"Kind: {problem.kind}", []).append(problem)
    print(f"| | {' | '.join(f'{peer}: won | budget' for peer in peers)} |")
    print("|---" * (1 + 2 * len(peers)) + "|")
    for label, chosen in (groups | {"All": problems}).items():
        cells = []
        for theirs in peers.values():
            won, needed = duels(chosen, seeds, ours, theirs)
            median = np.quantile(needed, 0.5, method="higher")
            cells.append(f"{won.mean():.2f} ± {won.std(ddof=1) / np.sqrt(len(won)):.2f}")
            cells.append(f"{median:.2f}" if median <= 1 else "over 1")
        print(f"| {label} | {' | '.join(cells)} |")


def _final(curve: Curve) -> float:
    return curve[-1][1] if curve else np.inf


def _peer(name: str, seed: int) -> Any:
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore")
    return optuna.create_study(sampler=getattr(optuna.samplers, PEERS[name])(seed=seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--suite", choices=SUITES, default="headline")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    problems, seeds = SUITES[options.suite], options.seeds
    peers = {peer: peer_curves(peer, problems, seeds, options.data) for peer in PEERS}
    ours, fallbacks = upswing_curves(problems, seeds, options.data)
    report(problems, seeds, ours, peers)
    print(f"\nFallbacks: {fallbacks} in {seeds * sum(p.budget for p in problems)} trials")


if __name__ == "__main__":
    main()
