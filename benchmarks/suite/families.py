"""Families of related tasks, in a tuning and a confirming part. All are minimised."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.paper import problems
from benchmarks.suite.tables import Objective, Table, Yahpo


@dataclass(frozen=True)
class Drifted:
    """A function after some weeks. In each, its optimum moves by about 4% of every range, and its
    scale and offset change."""

    problem: problems.Problem
    week: int

    @property
    def name(self) -> str:
        return f"{self.problem.name}, week {self.week}"

    def __hash__(self) -> int:
        return hash(self.name)

    def objective(self, seed: int, data: Path) -> Objective:
        rng, d = np.random.default_rng(seed), len(self.problem.bounds)
        *moves, growth, offset = rng.normal(size=(self.week + 1, d + 2)).sum(axis=0)

        def loss(trial: Any) -> float:
            x = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(d)])
            value = self.problem.at_unit(x - 0.04 * np.array(moves))[0]
            return float(np.exp(growth / 2) * value + offset)

        return loss


Task = Drifted | Table | Yahpo


def _families(part: int, function: problems.Problem) -> dict[str, list[Task]]:
    def share(tasks: str) -> list[str]:
        return tasks.split()[part::2]

    def tables(file: str, columns: slice, target: str, by: str, tasks: list[str]) -> list[Task]:
        is_yield = target == "yield"
        options = {"maximize": is_yield, "geometric": not is_yield}
        return [
            Table(f"related/{file}", columns, target, suffix=f"_{t}", task=(by, (t,)), **options)
            for t in tasks
        ]

    networks = """34539 126025 126026 126029 146212 167083 167149 167152 167161 167181 167184
        167185 167190 167201 168331 168335"""
    boosted = "a6a australian german.numer heart ijcnn1 madelon skin_nonskin spambase svmguide1 w6a"
    forecasts = """electricity exchange-rate m4-Daily m4-Hourly m4-Monthly m4-Quarterly m4-Weekly
        m4-Yearly solar traffic"""
    halides = share("e1 e2 e3 e4 e5 e7 e9 e10")
    return {
        "lcbench": [Yahpo(int(task)) for task in share(networks)],
        "xgboost": tables("xgboost", slice(8), "metric_error", "task", share(boosted)),
        "deepar": tables("deepar", slice(6), "metric_CRPS", "task", share(forecasts)),
        "reactions": tables("aryl_scope_ligand", slice(1, 3), "yield", "electrophile_id", halides),
        "drift": [Drifted(function, week) for week in range(4)],
    }


FAMILIES = {
    # The defaults are chosen on this part.
    "tuning": _families(0, problems.levy(5)),
    # This part is run only to report.
    "confirming": _families(1, problems.hartmann(6)),
}
