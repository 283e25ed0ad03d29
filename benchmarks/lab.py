"""Real lab campaigns replayed as pools, and the time of ``upswing suggest`` as a whole process.

python -m benchmarks.lab replay command --data FOLDER
"""

import argparse
import json
import math
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import records
from benchmarks.markdown import Row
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
EVERYTHING = """
parameter_constraints = ["solvent != 'CCCC#N' or T <= 105", "count(a1, a2, a3) <= 2"]
related = ["old.csv"]

[parameters]
base = {{ {base} }}
ligand = {{ {ligand} }}
solvent = {{ {solvent} }}
molarity = {{ choices = [0.057, 0.1, 0.153] }}
T = {{ low = 90, high = 120, shared = true }}
a1 = {{ low = 0, high = 1 }}
a2 = {{ low = 0, high = 1 }}
a3 = {{ low = 0, high = 1 }}
humidity = {{ low = 0, high = 100, context = true }}

[objectives]
yield = {{ direction = "maximize", range = [0, 100], error = "sd" }}
pH = {{ target = 7.0, range = [0, 14] }}

[outcomes]
impurity = {{ max = 3, range = [0, 100] }}
"""


def replay(data: Path) -> Iterator[Row]:
    """Batches of 4 until one holds a top-1% setting, by the mean of its replicates."""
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
        row = {"Table": f"`{name}`", "Settings": len(pool)}
        yield row | {"Upswing": ours, "Random": random, "Ratio": ratios[-1]}
    yield {"Table": "**Median**", "Ratio": np.median(ratios)}


def command(data: Path) -> Iterator[Row]:
    """``upswing suggest`` on two real tables, and with every key of a campaign file at once."""
    for name, rows in (("lab_p3ht", 200), ("lab_agnp", 3295)):
        with tempfile.TemporaryDirectory() as folder:
            _draft(data, name, rows, folder)
            yield _suggesting(f"`{name}`", rows, 4, "", folder)
    with tempfile.TemporaryDirectory() as folder:
        write_everything(data, Path(folder))
        yield _suggesting("Everything", 200, 8, "--given humidity=41", folder)


def _draft(data: Path, name: str, rows: int, folder: str) -> None:
    """Save a table's first rows as t.csv, and let ``upswing init`` write their campaign file."""
    columns, target, direction = TABLES[name]
    frame = pd.read_csv(data / f"{name}.csv")[:rows]
    frame.to_csv(Path(folder) / "t.csv", index=False)
    words = ["init", "t.csv", "--objective", f"{target}={direction}"]
    for parameter in frame.columns[columns]:
        words += ["--parameter", parameter]
    _usage(shlex.join(words), folder)


def _suggesting(campaign: str, rows: int, count: int, options: str, folder: str) -> Row:
    """Five seeds, after one run that compiles."""
    words = f"suggest campaign.toml t.csv -n {count} {options} --seed"
    _, *usages = (_usage(f"{words} {seed}", folder) for seed in range(6))
    seconds = [usage.ru_utime + usage.ru_stime for usage in usages]
    return {
        "Campaign": campaign,
        "Rows": rows,
        "Batch": count,
        "CPU s, median": np.median(seconds),
        "Slowest": max(seconds),
        "Peak MB": max(usage.ru_maxrss for usage in usages) / 1024,
    }


def write_everything(data: Path, folder: Path) -> None:
    """The direct arylation table, with simulated effects of additives and humidity, and a pH."""
    frame, rng = pd.read_csv(data / "lab_edbo_direct_arylation.csv"), np.random.default_rng(0)
    frame.columns = ["entry", "base", "ligand", "solvent", "molarity", "T", "yield"]
    choices = {}
    for name in ("base", "ligand", "solvent"):
        path = (data / "descriptors" / f"arylation_{name}.csv").resolve()
        choices[name] = f"choices = {json.dumps(sorted(set(frame[name])))}, descriptors = '{path}'"
    (folder / "campaign.toml").write_text(EVERYTHING.format(**choices))
    frame = frame.query("solvent != 'CCCC#N' or T <= 105").sample(260, random_state=0)
    amounts = rng.random((260, 3)).round(2) * rng.permuted(np.tile([1, 1, 0], (260, 1)), axis=1)
    frame[["a1", "a2", "a3"]], frame["humidity"] = amounts, rng.integers(20, 80, 260)
    frame["sd"] = rng.uniform(0.5, 3, 260).round(1)
    scaled = frame["yield"] * (1 - frame.humidity / 400) * (0.8 + 0.2 * frame.a1)
    frame["yield"] = (scaled + rng.normal(0, frame.sd)).clip(0, 100).round(1)
    frame["pH"] = (5 + 3 * frame.a2 + 2 * frame.a1**2 - frame.a3 + rng.normal(0, 0.1, 260)).round(2)
    frame["impurity"] = (frame["T"] / 60 + 2 * frame.a3 + rng.normal(0, 0.1, 260)).round(2)
    frame[:200].to_csv(folder / "t.csv", index=False)
    frame[200:].drop(columns=["humidity", "a3"]).to_csv(folder / "old.csv", index=False)


def _usage(words: str, folder: str) -> resource.struct_rusage:
    """What a command uses, as a whole process."""
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    arguments = [sys.executable, "-m", "upswing", *shlex.split(words)]
    _, status, usage = os.wait4(subprocess.Popen(arguments, cwd=folder, **quiet).pid, 0)
    assert status == 0
    return usage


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
        records.keep(f"lab-{name}", parts[name](options.data))


if __name__ == "__main__":
    main()
