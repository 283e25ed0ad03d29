"""The baseline is checked, stored with the problem, and run first, just once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from oracles import opened, states

from upswing import Metric, Parameter, Problem
from upswing.distributions import CategoricalDistribution, FloatDistribution

SPACE = {"x": FloatDistribution(0, 1), "kind": CategoricalDistribution(["a", None])}


def objective(trial):
    trial.suggest_categorical("kind", ["a", None])
    return trial.suggest_float("x", 0, 1)


@pytest.mark.parametrize("space", [None, SPACE])
@pytest.mark.parametrize("baseline", [{"x": 0.25, "kind": None}, {"x": 0.25}])
def test_it_runs_first_and_once_however_often_the_study_is_resumed(space, baseline, sqlite_url):
    for _ in range(2):
        study = opened(sqlite_url, space=space, baseline=baseline)
        study.optimize(objective, 2)
    is_baseline = [trial.params.items() >= baseline.items() for trial in study.trials]
    assert is_baseline == [True, False, False, False]
    assert opened(sqlite_url).problem.baseline == baseline


def test_workers_that_create_the_study_at_once_run_it_once(sqlite_url):
    with ThreadPoolExecutor(4) as pool:
        for done in [
            pool.submit(lambda: opened(sqlite_url, baseline={"x": 0.25}).optimize(objective, 1))
            for _ in range(4)
        ]:
            done.result()
    assert [t.value == 0.25 for t in opened(sqlite_url).trials] == [True, False, False, False]


def test_a_baseline_that_is_put_right_runs_next_and_once_for_all_workers(sqlite_url):
    with pytest.raises(ValueError, match="'b' is not one of the choices"):
        opened(sqlite_url, baseline={"x": 0.25, "kind": "b"}).optimize(objective, 1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: opened(sqlite_url, baseline={"x": 0.25, "kind": "a"}), range(4)))
    study = opened(sqlite_url)
    assert states(study) == ["FAIL", "WAITING"]
    study.optimize(objective, 1)
    assert study.best_params == {"x": 0.25, "kind": "a"}


def test_a_new_baseline_takes_the_place_of_one_that_waits_and_repeats_no_trial():
    study = opened(None, baseline={"x": 0.25})
    study.set_baseline({"x": 0.5})
    study.optimize(objective, 2)
    study.set_baseline(study.trials[1].params)
    assert (states(study), study.trials[0].value) == (["COMPLETE"] * 2, 0.5)
    assert study.problem.baseline == study.trials[1].params


def test_a_declared_baseline_is_queued_only_while_no_trial_has_started():
    study = opened(None)
    problem = Problem({"x": Parameter(SPACE["x"], baseline=0.5)}, [Metric("loss", "minimize")])
    study.declare(problem)
    study.declare(problem.with_baseline({"x": 0.75}))
    study.optimize(objective, 1)
    study.declare(problem)
    assert (states(study), study.best_value) == (["COMPLETE"], 0.75)


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [({"kinds": "a"}, "'kinds'.*'kind'"), ({"x": 2}, "'x'.*outside"), ({"kind": "b"}, "'kind'")],
)
def test_it_must_fit_the_declared_space(baseline, cause):
    with pytest.raises(ValueError, match=cause):
        opened(None, space=SPACE, baseline=baseline)


def test_it_is_checked_when_a_range_first_becomes_known_but_a_range_may_then_narrow():
    study = opened(None, baseline={"x": 2})
    with pytest.raises(ValueError, match="baseline 2 lies outside"):
        study.declare_space(SPACE)
    study.declare_space({"x": FloatDistribution(0, 3)})
    study.declare_space(SPACE)
    assert study.problem.baseline == {"x": 2}


def test_a_name_that_the_objective_never_asks_for_is_pointed_out(log):
    opened(None, baseline={"X": 0.5}).optimize(objective, 1)
    assert "The baseline has 'X', but its trial asked only for ['kind', 'x']" in log.text
