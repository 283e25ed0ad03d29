"""The tasks of the budget benchmark, in a tuning and a confirming part. All are minimised."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import suite
from benchmarks.curves import tasks

_TASKSET = """patch128_LSTM128_avg_bs64 patch32_GRU128_bs128 patch32_IRNN64_relu_avg_bs128
    patch32_LSTM128_bs128 patch32_VRNN128_tanh_bs128 patch32_VRNN64_tanh_avg_bs128"""


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    training: Callable[[int, Path], tasks.Training]
    """Takes the seed and the folder of tables."""

    @property
    def units(self) -> tuple[str, ...]:
        """What its budget can be counted in. With "checkpoints", steps are never paid twice."""
        if self.kind == "deepar":
            return ("seconds",)
        with_curves = ("trials", "steps", "checkpoints")
        return (*with_curves, "seconds") if self.kind == "lcbench" else with_curves


def _from_tables(name: str, kind: str, make: Callable, *args: Any) -> Task:
    return Task(name, kind, lambda seed, data: make(*args, data))


def _from_seed(name: str, kind: str, make: Callable, *args: Any) -> Task:
    return Task(name, kind, lambda seed, data: make(*args, seed))


def _agents(names: str) -> list[Task]:
    return [Task(f"rl_{name}", "rl", partial(tasks.agent, name)) for name in names.split()]


def _families(part: str, position: int, longest_warm_up: float) -> list[Task]:
    """The search benchmark's first tasks of LCBench and DeepAR, and every other one of TaskSet."""
    networks = [problem.task for problem in suite.SUITES[part] if problem.kind == "lcbench"]
    forecasts = [problem.task[1][0] for problem in suite.SUITES[part] if problem.kind == "deepar"]
    return [
        *(_from_tables(f"lcbench_{n}", "lcbench", tasks.lcbench, n) for n in networks[:5]),
        *(
            _from_tables(f"taskset_{name.removeprefix('patch')}", "taskset", tasks.taskset, name)
            for name in _TASKSET.split()[position::2]
        ),
        *(_from_tables(f"deepar_{name}", "deepar", tasks.deepar, name) for name in forecasts[:2]),
        _from_tables(
            f"warm_up_{networks[5]}", "misleading", tasks.warm_up, networks[5], longest_warm_up
        ),
    ]


SUITES = {
    # The defaults are chosen on this part.
    "tuning": [
        *_families("tuning", 0, longest_warm_up=0.3),
        _from_seed("low_rate_40", "misleading", tasks.low_rate, 40, 2),
        _from_seed("network_digits", "live", tasks.network, False),
        *_agents("ppo_brax_ant ppo_brax_halfcheetah"),
    ],
    # This part is run only to report.
    "confirming": [
        *_families("confirming", 1, longest_warm_up=0.4),
        _from_seed("low_rate_30", "misleading", tasks.low_rate, 30, 4),
        _from_seed("boosting_breast_cancer", "live", tasks.boosting),
        _from_tables("lora", "lora", tasks.lora),
        *_agents("ppo_box2d_lunar_lander ppo_cc_acrobot dqn_atari_qbert"),
        _from_tables("llm_schedules", "misleading", tasks.schedules),
        _from_seed("network_cosine", "live", tasks.network, True),
    ],
}
TASKS = {task.name: task for part in SUITES.values() for task in part}
