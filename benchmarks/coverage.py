"""How many held-out measurements fall inside the 95% intervals of `Study.predict`.

    python -m benchmarks.coverage --data FOLDER

Five-fold cross-validation on each lab table. Replicates of a setting stay in one fold, and a study
gets at most 400 of the other rows.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd

import upswing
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.WARNING)
    print("| Table | Covered, from 40 rows | Covered, from 400 | R², from 400 |\n|---|---|---|---|")
    for name, (columns, direction) in TABLES.items():
        frame, cells = pd.read_csv(options.data / f"{name}.csv"), []
        for most in (40, 400):
            measured, estimate, low, high = held_out(frame, columns, direction, most)
            cells.append(f"{np.mean((low <= measured) & (measured <= high)):.1%}")
        explained = 1 - np.mean((measured - estimate) ** 2) / measured.var()
        print(f"| {name} | {' | '.join(cells)} | {explained:.2f} |", flush=True)


if __name__ == "__main__":
    main()
