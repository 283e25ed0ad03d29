"""A study of 10,000 trials, and the optional stop.

python -m benchmarks.long ten_thousand
python -m benchmarks.long stopping --data FOLDER
"""

import argparse
import logging
import resource
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import upswing
from benchmarks import records
from benchmarks.markdown import Row
from benchmarks.speed import milliseconds
from benchmarks.suite import SUITES
from benchmarks.suite.synthetic import Bbob


def ten_thousand(data: Path) -> Iterator[Row]:
    """The default, all the way, on rotated Rastrigin in ten dimensions. Then TPE on its trials."""
    objective, study = Bbob(15, 10).objective(0, data), upswing.create_study(seed=0)
    for count in (300, 1000, 3000, 10_000):
        study.optimize(objective, count - 101 - study.n_counted)
        each = milliseconds(partial(study.optimize, objective, 1), 100).mean()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        yield {"Trials": count, "Best value": study.best_value, "ms a trial": each, "Peak MB": peak}
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    theirs = upswing.integration.to_optuna(study)
    each = milliseconds(partial(theirs.optimize, objective, 1), 20).mean()
    yield {"Trials": "Optuna's TPE, after the same 10,000", "ms a trial": each}


def stopping(data: Path) -> Iterator[Row]:
    """Studies run for 100 trials whatever the callback says, to show what stopping would lose."""
    saved, lost = [], []
    for problem in SUITES["headline"] + SUITES["confirming"][24:37]:
        for seed in range(2):
            study, stops = upswing.create_study(seed=seed), []
            watched = SimpleNamespace(
                snapshot=study.snapshot, stop=lambda s=study, at=stops: at.append(s.n_counted)
            )
            objective, callback = problem.objective(seed, data), upswing.ConvergenceCallback()
            while study.n_counted < 100:
                study.optimize(objective, 1)
                if not stops:
                    callback(watched, None)
            values = np.array([np.nan if t.value is None else t.value for t in study.trials])
            saved.append(100 - stops[0] if stops else 0)
            if stops:
                gain = np.nanmedian(values[:10]) - np.nanmin(values)
                lost.append((np.nanmin(values[: stops[0]]) - np.nanmin(values)) / gain)
    heads = "Gain lost: median", "90th percentile", "Worst"
    yield {
        "Runs": len(saved),
        "Stopped": len(lost),
        "Trials saved": f"{np.mean(saved):.0f}%",
        **{
            head: f"{q:.1%}"
            for head, q in zip(heads, np.quantile(lost, [0.5, 0.9, 1]), strict=True)
        },
    }


def main() -> None:
    parts = {part.__name__: part for part in (ten_thousand, stopping)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of tables, for `stopping`")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    upswing.logging.set_verbosity(logging.ERROR)
    records.keep(f"long-{options.part}", parts[options.part](options.data))


if __name__ == "__main__":
    main()
