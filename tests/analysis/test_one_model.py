"""Predictions, plots and importances come from one model, which follows the sampler's options."""

import numpy as np
import pytest
from oracles import bowl, run, unit_point

from upswing.importance import get_param_importances
from upswing.samplers import GPSampler, PartialFixedSampler, RandomSampler
from upswing.visualization import plot_model


def noisy(trial):
    return bowl(trial, (0.3,)) + np.random.default_rng(trial.number).normal(0, 0.05)


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: PartialFixedSampler({}, s)])
def test_a_deterministic_objective_is_predicted_as_it_was_measured(wrap):
    study = run(noisy, 15, sampler=RandomSampler())

    def misfit():
        guesses = study.predict(trial.params for trial in study.trials)
        return np.std(
            [g.value.estimate - t.value for g, t in zip(guesses, study.trials, strict=True)]
        )

    assert misfit() > 0.02
    study.sampler = wrap(GPSampler(deterministic_objective=True))
    assert misfit() < 0.002


def test_saas_shapes_predictions_and_importances(rng):
    study = run(lambda trial: np.sin(6 * unit_point(trial, 20)[3]), 14, sampler=RandomSampler())
    x = rng.random((50, 20))

    def error_and_share():
        guesses = study.predict({f"x{k}": value for k, value in enumerate(row)} for row in x)
        error = np.std([guess.value.estimate for guess in guesses] - np.sin(6 * x[:, 3]))
        return error, get_param_importances(study)["x3"]

    plain = error_and_share()
    study.sampler = GPSampler(saas=True)
    sparse = error_and_share()
    assert sparse[0] < plain[0] / 2
    assert sparse[1] > plain[1]


def test_a_branch_with_one_trial_has_a_prediction_there():
    def objective(trial):
        if trial.suggest_categorical("kind", ["common", "rare"]) == "rare":
            return trial.suggest_float("y", 0, 1) - 1
        return bowl(trial, (0.3,))

    study = run(objective, 0, sampler=RandomSampler())
    for kind in ["common"] * 10 + ["rare"]:
        study.enqueue_trial({"kind": kind})
    study.optimize(objective, 11)
    (guess,) = study.predict([(rare := study.trials[-1]).params])
    assert guess.value.low <= rare.value <= guess.value.high
    assert guess.value.estimate == pytest.approx(rare.value, abs=0.02)
    assert study.recommend().params == guess.params
    assert study.recommend().value == pytest.approx(guess.value)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("options", [{}, {"deterministic_objective": True}, {"saas": True}])
def test_plot_model_draws_what_predict_gives(direction, options):
    study = run(noisy, 12, sampler=RandomSampler(), direction=direction)
    study.sampler = GPSampler(**options)
    _, band, line = plot_model(study).data
    estimate, low, high = np.transpose([g.value for g in study.predict({"x0": x} for x in line.x)])
    np.testing.assert_allclose([*line.y, *band.y], [*estimate, *low, *high[::-1]], atol=1e-8)
