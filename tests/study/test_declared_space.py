"""A study whose ranges, choices and known constraints are edited on the way."""

import pytest
from oracles import opened

from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.samplers import GPSampler, TPESampler

SPACE = {"x": FloatDistribution(0, 1), "kind": CategoricalDistribution(["a", "b", "c"])}
EDITS = {
    "a narrowed range": ({"x": FloatDistribution(0.5, 1)}, [], {"x": 0.5, "kind": "a"}),
    "a retired choice": ({"kind": CategoricalDistribution(["c", "b"])}, [], {"x": 0, "kind": "b"}),
    "a new constraint": ({}, ["x >= 0.7"], {"x": 0.75, "kind": "a"}),
}


def loss(trial):
    return trial.params["x"] + "abc".index(trial.params["kind"])


def on_a_grid(storage=None):
    study = opened(storage, space=SPACE, seed=0, sampler=GPSampler())
    for kind in "abc":
        for x in (0, 0.25, 0.5, 0.75, 1):
            study.enqueue_trial({"x": x, "kind": kind})
    study.optimize(loss, 15)
    return study


@pytest.mark.parametrize(("changes", "texts", "best"), EDITS.values(), ids=EDITS)
def test_every_worker_recommends_and_suggests_only_what_is_still_allowed(
    changes, texts, best, sqlite_url
):
    study, other = on_a_grid(sqlite_url), opened(sqlite_url, sampler=GPSampler())
    assert other.recommend().params == (formerly := {"x": 0, "kind": "a"})
    study.declare_space(SPACE | changes, texts)
    assert other.recommend().params == best
    assert [trial.params for trial in other.snapshot().pareto_front(reachable=True)] == [best]
    assert other.allows(best)
    assert not other.allows(formerly)
    assert all(study.allows(trial.params) for trial in other.ask_batch(3))


def test_trials_out_of_range_still_teach_the_model_and_count_again_once_it_is_widened():
    study = on_a_grid()
    study.declare_space(SPACE | {"x": FloatDistribution(0.05, 0.2)})
    (guess,) = study.predict([{"x": 0.1, "kind": "b"}])
    assert guess.value.estimate == pytest.approx(1.1, abs=0.05)
    assert study.best_params == {"x": 0, "kind": "a"}
    with pytest.raises(ValueError, match="within the present ranges"):
        study.recommend()
    study.declare_space(SPACE, [])
    assert study.recommend().params == {"x": 0, "kind": "a"}


def test_a_range_that_the_objective_narrows_confines_the_recommendation_too():
    study = opened(None, seed=0)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 10)
    study.optimize(lambda trial: trial.suggest_float("x", 0.5, 1), 1)
    allowed = [trial.value for trial in study.trials if trial.value >= 0.5]
    assert study.best_value < 0.5 <= study.recommend().params["x"] == min(allowed)


def test_a_bad_or_repeated_declaration_stores_nothing():
    study = opened(None, space=SPACE, sampler=TPESampler())
    cursor = study.snapshot().cursor
    for arguments, cause in (
        (({"x": IntDistribution(0, 1)},), "'x'"),
        (({"x": (0, 1)},), "'x'"),
        ((SPACE, ["y <= 1"]), "y"),
        ((SPACE, ["x <= 0.5"]), "TPESampler cannot keep to"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            study.declare_space(*arguments)
    study.declare_space(dict(SPACE))
    assert study.snapshot().cursor == cursor


def test_constraints_stay_when_only_the_space_is_replaced():
    space = dict.fromkeys("ab", FloatDistribution(0, 1))
    study = opened(None, space=space, parameter_constraints=["a + b <= 1"])
    study.declare_space(space | {"a": FloatDistribution(0, 0.9)})
    assert not study.allows({"a": 0.9, "b": 1})
    with pytest.raises(ValueError, match="'b'"):
        study.declare_space({"a": space["a"]})
