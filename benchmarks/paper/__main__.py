"""Run experiments of the LogEI paper, print their tables and draw their plots.

Each run is saved as it ends, and is not run again unless ``--again`` is given.
"""

import argparse
import json
import logging
from pathlib import Path

import upswing
from benchmarks.paper import report
from benchmarks.paper.experiments import EXPERIMENTS, Series

RESULTS = Path(__file__).parents[1] / "results" / "paper"
FIGURES = Path(__file__).parents[2] / "docs" / "figures"


def completed(series: list[Series], path: Path, again: bool) -> report.Records:
    """The records in the file, after adding any that are missing, a seed at a time."""
    lines = path.read_text().splitlines() if path.exists() else []
    if again:
        lines = [line for line in lines if json.loads(line)[1] == "BoTorch"]
        path.write_text("".join(f"{line}\n" for line in lines))
    records = {(panel, label, seed): curve for panel, label, seed, curve in map(json.loads, lines)}
    for seed in range(max(each.seeds for each in series)):
        for each in series:
            if seed < each.seeds and (key := (each.panel, each.label, seed)) not in records:
                records[key] = each.run(seed)
                with path.open("a") as file:
                    print(json.dumps([*key, records[key]], separators=(",", ":")), file=file)
    return records


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.paper", description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of lab_agnp.csv")
    parser.add_argument("--again", action="store_true", help="keep only BoTorch's saved runs")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.WARNING)
    for name in options.experiments:
        series = list(EXPERIMENTS[name](options.data))
        records = completed(series, RESULTS / f"{name}.jsonl", options.again)
        print(f"\n{name}\n\n{report.table(series, records)}", flush=True)
        report.plot(series, records, FIGURES / f"{name}.png")


if __name__ == "__main__":
    main()
