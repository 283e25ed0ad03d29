"""What descriptors of choices and the order of numeric choices gain, and what useless ones cost.

python -m benchmarks.descriptors arylation tuning levels --data FOLDER
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import upswing
from benchmarks import records
from benchmarks.markdown import Row, mean_and_error
from upswing.distributions import CategoricalDistribution

BATCH = 5
MARKS = [20, 30, 50]


class Grid(NamedTuple):
    """A result to maximise for every combination of choices, and descriptors by parameter."""

    name: str
    results: pd.Series
    descriptors: dict[str, pd.DataFrame]


Describe = Callable[[list[Any], pd.DataFrame | None, np.random.Generator], CategoricalDistribution]
"""Makes a parameter's distribution from its choices and their true descriptors, if any."""


def given(choices, table, rng):
    return CategoricalDistribution(choices, table)


def without(choices, table, rng):
    return CategoricalDistribution(choices)


def shuffled(choices, table, rng):
    """Each choice gets another's descriptors."""
    rows = None if table is None else rng.permutation(table.loc[choices].to_numpy())
    return CategoricalDistribution(choices, rows)


def noise(choices, table, rng):
    """Two random columns. Many would put all choices equally far apart, and so do less harm."""
    return CategoricalDistribution(
        choices, None if table is None else rng.random((len(choices), 2))
    )


def as_text(choices, table, rng):
    return CategoricalDistribution(map(str, choices))


def as_ids(choices, table, rng):
    """Each level goes by another's number, so that the order means nothing."""
    return CategoricalDistribution(rng.permutation(choices).tolist())


def best_so_far(grid: Grid, describe: Describe, seed: int, budget: int = MARKS[-1]) -> np.ndarray:
    """One run in batches. Each seed lists the choices in another order."""
    rng, index = np.random.default_rng(seed), grid.results.index
    levels = {name: rng.permutation(index.unique(name)).tolist() for name in index.names}
    space = {name: describe(levels[name], grid.descriptors.get(name), rng) for name in levels}
    study = upswing.create_study(
        direction="maximize", sampler=upswing.samplers.GPSampler(seed=seed)
    )
    study.declare_space(space)
    for _ in range(budget // BATCH):
        for trial in study.ask_batch(BATCH):
            key = tuple(levels[n][space[n].choices.index(trial.params[n])] for n in levels)
            study.tell(trial, grid.results[key])
    return np.maximum.accumulate([trial.value for trial in study.trials])


def _grid(frame: pd.DataFrame, names: list[str], target: str) -> pd.Series:
    """The few combinations that were not measured count as the worst."""
    results = frame.groupby(names)[target].mean()
    whole = pd.MultiIndex.from_product(results.index.levels)
    return results.reindex(whole, fill_value=results.min()).sort_index()


def direct_arylation(data: Path) -> Grid:
    frame = pd.read_csv(data / "lab_edbo_direct_arylation.csv")
    descriptors = {
        f"{part.title()}_SMILES": pd.read_csv(
            data / f"descriptors/arylation_{part}.csv", index_col=0
        )
        for part in ("base", "ligand", "solvent")
    }
    return Grid("direct arylation", _grid(frame, list(frame.columns[1:6]), "yield"), descriptors)


def couplings(data: Path) -> Iterator[Grid]:
    """Two screens, with RDKit's descriptors. Each product of the amination is one problem."""
    from rdkit import Chem
    from rdkit.Chem import Descriptors

    def described(name: str, frame: pd.DataFrame, names: list[str]) -> Grid:
        tables = {}
        for column in names:
            molecules = {s: Chem.MolFromSmiles(s.replace("none", "")) for s in set(frame[column])}
            rows = {s: Descriptors.CalcMolDescriptors(each) for s, each in molecules.items()}
            tables[column] = pd.DataFrame(rows).T.replace([np.inf, -np.inf], np.nan)
        return Grid(name, _grid(frame, names, "yield"), tables)

    frame = pd.read_csv(data / "DreherDoyle.csv")
    for k, (_, rows) in enumerate(frame.groupby(frame["rxn"].str.split(">>").str[1])):
        yield described(f"amination {k}", rows, list(frame.columns[:4]))
    frame = pd.read_csv(data / "SuzukiMiyaura.csv").fillna("none")
    names = [name for name in frame.columns[:6] if name != "catalyst_smiles"]
    frame = frame[frame.groupby(names[0])[names[1]].transform("nunique") == 3]
    yield described("Suzuki", frame, names)


def substrate_scopes(data: Path) -> Iterator[Grid]:
    """Half of the electrophiles, with the yields on the other half as descriptors."""
    frame = pd.read_csv(data / "related/aryl_scope_ligand.csv")
    names = list(frame.columns[:3])
    for k in range(2):
        is_own = frame[names[0]].isin(sorted(set(frame[names[0]]))[k::2])
        tables = {
            name: frame[~is_own].pivot(index=name, columns=[names[0], other], values="yield")
            for name, other in itertools.permutations(names[1:])
        }
        yield Grid(f"scope {k}", _grid(frame[is_own], names, "yield"), tables)


def latent(seed: int, columns: int) -> Grid:
    """A random smooth function of two hidden properties of each choice, out of five.

    The descriptors are the five properties, or many noisy mixtures of them on wild scales.
    """
    rng, sizes = np.random.default_rng(seed), {"a": 40, "b": 12, "c": 4}
    hidden = {name: rng.normal(size=(size, 5)) for name, size in sizes.items()}
    index = pd.MultiIndex.from_product([[f"{n}{k:02}" for k in range(sizes[n])] for n in sizes])
    index.names = list(sizes)
    x = np.hstack([hidden[n][codes, :2] for n, codes in zip(sizes, index.codes, strict=True)])
    waves = np.cos(x @ rng.normal(0, 0.4, (6, 100)) + rng.uniform(0, 2 * np.pi, 100))
    tables = {}
    for name, labels in zip(sizes, index.levels, strict=True):
        rows = hidden[name]
        if columns > 5:
            rows = rows @ rng.normal(size=(5, columns)) + rng.normal(size=(len(rows), columns))
            rows *= 10 ** rng.uniform(-4, 4, columns)
        tables[name] = pd.DataFrame(rows, labels)
    return Grid(f"latent {seed}, {columns}", pd.Series(waves @ rng.normal(size=100), index), tables)


def numeric_grids(data: Path) -> Iterator[Grid]:
    """Tables whose numeric levels are given as choices."""
    frame = pd.read_csv(data / "lab_crossed_barrel.csv")
    yield Grid("crossed barrel", _filled(frame, list(frame.columns[:4]), "toughness"), {})
    frame = pd.read_csv(data / "hpo_nmt_sw_en.csv")
    yield Grid("translation", _filled(frame, list(frame.columns[:6]), "dev_bleu"), {})
    for task in ("higgs", "helena", "car"):
        frame = pd.read_csv(data / f"hpo_lcbench_{task}.csv")
        levels = {
            "batch_size": [16, 32, 64, 128, 256, 512],
            "learning_rate": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1],
            "weight_decay": [0, 1e-3, 1e-2, 0.05, 0.1],
            "max_units": [64, 100, 200, 500, 1000],
            "max_dropout": [0, 0.1, 0.2, 0.5, 0.8],
        }
        yield Grid(task, _filled(frame, list(levels), "val_accuracy", levels), {})


