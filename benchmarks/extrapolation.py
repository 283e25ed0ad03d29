"""Whether a campaign's 95% intervals hold for experiments unlike any that it has seen.

    python -m benchmarks.extrapolation --data FOLDER [--each]

A campaign gets a few rows of a lab table, and predicts rows that differ from all of them in one
parameter. The measured result is the objective of one campaign, and an outcome of another.
"""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import upswing
from benchmarks import records
from benchmarks.coverage import TABLES
from benchmarks.markdown import Row, table
from upswing.campaign import Campaign

SIZES = (12, 24, 48)
"""How many rows a campaign gets."""
PREDICTED = 8
"""How many of the held-out settings it predicts."""
OLYMPUS = {
    # The number of parameters. The first result follows them.
    "alkox": 4,
    "hplc": 6,
    "lnp3": 5,
    "redoxmers": 4,
    "snar": 4,
    "suzuki": 4,
    "suzuki_ii": 4,
    "suzuki_iv": 4,
}
CHOICE = "One choice"
RANGE = "One end of a range"
UNVARIED = "All but one value"


@dataclass(frozen=True)
class Lab:
    """A table's parameters, and its result in the last column, "y"."""

    name: str
    rows: pd.DataFrame
    direction: str

    @property
    def parameters(self) -> list[str]:
        return list(self.rows.columns[:-1])

    def campaign(self, role: str) -> Campaign:
        """The result is its "objective", or an "outcome" with a limit at the median."""
        parameters = {name: _declared(self.rows[name]) for name in self.parameters}
        if role == "objective":
            return Campaign(parameters=parameters, objectives={"y": self.direction})
        limit = "min" if self.direction == "maximize" else "max"
        return Campaign(parameters=parameters, outcomes={"y": {limit: float(self.rows.y.median())}})


def _declared(column: pd.Series) -> dict:
    if pd.api.types.is_numeric_dtype(column):
        return {"low": float(column.min()), "high": float(column.max()), "type": "float"}
    return {"choices": sorted(set(column))}


def labs(data: Path) -> Iterator[Lab]:
    files = dict(TABLES)
    files |= {f"olympus/{name}": (slice(0, count), None) for name, count in OLYMPUS.items()}
    for file, (columns, direction) in files.items():
        rows = pd.read_csv(data / f"{file}.csv").iloc[:, columns.start : columns.stop + 1]
        result = rows.columns[-1]
        direction = direction or ("maximize" if result.endswith("(maximize)") else "minimize")
        yield Lab(Path(file).name, rows.rename(columns={result: "y"}), direction)


def _held_out(kind: str, column: pd.Series, rng: np.random.Generator) -> pd.Series | None:
    """Which rows to hold out, or None if this kind does not apply to the parameter."""
    is_number = pd.api.types.is_numeric_dtype(column)
    if kind == UNVARIED:
        return column != column.mode().iloc[0]
    if kind == CHOICE and not is_number:
        return column == rng.choice(sorted(set(column)))
    if kind == RANGE and is_number:
        position = (column - column.min()) / (column.max() - column.min())
        return position > 0.6 if rng.random() < 0.5 else position < 0.4
    return None


def splits(
    lab: Lab, kind: str, size: int, count: int
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Up to so many of: a parameter, the rows to learn from, and the rows to predict.

    No setting comes twice, so that one with many replicates does not count for more.
    """
    rng = np.random.default_rng(size)
    for name in rng.permutation(lab.parameters * count).tolist():
        rows = lab.rows.sample(frac=1, random_state=rng).drop_duplicates(lab.parameters)
        unseen = _held_out(kind, rows[name], rng)
        if unseen is not None and unseen.any() and (~unseen).sum() >= size:
            yield name, rows[~unseen].head(size), rows[unseen].head(PREDICTED)
            count -= 1
            if not count:
                return


def predictions(lab: Lab, role: str, known: pd.DataFrame, unseen: pd.DataFrame) -> pd.DataFrame:
    """For each unseen row: whether it has an interval and, if so, whether that covers it.

    The width is in standard deviations of the whole table's results.
    """
    pool = unseen[lab.parameters]
    campaign = lab.campaign(role)
    plan = campaign.plan(known, n=len(pool), candidates=pool)
    batch = pd.DataFrame(plan.batch.records)
    doubted = plan.counts["doubted"]
    if doubted:  # Those settings are suggested again, and take places in the batch.
        batch = campaign.suggest(known, n=len(pool) + doubted, candidates=pool)
    batch = batch.drop_duplicates(lab.parameters)
    rows = unseen.merge(batch, on=lab.parameters, validate="one_to_one")
    if len(rows) != len(unseen):
        raise RuntimeError(f"The batch for {lab.name} is not the settings that were asked for.")
    # An interval that lacks one end is open there.
    given = rows["y low"].notna() | rows["y high"].notna()
    low = rows["y low"].astype(float).fillna(-np.inf)
    high = rows["y high"].astype(float).fillna(np.inf)
    covered = rows.y.between(low, high).astype(float)
    width = (high - low) / lab.rows.y.std()
    return pd.DataFrame({"given": given, "covered": covered[given], "width": width[given]})


def measure(data: Path, count: int) -> pd.DataFrame:
    """A row for each prediction."""
    parts = []
    for lab in labs(data):
        for kind in (CHOICE, RANGE, UNVARIED):
            for size in SIZES:
                for name, known, unseen in splits(lab, kind, size, count):
                    for role in ("objective", "outcome"):
                        case = {"lab": lab.name, "kind": kind, "size": size, "parameter": name}
                        parts.append(
                            predictions(lab, role, known, unseen).assign(role=role, **case)
                        )
    return pd.concat(parts, ignore_index=True)


def _summary(rows: pd.DataFrame) -> Row:
    """Each table counts alike, and the standard error is over tables."""
    row: Row = {"Tables": rows.lab.nunique()}
    for role, part in rows.groupby("role"):
        shares = part.groupby("lab").covered.mean().dropna()
        error = f" ± {shares.sem():.0%}" if len(shares) > 1 else ""
        row[f"Covered, as an {role}"] = f"{shares.mean():.0%}{error}" if len(shares) else ""
        row[f"Width, as an {role}"] = f"{part.width.median():.1f}" if len(shares) else ""
    return row | {"With an interval": f"{rows.given.mean():.0%}"}


def by_size(rows: pd.DataFrame) -> Iterator[Row]:
    for kind in (CHOICE, RANGE, UNVARIED):
        for size, part in rows[rows.kind == kind].groupby("size"):
            yield {"Held out; rows given": f"{kind}; {size}"} | _summary(part)
    yield {"Held out; rows given": "**All**"} | _summary(rows)


def by_lab(rows: pd.DataFrame) -> Iterator[Row]:
    for (kind, lab), part in rows.groupby(["kind", "lab"]):
        yield {"Held out": kind, "Table": lab} | _summary(part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    parser.add_argument("--splits", type=int, default=5, help="for each table, kind and size")
    parser.add_argument("--each", action="store_true", help="also report each table")
    options = parser.parse_args()
    upswing.logging.set_verbosity(logging.ERROR)
    rows = measure(options.data, options.splits)
    if options.each:
        print(table(list(by_lab(rows))))
    records.keep("extrapolation", by_size(rows))


if __name__ == "__main__":
    main()
