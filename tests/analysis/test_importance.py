"""Importances, on functions whose sensitivity is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from oracles import bowl, run, unit_point

from upswing.importance import get_param_importances
from upswing.samplers import QMCSampler


def filled(objective, count, **options):
    return run(objective, count, sampler=QMCSampler(scramble=True), **options)


def test_the_ishigami_function():
    def ishigami(trial):
        a, b, c = 2 * math.pi * (unit_point(trial, 3) - 0.5)
        return math.sin(a) + 7 * math.sin(b) ** 2 + 0.1 * c**4 * math.sin(a)

    found = get_param_importances(filled(ishigami, 256), normalize=False)
    assert found == pytest.approx({"x0": 0.558, "x1": 0.442, "x2": 0.244}, abs=0.04)
    assert list(found) == ["x0", "x1", "x2"]


def test_a_line_gives_its_squared_slopes_even_from_trials_that_crowd_the_optimum():
    study = run(lambda trial: unit_point(trial, 4) @ [1, 2, 3, 0], 40)
    expected = {"x0": 1 / 14, "x1": 4 / 14, "x2": 9 / 14, "x3": 0}
    assert get_param_importances(study) == pytest.approx(expected, abs=0.03)
    assert get_param_importances(study, params=["x0", "x1"]) == pytest.approx(
        {"x0": 0.2, "x1": 0.8}, abs=0.03
    )


def test_a_conditional_parameter_counts_where_it_is_in_play():
    def objective(trial):
        if trial.suggest_categorical("branch", ["a", "b"]) == "a":
            return 2 * trial.suggest_float("strong", -1, 1)
        return trial.suggest_float("weak", -1, 1) + 0 * trial.suggest_float("idle", 0, 1)

    # The variance is (4/3 + 1/3) / 2. Given all the numbers, the branch leaves half of it.
    expected = {"strong": 0.8, "branch": 0.5, "weak": 0.2, "idle": 0}
    found = get_param_importances(filled(objective, 64), normalize=False)
    assert found == pytest.approx(expected, abs=0.05)


def test_several_objectives_are_averaged_unless_there_is_a_target():
    study = filled(lambda trial: unit_point(trial, 2) * [1, 1000], 16, directions=["minimize"] * 2)
    assert get_param_importances(study) == pytest.approx({"x0": 0.5, "x1": 0.5}, abs=0.02)
    assert get_param_importances(study, target=lambda trial: trial.values[1])["x1"] > 0.98


def test_a_target_that_is_an_objective_is_explained_by_that_objectives_model():
    """Read in the first objective's direction, the glitch would be the best result."""

    def objective(trial):
        a, b = unit_point(trial, 2)
        return a, -9999 if trial.number == 5 else a + 3 * b, 1.0

    study = filled(objective, 24, directions=["minimize", "maximize", "minimize"])
    found = get_param_importances(study, target=lambda trial: trial.values[1])
    assert found == pytest.approx({"x0": 0.1, "x1": 0.9}, abs=0.03)
    constant = get_param_importances(study, target=lambda trial: trial.values[2])
    assert constant == {"x0": 0.5, "x1": 0.5}


def test_too_little_to_go_by():
    with pytest.raises(ValueError, match="at least two"):
        get_param_importances(filled(lambda trial: 0, 1))
    constant = filled(lambda trial: 0 * unit_point(trial, 2).sum(), 8)
    assert get_param_importances(constant) == {"x0": 0.5, "x1": 0.5}
    with pytest.raises(ValueError, match="No complete trial has \\['y'\\]"):
        get_param_importances(constant, params=["y"])


def test_what_a_related_study_has_taught_counts_as_in_the_models_predictions(rng):
    study = run(bowl, 8, related=[filled(bowl, 32)])
    model, (first, second) = (
        replace(study.snapshot().model(), linear=True),
        rng.random((2, 8000, 3)),
    )
    assert model.metric("value").process.trend is not None
    base, expected = model.predict("value", first).estimate, {}
    for k in range(3):
        moved = model.predict("value", np.where(np.arange(3) == k, second, first)).estimate
        expected[f"x{k}"] = np.mean((moved - base) ** 2) / (2 * base.var())
    assert get_param_importances(study, normalize=False) == pytest.approx(expected, abs=0.06)
