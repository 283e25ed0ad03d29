"""Writes a sample database with every kind of event and value. Run it once for each new format.

python tests/storages/write_sample.py tests/storages/format_3.db
"""

import math
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path

import numpy as np

import upswing
from upswing import Measurement, Metric, Parameter, Problem
from upswing.distributions import CategoricalDistribution, FloatDistribution, NormalDistribution
from upswing.trial import measured_trial


def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    if trial.number == 15:
        raise KeyboardInterrupt
    size = trial.suggest_int("n", 1, 8, log=True)
    trial.set_user_attr("kind", trial.suggest_categorical("kind", [None, "a", 1.0]))
    trial.set_constraint("mass", -1)
    if trial.number == 12:
        trial.report(0.5, 0)
        trial.report(0.25, 3)
        trial.set_cost(4)
        raise upswing.TrialPruned
    return None if trial.number == 13 else x + 1 / size


def write_events(url):
    study = upswing.create_study(
        storage=url,
        study_name="sample",
        direction="maximize",
        seed=0,
        space={"x": FloatDistribution(0, 1)},
        parameter_constraints=["x <= 0.9"],
    )
    study.set_metric_names(["score"])
    study.set_user_attr("batch", (1, b"a"))
    study.enqueue_trial({"x": 0.25, "n": 4, "kind": None})
    with suppress(KeyboardInterrupt):
        study.optimize(objective, 16)
    study.correct_trial(3, 7.5, reason="Misread")
    study.discard_trial(14)
    study.ask()
    study.enqueue_trial({"x": 0.5})

    space = {"x": FloatDistribution(0, 2), "y": NormalDistribution(1, 0.5, log=True)}
    study.declare_space(space, ["x <= 1.5"])
    study.tell(16, -math.inf, constraints={"mass": 0}, standard_error=0.125)
    partial = measured_trial({"x": 3}, {"x": space["x"]}, [9], failed=True, standard_errors=[2])
    partial.cost = 1.5
    study.add_trial(partial)
    study.set_metric_ranges([(0, None)])
    study.declare_roles(shared=["x"])
    earlier = upswing.create_study(study_name="earlier", direction=upswing.Target(1), seed=0)
    earlier.optimize(lambda trial: trial.suggest_float("x", 0, 2) if trial.number else None, 3)
    study.set_related([earlier])
    study.optimize(objective, 0, max_cost=100)
    upswing.create_study(storage=url, study_name="sample", load_if_exists=True, cost="time")


def write_parts(url):
    """A second study, with the forms that the first one's events lack."""
    ligand = CategoricalDistribution(["A", "B"], [[0.5, math.nan], [1.5, 2]])
    space = {"ligand": ligand, "wet": FloatDistribution(0, 1, step=0.25)}
    study = upswing.create_study(
        storage=url,
        study_name="parts",
        directions=["minimize", upswing.Target(7)],
        seed=0,
        space=space,
    )
    study.set_metric_names(["loss", "pH"])
    values = [None, True, -(2**70), math.nan, "é", [1], (1,), {1}, frozenset([1]), {(1,): b"a"}]
    values += [
        np.eye(2, dtype="<f4"),
        np.int16(3),
        1 + 2j,
        Decimal("0.10"),
        Path("a"),
        HTTPStatus.OK,
    ]
    values += [date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC), timedelta(1, 2, 3)]
    study.set_user_attr("values", values)
    study.enqueue_trial({"ligand": "B"}, {"by": "hand"})
    (trial := study.ask(given={"wet": 0.5})).report([1, math.nan], 2)
    errors = {"standard_error": [None, 0.5], "constraint_errors": {"mass": 0.25}}
    study.tell(trial, [1, 6], constraints={"mass": -1}, cost=2, **errors)
    study.add_trial(study.correct_trial(0, params={"wet": 0.75}))
    study.set_related({"itself": study})
    for _ in range(4):  # The last attempt is not run again.
        with suppress(SystemExit):
            study.optimize(sys.exit, 1, given={"wet": 0}, max_cost=9)
    study.optimize(sys.exit, 0, max_cost=math.inf)


def write_problem(url):
    """A third study, with every part of a problem and of a measurement."""
    metrics = [Metric("yield", "maximize", range=(0, 100)), Metric("viscosity", min=500, max=650)]
    problem = Problem({"heat": Parameter(FloatDistribution(20, 90), baseline=40)}, metrics)
    study = upswing.create_study(storage=url, study_name="problem", problem=problem, seed=0)
    results = {"yield": Measurement(0, error=2), "viscosity": Measurement(600, bound="at least")}
    study.tell(study.ask(), results)
    study.declare(problem.with_metric("viscosity", max=None))
    study.set_system_attr("note", 1)


def write_chain(url):
    """A fourth study, with a fidelity, a second chance, and a copy of both its trials."""

    def simulate(trial):
        return trial.suggest_float("x", 0, 1) + 1 / trial.suggest_fidelity("cells", 1, 16)

    study = upswing.create_study(storage=url, study_name="chain", seed=0)
    while not any(trial.resumed_from for trial in study.trials):
        study.tell(trial := study.ask(), simulate(trial))
    study.add_trials([study.trials[-1].resumed_from, study.trials[-1]])


if __name__ == "__main__":
    write_events(f"sqlite:///{sys.argv[1]}")
    write_parts(f"sqlite:///{sys.argv[1]}")
    write_problem(f"sqlite:///{sys.argv[1]}")
    write_chain(f"sqlite:///{sys.argv[1]}")
