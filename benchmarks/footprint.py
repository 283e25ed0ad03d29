"""Start-up times and peak memory, each in a new process.

python -m benchmarks.footprint
"""

import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks import records

IMPORT = """
import time
start = time.perf_counter()
import upswing
print(time.perf_counter() - start)
"""

FIRST_SUGGESTION = """
import time
start = time.perf_counter()
import upswing
study = upswing.create_study(seed=0)
study.optimize(
    lambda t: t.suggest_float("x", -1, 1) ** 2 + t.suggest_int("n", 1, 9)
    + len(t.suggest_categorical("c", ["a", "bb"])),
    n_trials=study.sampler.n_startup_trials + 1,
)
print(time.perf_counter() - start)
"""

LONG_STUDY = """
import numpy as np
from benchmarks.speed import milliseconds, upswing_step
milliseconds(upswing_step(np.random.default_rng(0).random((500, 20))), 40)
"""

LARGE_BATCH = """
from benchmarks.paper import methods, problems
methods.study(50, n_startup_trials=400)(problems.ackley(50), 500, 0)
"""

PEAK_MEGABYTES = """
import resource, sys
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)
"""


def run(script: str, cache: str) -> float:
    """The number that the script prints, with compiled code kept in the folder ``cache``."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-c", script]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def main() -> None:
    results: dict[str, list[float]] = {}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
            for label, script, folder in (
                ("`import upswing`, s", IMPORT, cache),
                ("First GP suggestion ever, s", FIRST_SUGGESTION, cache),
                ("First GP suggestion in a later process, s", FIRST_SUGGESTION, cache),
                ("Peak memory at n = 500, d = 20, MB", LONG_STUDY + PEAK_MEGABYTES, empty),
                ("Peak memory at q = 50, d = 50, n = 450, MB", LARGE_BATCH + PEAK_MEGABYTES, cache),
            ):
                results.setdefault(label, []).append(run(script, folder))
    medians = {label: statistics.median(figures) for label, figures in results.items()}
    records.keep("footprint", ({"What": k, "Median of 3": v} for k, v in medians.items()))


if __name__ == "__main__":
    main()
