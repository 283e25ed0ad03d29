"""Writes a sample database with every kind of event. Run it once for each new format.

python tests/storages/write_sample.py tests/storages/format_2.db
"""

import math
import sys
from contextlib import suppress

import upswing
from upswing.distributions import FloatDistribution, NormalDistribution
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


study = upswing.create_study(
    storage=f"sqlite:///{sys.argv[1]}",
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
upswing.create_study(
    storage=f"sqlite:///{sys.argv[1]}", study_name="sample", load_if_exists=True, cost="time"
)
