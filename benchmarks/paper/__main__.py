"""Run experiments of the LogEI paper, print their tables and draw their plots.

Each run is saved as it ends, and is not run again unless ``--again`` is given.
"""

import argparse
import logging
import sys
import time
from pathlib import Path

import upswing
from benchmarks import records
from benchmarks.markdown import table
from benchmarks.paper import report
from benchmarks.paper.experiments import EXPERIMENTS, Series

FIGURES = Path(__file__).parents[2] / "docs" / "figures"
PEERS = ("BoTorch", "Optuna")
"""How the labels of other libraries start."""


def record_missing(name: str, series: list[Series], again: bool, seeds: int | None) -> None:
    """Make the runs of these series that are not saved, a seed at a time."""
    if again:
        ours = {each.label for each in series if not each.label.startswith(PEERS)}
        records.drop(f"paper/{name}", lambda record: record[1] in ours)
    done = report.saved(name)
    for seed in range(max((each.seeds for each in series), default=0))[:seeds]:
        for each in series:
            if seed < each.seeds and (key := (each.panel, each.label, seed)) not in done:
                began = time.process_time()
                records.append(f"paper/{name}", [*key, each.run(seed)])
                seconds = time.process_time() - began
                print(*key, f"{seconds:.1f} s of CPU", sep="; ", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of the CSV files")
    parser.add_argument("--again", action="store_true", help="rerun all but the other libraries")
    parser.add_argument("--seeds", type=int, help="run no more of each method; 0 only prints")
    parser.add_argument("--only", nargs="+", metavar="LABEL", help="run only these methods")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.WARNING)
    for name in options.experiments:
        series = list(EXPERIMENTS[name](options.data))
        chosen = [each for each in series if not options.only or each.label in options.only]
        record_missing(name, chosen, options.again, options.seeds)
        runs = report.saved(name)
        print(f"{name}\n\n{table(report.rows(series, runs))}", flush=True)
        report.plot(series, runs, FIGURES / f"{name}.png")


if __name__ == "__main__":
    main()
