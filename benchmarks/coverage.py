"""How many held-out measurements fall inside the 95% intervals of `Study.predict`.

    python -m benchmarks.coverage --data FOLDER

Five-fold cross-validation on each lab table. Replicates of a setting stay in one fold, and a study
gets at most 400 of the other rows. Then, on the tables that have replicates: a study gets one row
of each of 6, 12 or 24 settings, and the other rows of those settings are the repeats to cover.
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import upswing
from benchmarks import records
from benchmarks.markdown import Row
from upswing.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

FOLDS = 5
TABLES = {
    # The parameters' columns, which the objective's follows, and the direction.
    "lab_agnp": (slice(0, 5), "minimize"),
    "lab_autoam": (slice(0, 4), "maximize"),
    "lab_crossed_barrel": (slice(0, 4), "maximize"),
    "lab_edbo_direct_arylation": (slice(1, 6), "maximize"),
    "lab_olympus_fullerenes": (slice(0, 3), "maximize"),
    "lab_olympus_suzuki_i": (slice(0, 4), "maximize"),
    "lab_p3ht": (slice(0, 5), "maximize"),
    "lab_perovskite": (slice(0, 3), "minimize"),
}


def distribution(column: pd.Series) -> BaseDistribution:
    if pd.api.types.is_numeric_dtype(column):
        return FloatDistribution(column.min(), column.max())
    return CategoricalDistribution(sorted(set(column)))


def held_out(frame: pd.DataFrame, columns: slice, direction: str, most: int) -> np.ndarray:
    """For each row: the measurement, the estimate, and the two ends of the interval."""
    inputs, y = frame.iloc[:, columns], frame.iloc[:, columns.stop].to_numpy()
    space, settings = {n: distribution(inputs[n]) for n in inputs}, inputs.to_dict("records")
    rng, groups = np.random.default_rng(0), inputs.groupby(list(inputs)).ngroup().to_numpy()
    folds, rows = rng.permutation(groups.max() + 1)[groups] % FOLDS, []
    for fold in range(FOLDS):
        study = upswing.create_study(direction=direction)
        for k in rng.permutation(np.flatnonzero(folds != fold))[:most]:
            study.add_trial(
                upswing.create_trial(params=settings[k], distributions=space, value=y[k])
            )
        tests = np.flatnonzero(folds == fold)
        predictions = study.predict([settings[k] for k in tests])
        rows += [(y[k], *each.value) for k, each in zip(tests, predictions, strict=True)]
    return np.transpose(rows)


def repeats(frame: pd.DataFrame, columns: slice, direction: str, rows: int, seed: int) -> list:
    """For each setting that has repeats: the share covered, and the interval's width in spreads."""
    inputs, y = frame.iloc[:, columns], frame.iloc[:, columns.stop].to_numpy()
    space, settings = {n: distribution(inputs[n]) for n in inputs}, inputs.to_dict("records")
    rng, groups = np.random.default_rng(seed), list(inputs.groupby(list(inputs)).indices.values())
    # Settings with repeats are rare in some tables, so up to half are drawn from those.
    order = [rng.permutation(groups[k]) for k in rng.permutation(len(groups))]
    chosen = [group for group in order if len(group) > 1][: rows // 2]
    chosen += [group for group in order if all(group is not c for c in chosen)][
        : rows - len(chosen)
    ]
    study = upswing.create_study(direction=direction)
    for first, *_ in chosen:
        study.add_trial(
            upswing.create_trial(params=settings[first], distributions=space, value=y[first])
        )
    intervals = (each.value for each in study.predict([settings[group[0]] for group in chosen]))
    return [
        (np.mean((low <= y[group[1:]]) & (y[group[1:]] <= high)), (high - low) / y.std())
        for group, (_, low, high) in zip(chosen, intervals, strict=True)
        if len(group) > 1
    ]


def repeats_covered(data: Path) -> Iterator[Row]:
    sizes, seeds, table = (6, 12, 24), range(40), {}
    for name, (columns, direction) in TABLES.items():
        if (frame := pd.read_csv(data / f"{name}.csv")).iloc[:, columns].duplicated().any():
            runs = ([repeats(frame, columns, direction, n, s) for s in seeds] for n in sizes)
            table[f"`{name}`"] = [
                (p[:, 0].mean(), np.median(p[:, 1])) for p in map(np.vstack, runs)
            ]
    for name, cells in (table | {"**Mean**": np.mean(list(table.values()), axis=0)}).items():
        yield {"Table": name} | {
            f"From {n} rows": f"{share:.1%} ({width:.1f})"
            for n, (share, width) in zip(sizes, cells, strict=True)
        }


def held_out_covered(data: Path) -> Iterator[Row]:
    for name, (columns, direction) in TABLES.items():
        frame, row = pd.read_csv(data / f"{name}.csv"), {"Table": f"`{name}`"}
        for most in (40, 400):
            measured, estimate, low, high = held_out(frame, columns, direction, most)
            covered = np.mean((low <= measured) & (measured <= high))
            row[f"Covered, from {most} rows"] = f"{covered:.1%}"
        yield row | {"R², from 400": 1 - np.mean((measured - estimate) ** 2) / measured.var()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.WARNING)
    records.keep("coverage", held_out_covered(options.data))
    records.keep("coverage-repeats", repeats_covered(options.data))


if __name__ == "__main__":
    main()