def _filled(frame: pd.DataFrame, names: list[str], target: str, levels: Any = None) -> pd.Series:
    """A whole grid, through a forest of trees."""
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(32, random_state=0).fit(frame[names], frame[target])
    axes = [levels[name] if levels else np.unique(frame[name]) for name in names]
    index = pd.MultiIndex.from_product(axes, names=names)
    return pd.Series(forest.predict(index.to_frame()), index).sort_index()


def _won(ours: np.ndarray, theirs: np.ndarray) -> str:
    """The share of runs that are ahead, over the marks, where a tie counts half."""
    wins = (np.sign(ours - theirs).mean(axis=-1).ravel() + 1) / 2
    return mean_and_error(wins)


def _runs(grids: list[Grid], describe: Describe, seeds: int) -> np.ndarray:
    """The best result at each mark. (grids, seeds, marks)"""
    runs = [[best_so_far(grid, describe, seed) for seed in range(seeds)] for grid in grids]
    return np.array(runs)[..., np.array(MARKS) - 1]


def arylation(data: Path) -> Iterator[Row]:
    grids, kinds = [direct_arylation(data)], {"None": without, "True": given, "Shuffled": shuffled}
    runs = {name: _runs(grids, describe, 50)[0] for name, describe in kinds.items()}
    for name, best in runs.items():
        row = {"Descriptors": name}
        for mark, yields in zip(MARKS, best.T, strict=True):
            row[f"Best yield after {mark}, %"] = mean_and_error(yields, 1)
        yield row if name == "None" else row | {"Won": _won(best, runs["None"])}


def tuning(data: Path) -> Iterator[Row]:
    made_up = [latent(seed, (5, 200)[seed % 2]) for seed in range(20)]
    for title, descriptors, grids, seeds in (
        ("Amination and Suzuki screens", "RDKit's, about 200", list(couplings(data)), 12),
        ("Substrate scopes", "Yields on other substrates", list(substrate_scopes(data)), 20),
        ("Made-up functions", "Hidden properties, among 5 columns or mixed into 200", made_up, 3),
    ):
        rivals = {"Won": given, "Shuffled": shuffled, "Random": noise}
        yield _compared(title, descriptors, grids, seeds, without, rivals)


def levels(data: Path) -> Iterator[Row]:
    grids, rivals = list(numeric_grids(data)), {"Won": given, "Shuffled": as_ids}
    yield _compared("Numeric levels, against text", "Their order", grids, 16, as_text, rivals)


def _compared(
    title: str,
    descriptors: str,
    grids: list[Grid],
    seeds: int,
    plain: Describe,
    rivals: dict[str, Describe],
) -> Row:
    theirs = _runs(grids, plain, seeds)
    row = {"Problems": f"{title} ({len(grids)})", "Descriptors": descriptors}
    won = {head: _won(_runs(grids, describe, seeds), theirs) for head, describe in rivals.items()}
    return row | {"Runs": len(grids) * seeds} | won


def main() -> None:
    parts = {part.__name__: part for part in (arylation, tuning, levels)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="the folder of tables")
    options = parser.parse_args()
    upswing.logging.set_verbosity(upswing.logging.ERROR)
    for name in options.parts:
        table = "descriptors-arylation" if name == "arylation" else "descriptors"
        records.keep(table, parts[name](options.data))


if __name__ == "__main__":
    main()
