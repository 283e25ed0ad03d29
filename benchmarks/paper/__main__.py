"""Run experiments of the LogEI paper, print their tables and draw their plots.

Each run is saved as it ends, and is not run again unless ``--again`` is given.
"""

import argparse
import json
import logging
import sys
import time
from pathlib import Path

import upswing
from benchmarks.paper import report
from benchmarks.paper.experiments import EXPERIMENTS, Series

RESULTS = Path(__file__).parents[1] / "results" / "paper"
FIGURES = Path(__file__).parents[2] / "docs" / "figures"
PEERS = ("BoTorch", "Optuna")
"""How the labels of other libraries start."""


def completed(series: list[Series], path: Path, again: bool, seeds: int | None) -> report.Records:
    """The records in the file, after adding any that these series lack, a seed at a time."""
    lines = path.read_text().splitlines() if path.exists() else []
    if again:
        ours = {each.label for each in series if not each.label.startswith(PEERS)}
        lines = [line for line in lines if json.loads(line)[1] not in ours]
        path.write_text("".join(f"{line}\n" for line in lines))
    records = {(panel, label, seed): curve for panel, label, seed, curve in map(json.loads, lines)}
    for seed in range(max((each.seeds for each in series), default=0))[:seeds]:
        for each in series:
            if seed < each.seeds and (key := (each.panel, each.label, seed)) not in records:
                began = time.process_time()
                records[key] = each.run(seed)
                print(
                    *key, f"{time.process_time() - began:.1f} s of CPU", sep="; ", file=sys.stderr
                )
                with path.open("a") as file:
                    print(json.dumps([*key, records[key]], separators=(",", ":")), file=file)
    return records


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
        records = completed(chosen, RESULTS / f"{name}.jsonl", options.again, options.seeds)
        print(f"\n{name}\n\n{report.table(series, records)}", flush=True)
        report.plot(series, records, FIGURES / f"{name}.png")


if __name__ == "__main__":
    main()
