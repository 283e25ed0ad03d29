import numpy as np
import pytest
from oracles import bowl, run, unit_point

import upswing
from upswing.samplers import RandomSampler


def random_settings(rng, count):
    return [{"x0": a, "x1": b} for a, b in rng.random((count, 2)).tolist()]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_cover_new_measurements_in_the_users_units(direction, level, rng):
    def truth(params):
        return 5000 + 300 * np.sin(4 * params["x0"]) * params["x1"]

    def objective(trial):
        unit_point(trial, 2)
        return truth(trial.params) + rng.normal(0, 20)

    study = run(objective, 150, direction=direction, sampler=RandomSampler())
    settings = random_settings(rng, 1000)
    estimate, low, high = np.transpose([each.value for each in study.predict(settings, level)])
    true = np.array([truth(params) for params in settings])
    measured = true + rng.normal(0, 20, 1000)
    assert np.sqrt(np.mean((estimate - true) ** 2)) < 12
    assert np.mean((low <= measured) & (measured <= high)) == pytest.approx(level, abs=0.07)


def test_each_objective_and_constraint_is_predicted():
    def objective(trial):
        a, b = unit_point(trial, 2)
        trial.set_constraint("budget", 100 * (a + b - 1))
        return a, 10 * b

    study = run(objective, 30, directions=["maximize", "minimize"], sampler=RandomSampler())
    inside, outside = study.predict([{"x0": 0.3, "x1": 0.4}, {"x1": 0.9, "x0": 0.8}])
    assert [value.estimate for value in inside.values] == pytest.approx([0.3, 4], rel=0.02)
    assert outside.constraints["budget"].estimate == pytest.approx(70, rel=0.05)
    assert (inside.chance_feasible, outside.chance_feasible) == pytest.approx((1, 0), abs=0.01)
    front = [each.params for each in study.recommend()]
    assert sorted(front, key=str) == sorted((t.params for t in study.best_trials), key=str)


def test_under_noise_the_recommendation_is_better_than_the_luckiest_trial():
    recommended, luckiest = [], []
    for seed in range(6):
        noise = np.random.default_rng(seed)
        study = run(
            lambda trial, noise=noise: bowl(trial) + noise.normal(0, 0.05),
            200,
            seed,
            sampler=RandomSampler(),
        )
        recommended.append(bowl(upswing.trial.FixedTrial(study.recommend().params)))
        luckiest.append(bowl(study.best_trial))
    assert np.mean(recommended) < 0.7 * np.mean(luckiest)


def test_a_real_cliff_is_predicted_and_a_lone_glitch_is_not():
    def cliff(trial):
        a, b = unit_point(trial, 2)
        return 0.0 if a > 0.6 else 90 + 0.1 * b

    study = run(cliff, 40, direction="maximize", sampler=RandomSampler())
    low, high = study.predict([{"x0": 0.85, "x1": 0.5}, {"x0": 0.2, "x1": 0.5}])
    assert low.value.estimate < 45 < 89 < high.value.estimate
    assert study.recommend().params["x1"] > 0.85
    study = run(lambda t: bowl(t) + 1e12 * (t.number == 5), 40, sampler=RandomSampler())
    assert study.predict([study.trials[5].params])[0].value.estimate < 1


def test_each_branch_has_its_own_model_and_a_thin_one_its_results():
    def objective(trial):
        if trial.suggest_categorical("kind", ["flat", "bowl"]) == "flat":
            return -1.0
        return bowl(trial, (0.3,))

    study = run(objective, 30, sampler=RandomSampler())
    (prediction,) = study.predict([{"kind": "bowl", "x0": 0.5}])
    assert prediction.value.estimate == pytest.approx(0.04, abs=0.005)
    assert study.recommend().params == {"kind": "flat"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([{"x0": 0, "x1": 0}],), r"Missing: \['x2'\]"),
        (([{"x0": 0, "x1": 0, "x2": 0, "y": 0}],), r"unknown: \['y'\]"),
        (([{"x0": 0, "x1": 0, "x2": "low"}],), "'x2': the value must be a number"),
        (({"x0": 0, "x1": 0, "x2": 0},), "a list of dicts"),
        (([{"x0": 0, "x1": 0, "x2": 0}], 95), "level must lie between 0 and 1"),
    ],
)
def test_a_bad_question_is_named(arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        run(bowl, 5).predict(*arguments)


def test_too_few_trials_give_an_error_and_no_guess():
    study = run(bowl, 1)
    with pytest.raises(ValueError, match="need 3 complete trials"):
        study.predict([study.best_params])
    with pytest.raises(ValueError, match="No feasible trials"):
        upswing.create_study().recommend()


def few_rows(rng, count, function, **options):
    space = dict.fromkeys("abc", upswing.distributions.FloatDistribution(0, 1))
    study, x = upswing.create_study(direction="maximize"), rng.random((count, 3))
    rows = [dict(zip(space, each, strict=True)) for each in x]
    for row, value in zip(rows, function(x), strict=True):
        study.add_trial(
            upswing.create_trial(params=row, distributions=space, value=value, **options)
        )
    return study, x, rows


@pytest.mark.parametrize("count", [6, 12])
def test_a_few_rows_with_no_replicates_cover_a_repeat(rng, count):
    def measure(x):
        return 60 * x[:, 0] + 20 * np.sin(4 * x[:, 1]) + rng.normal(0, 5, len(x))

    covered = []
    for _ in range(15):
        study, x, rows = few_rows(rng, count, measure)
        _, low, high = np.transpose([each.value for each in study.predict(rows)])
        covered.append((low <= (again := measure(x))) & (again <= high))
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize(("count", "options"), [(40, {}), (6, {"standard_error": 0.1})])
def test_intervals_are_narrow_where_the_noise_is_known_to_be_small(rng, count, options):
    study, _, rows = few_rows(rng, count, lambda x: 60 * x[:, 0] * x[:, 1], **options)
    assert np.median([p.value.high - p.value.low for p in study.predict(rows)]) < 1.5


def test_a_skewed_handful_gives_no_absurd_interval(rng):
    study, *_ = few_rows(rng, 9, lambda x: [90, 89, 88, 87, 85, 80, 70, 40, 2])
    corners = [{"a": a, "b": b, "c": a} for a in (0, 1) for b in (0, 1)]
    assert min(each.value.low for each in study.predict(corners)) > -250


@pytest.mark.parametrize("wild", [-9999, -np.inf])
def test_a_setting_that_gave_only_a_wild_result_is_not_recommended(wild):
    study, space = (
        upswing.create_study(direction="maximize"),
        upswing.distributions.IntDistribution(0, 12),
    )
    for n in range(13):
        value = wild if n == 6 else -((n - 6) ** 2) / 10
        study.add_trial(
            upswing.create_trial(params={"n": n}, distributions={"n": space}, value=value)
        )
    assert study.recommend().params["n"] in (5, 7)
