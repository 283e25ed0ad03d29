"""How Upswing treats the process that it runs in."""

import os
import subprocess
import sys

import threadpoolctl
from oracles import bowl, run

from upswing.numerics.jit import compiled


def test_importing_loads_nothing_heavy():
    script = "import sys, upswing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ)
    assert not {"numba", "scipy", "pandas", "rich"} & set(loaded.split())


def test_the_objectives_blas_threads_are_untouched():
    def threads():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    run(bowl, 11)
    with threadpoolctl.threadpool_limits(2):
        expected, seen = threads(), []
        run(lambda trial: (bowl(trial), seen.append(threads()))[0], 12)
    assert seen == [expected] * 12


def test_a_loop_compiles_when_there_is_nowhere_to_cache_it():
    def double(x):
        return 2 * x

    double.__code__ = double.__code__.replace(co_filename="/nowhere/loops.py")
    assert compiled(double)(21) == 42
