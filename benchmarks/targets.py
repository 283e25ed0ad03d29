"""A campaign with a target, against one that minimises a column of distances from it.

python -m benchmarks.targets
"""

import argparse
import logging
from collections.abc import Callable

import numpy as np
import pandas as pd

import upswing
from benchmarks import records
from benchmarks.markdown import Row
from upswing.campaign import Campaign

Function = Callable[[np.ndarray], float]

FUNCTIONS: dict[str, tuple[int, float, Function]] = {
    "titration": (2, 7.0, lambda x: 6 + 4 * np.tanh(4 * (x[0] - 0.7 * x[1] - 0.3))),
    "viscosity": (3, 30.0, lambda x: 5 * np.exp(2 * x[0] + 1.5 * x[1] * x[2] - x[2])),
    "ripple": (2, 0.8, lambda x: np.sin(5 * x[0]) * np.cos(3 * x[1]) + x[1]),
    "bowl": (4, 0.3, lambda x: np.square(x - 0.35).sum()),
    "blend": (6, 2.5, lambda x: x @ [2, 1, -1, 0.5, 0.2, 0] + x[0] * x[3]),
}
"""Each has its number of parameters and its target."""


def miss(name: str, seed: int, has_target: bool) -> float:
    """The median distance from the target of the last 8 of 20 experiments."""
    size, target, function = FUNCTIONS[name]
    parameters = {f"x{k}": {"low": 0, "high": 1} for k in range(size)}
    goal = {"target": target} if has_target else "minimize"
    campaign, rows, misses = Campaign(parameters=parameters, objectives={"y": goal}), [], []
    for _ in range(20):
        study = campaign.study(pd.DataFrame(rows) if rows else None, seed)
        [row] = campaign.next_batch(study, 1).rows
        value = function(np.array([row[each] for each in parameters]))
        misses.append(abs(value - target))
        rows.append(row | {"y": value if has_target else misses[-1]})
    return float(np.median(misses[-8:]))


def compared(name: str, seeds: range) -> Row:
    ours, plain = (np.median([miss(name, seed, way) for seed in seeds]) for way in (True, False))
    row = {"Function": name.title(), "Parameters": FUNCTIONS[name][0]}
    return row | {"Target": ours, "Distances": plain, "Ratio": ours / plain}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    upswing.logging.set_verbosity(logging.ERROR)
    records.keep("targets", (compared(name, seeds) for name in FUNCTIONS))


if __name__ == "__main__":
    main()
