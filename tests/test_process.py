"""How Upswing treats the process that it runs in."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import threadpoolctl
from oracles import bowl, run

from upswing.numerics.jit import compiled


def test_importing_loads_nothing_heavy():
    script = "import sys, upswing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not {"numba", "scipy", "pandas", "rich"} & set(loaded.split())


def test_the_objectives_blas_threads_are_untouched():
    def threads():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    run(bowl, 11)
    with threadpoolctl.threadpool_limits(2):
        expected, seen = threads(), []
        run(lambda trial: (bowl(trial), seen.append(threads()))[0], 12)
    assert seen == [expected] * 12


def test_overlapping_studies_leave_the_blas_threads_as_they_were():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    run(bowl, 11)
    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        expected = threads()
        list(pool.map(lambda seed: run(bowl, 20, seed), range(3)))
        assert threads() == expected


def test_a_plain_study_compiles_only_what_it_uses():
    script = """
import sys, numba, upswing
upswing.create_study(seed=0).optimize(lambda t: t.suggest_float("x", 0, 1) ** 2, 12)
for name, module in [*sys.modules.items()]:
    for key, loop in vars(module).items() if name.startswith("upswing") else ():
        if isinstance(loop, numba.core.dispatcher.Dispatcher) and loop.signatures:
            print(key)
"""
    used = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "_matern" in used
    assert not used & {"_log_sum", "_log_cdf", "_truncated_variance"}


def test_a_loop_compiles_when_there_is_nowhere_to_cache_it():
    def double(x):
        return 2 * x

    double.__code__ = double.__code__.replace(co_filename="/nowhere/loops.py")
    assert compiled(double)(21) == 42
