"""Search spaces that are known to break optimisers, under the default settings."""

import numpy as np
import pytest
from oracles import bowl, run, settings_of

import upswing


@pytest.mark.parametrize("log_scale", [False, True])
@pytest.mark.parametrize(("direction", "bound"), [("minimize", 1e-5), ("maximize", 0.1)])
def test_an_optimum_on_a_bound_is_hit_exactly_and_can_be_told_back(direction, bound, log_scale):
    study = run(lambda t: t.suggest_float("x", 1e-5, 0.1, log=log_scale), 25, direction=direction)
    assert study.best_params == {"x": bound}
    for trial in study.trials:
        again = {"params": trial.params, "distributions": trial.distributions}
        study.add_trial(upswing.create_trial(value=trial.value, **again))


def forty_eight(trial):
    a, b = trial.suggest_int("a", 1, 4, log=True), trial.suggest_float("b", 0, 0.3, step=0.1)
    return (a - 2) ** 2 + b + len(trial.suggest_categorical("c", ["x", "yy", "zzz"]))


def huge(trial):
    return abs(trial.suggest_int("n", 2**60, 2**60 + 19) - 2**60 - 7)


def branching(trial):
    """Twelve settings, of which the best branch has only two."""
    if trial.suggest_categorical("kind", ["good", "poor"]) == "good":
        return trial.suggest_int("a", 0, 1)
    b = trial.suggest_int("b", 0, 3)
    return 5 + b + (trial.suggest_int("c", 0, 2) if b else 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("objective", "size"),
    [(forty_eight, 48), (lambda t: 0 * forty_eight(t), 48), (branching, 12), (huge, 20)],
)
def test_nothing_repeats_until_the_space_is_exhausted_which_is_said_once(
    objective, size, seed, log
):
    study = run(objective, size, seed)
    assert len(set(settings_of(study))) == size
    assert "Every setting" not in log.text
    study.optimize(objective, 5)
    assert log.text.count("Every setting has been tried") == 1


def test_running_trials_are_not_repeated_either():
    study = upswing.create_study(seed=0)
    for _ in range(48):
        forty_eight(study.ask())
    assert len(set(settings_of(study))) == 48


def test_a_queued_repeat_runs():
    study = run(forty_eight, 12)
    study.enqueue_trial(study.best_params)
    study.optimize(forty_eight, 1)
    assert study.trials[-1].params == study.best_params


def test_the_model_plans_around_a_queued_value():
    def valley(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return 4 * (x - y) ** 2 + y

    study = run(valley, 40, sampler=upswing.samplers.GPSampler(n_startup_trials=40))
    study.sampler = upswing.samplers.GPSampler(acquisition="ucb", kappa=0)
    study.enqueue_trial({"y": 0.8})
    study.optimize(valley, 1)
    assert study.trials[-1].params == pytest.approx({"x": 0.8, "y": 0.8}, abs=0.05)


def test_past_trials_inform_a_widened_range():
    study = run(bowl, 30)
    study.sampler = upswing.samplers.GPSampler(acquisition="ucb", kappa=0)
    trial = study.ask()
    point = [trial.suggest_float("x0", -0.1, 1.1), trial.suggest_float("x1", 0, 1)]
    assert point == pytest.approx([0.3, 0.6], abs=0.05)


def test_a_mixed_space_is_solved_exactly():
    def objective(trial):
        n, units = trial.suggest_int("n", 0, 40), trial.suggest_int("units", 1, 64, log=True)
        loss = ((n - 13) / 20) ** 2 + np.log(units / 5) ** 2 / 4
        return loss + 0.3 * (trial.suggest_categorical("c", [*"abcde"]) != "d") + bowl(trial, [0.7])

    best = run(objective, 60).best_params
    assert best == {"n": 13, "units": 5, "c": "d", "x0": pytest.approx(0.7, abs=0.02)}
