"""Real lab campaigns replayed as pools, and the time of ``upswing suggest`` as a whole process.

python -m benchmarks.lab replay command --data FOLDER
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from upswing.campaign import Campaign

TABLES = {
    "lab_agnp": (slice(5), "loss", "minimize"),
    "lab_autoam": (slice(4), "Score", "maximize"),
    "lab_crossed_barrel": (slice(4), "toughness", "maximize"),
    "lab_edbo_direct_arylation": (slice(1, 6), "yield", "maximize"),
    "lab_olympus_fullerenes": (slice(3), "product", "maximize"),
    "lab_olympus_suzuki_i": (slice(4), "yield", "maximize"),
    "lab_p3ht": (slice(5), "Conductivity (measured) (S/cm)", "maximize"),
    "lab_perovskite": (slice(3), "Instability index", "minimize"),
}


def replay(data: Path) -> None:
    """Batches of 4 until one holds a top-1% setting, by the mean of its replicates."""
    print("| Table | Settings | Upswing | Random | Ratio |\n|---|---|---|---|---|")
    ratios = []
    for name, (columns, target, direction) in TABLES.items():
        frame = pd.read_csv(data / f"{name}.csv")
        names = list(frame.columns[columns])
        pool = frame.groupby(names, as_index=False)[target].mean()
        top = pool[target].sort_values(ascending=direction == "minimize")[
            : math.ceil(len(pool) / 100)
        ]
        parameters = {n: _range(pool[n]) for n in names}
        campaign = Campaign(parameters=parameters, objectives={target: direction})
        ours = np.median([_needed(campaign, pool, set(top), seed) for seed in range(20)])
        misses = np.cumprod(1 - len(top) / np.arange(len(pool), len(top) - 1, -1))
        random = 4 * math.ceil((np.argmax(misses <= 0.5) + 1) / 4)
        ratios.append(ours / random)
        print(f"| {name} | {len(pool)} | {ours:g} | {random} | {ratios[-1]:.2f} |", flush=True)
    print(f"Median ratio: {np.median(ratios):.2f}")


def command(data: Path) -> None:
    """Wall time and peak memory, after one run that compiles."""
    for name, rows in (("lab_p3ht", 200), ("lab_agnp", 3295)):
        with tempfile.TemporaryDirectory() as folder:
            pd.read_csv(data / f"{name}.csv")[:rows].to_csv(Path(folder) / "t.csv", index=False)
            for words in ("init t.csv", *["suggest campaign.toml t.csv -n 4"] * 2):
                began, quiet = (
                    time.monotonic(),
                    dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL),
                )
                process = subprocess.Popen(
                    [sys.executable, "-m", "upswing", *words.split()], cwd=folder, **quiet
                )
                _, status, usage = os.wait4(process.pid, 0)
                assert status == 0
                seconds = time.monotonic() - began
            print(f"{name}, {rows} rows: {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


def _range(column: pd.Series) -> dict[str, object]:
    if column.dtype.kind not in "if":
        return {"choices": sorted(set(column))}
    return {"low": float(column.min()), "high": float(column.max())}


def _needed(campaign: Campaign, pool: pd.DataFrame, top: set[float], seed: int) -> int:
    names, [target] = list(campaign.space), campaign.measured
    done, candidates = pool[:0], campaign.table(pool, results=False)
    while not top & set(done[target]):
        batch = campaign.suggest(done, 4, seed=seed, candidates=candidates)
        done = pd.concat([done, batch[names].astype(pool[names].dtypes).merge(pool)])
    return len(done)


def main() -> None:
    parts = {part.__name__: part for part in (replay, command)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
