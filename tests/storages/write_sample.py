"""Writes a sample database with every kind of event. Run it once for each new format.

python tests/storages/write_sample.py tests/storages/format_2.db
"""

import sys
from contextlib import suppress

import upswing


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
        raise upswing.TrialPruned
    return None if trial.number == 13 else x + 1 / size


study = upswing.create_study(
    storage=f"sqlite:///{sys.argv[1]}",
    study_name="sample",
    direction="maximize",
    seed=0,
    space={"x": upswing.distributions.FloatDistribution(0, 1)},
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
