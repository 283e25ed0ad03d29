"""A study of 10,000 trials, and the optional stop.

python -m benchmarks.long ten_thousand
python -m benchmarks.long stopping --data FOLDER
"""

import argparse
import logging
import resource
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import upswing
from benchmarks.suite import SUITES
from benchmarks.suite.synthetic import Bbob


def ten_thousand(data: Path) -> None:
    """The default, all the way, on rotated Rastrigin in ten dimensions. Then TPE on its trials."""
    objective, study = Bbob(15, 10).objective(0, data), upswing.create_study(seed=0)
    print("| Trials | Best | CPU ms a trial, over the last 100 | Peak MB |\n|---|---|---|---|")
    for count in (300, 1000, 3000, 10_000):
        study.optimize(objective, count - 100 - study.n_counted)
        began = time.process_time()
        study.optimize(objective, 100)
        each, peak = (
            10 * (time.process_time() - began),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
        print(
            f"| {count:,} | {study.best_value:.4g} | {each:.0f} | {peak / 1024:.0f} |", flush=True
        )
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    theirs = upswing.integration.to_optuna(study)
    theirs.optimize(objective, 1)
    began = time.process_time()
    theirs.optimize(objective, 20)
    print(f"Optuna's TPE: {50 * (time.process_time() - began):.0f} ms a trial")


def stopping(data: Path) -> None:
    """Studies run for 100 trials whatever the callback says, to show what stopping would lose."""
    saved, lost = [], []
    for problem in SUITES["headline"] + SUITES["confirming"][24:37]:
        for seed in range(2):
            study, stops = upswing.create_study(seed=seed), []
            watched = SimpleNamespace(
                snapshot=study.snapshot, stop=lambda s=study, at=stops: at.append(s.n_counted)
            )
            objective, callback = problem.objective(seed, data), upswing.ConvergenceCallback()
            while study.n_counted < 100:
                study.optimize(objective, 1)
                if not stops:
                    callback(watched, None)
            values = np.array([np.nan if t.value is None else t.value for t in study.trials])
            saved.append(100 - stops[0] if stops else 0)
            if stops:
                gain = np.nanmedian(values[:10]) - np.nanmin(values)
                lost.append((np.nanmin(values[: stops[0]]) - np.nanmin(values)) / gain)
    print(f"{len(lost)} of {len(saved)} runs stop, saving {np.mean(saved):.0f}% of all trials.")
    print(f"Share of the gain lost: median, 90%, most: {np.quantile(lost, [0.5, 0.9, 1]).round(4)}")


def main() -> None:
    parts = {part.__name__: part for part in (ten_thousand, stopping)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of tables, for `stopping`")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    upswing.logging.set_verbosity(logging.ERROR)
    parts[options.part](options.data)


if __name__ == "__main__":
    main()
