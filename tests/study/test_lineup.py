"""What Upswing planned obeys today's problem. Only a user's own queued values may lie outside."""

import itertools
import threading

import numpy as np
import pytest
from oracles import states, until

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.samplers import GPSampler, RandomSampler

UNIT = FloatDistribution(0, 1)
SPACE = dict.fromkeys(["x", "heat", "wet"], UNIT)


def new_study(*constraints, shared=(), space=SPACE):
    study = upswing.create_study(
        space=space, parameter_constraints=list(constraints), sampler=RandomSampler(0)
    )
    study.declare_roles(shared=shared)
    return study


def interrupt(study, jobs=1, **options):
    """Start so many trials together, and stop them all. Returns their settings."""
    before = len(study.trials)

    def interrupted(trial):
        until(lambda: study.count_trials([upswing.trial.TrialState.WAITING]) == 0)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, jobs, n_jobs=jobs, **options)
    return [trial.params for trial in study.trials[before:]]


def resume(study, count, **options):
    """The settings that the objective gets, in the order of their trials."""
    seen = {}
    study.optimize(lambda t: seen.setdefault(t.number, t.params) and 1.0, count, **options)
    return [seen[number] for number in sorted(seen)]


@pytest.mark.parametrize("jobs", [1, 3])
def test_reruns_keep_the_values_that_are_still_allowed(jobs):
    study = new_study("sum(x) <= 2", shared=["heat"])
    before = interrupt(study, jobs, given={"wet": 0.5})
    study.declare_space(dict.fromkeys(SPACE, FloatDistribution(0, 2)))
    assert resume(study, jobs, n_jobs=jobs, given={"wet": 0.5}) == before


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("name", "change"),
    [*itertools.product(["x", "heat"], ["range", "constraint", "condition"]), ("x", "sum")],
)
def test_reruns_obey_the_problem_as_it_is_now(jobs, name, change):
    study = new_study(f"{name} + wet <= 1", shared=["heat"])
    most = min(params[name] for params in interrupt(study, jobs, given={"wet": 0})) / 2
    wet = 1 - most if change == "condition" else 0
    if change == "range":
        study.declare_space(SPACE | {name: FloatDistribution(0, most)})
    elif change != "condition":
        study.declare_space(SPACE, [f"{f'sum({name})' if change == 'sum' else name} <= {most}"])
    batch = resume(study, jobs, n_jobs=jobs, given={"wet": wet})
    combined = sum if change == "sum" else max
    assert combined(params[name] for params in batch) <= most + 1e-6
    assert [params["wet"] for params in batch] == [wet] * jobs
    assert len({params["heat"] for params in batch}) == 1


@pytest.mark.parametrize(("error", "settings"), [(KeyboardInterrupt, 1), (SystemExit, 2)])
def test_only_a_setting_that_may_be_the_cause_is_given_up(error, settings):
    def objective(trial):
        raise error

    study = new_study()
    for _ in range(6):
        with pytest.raises(error):
            study.optimize(objective, 1)
    assert len({trial.params["x"] for trial in study.trials}) == settings


def test_a_rerun_does_not_keep_a_choice_or_a_condition_that_is_gone():
    study = new_study(space=SPACE | {"oven": CategoricalDistribution(["a"])}, shared=["oven"])
    interrupt(study, 2, given={"wet": 0.9})
    study.declare_roles(shared=["oven"])
    study.declare_space(
        SPACE | {"wet": FloatDistribution(0, 0.5), "oven": CategoricalDistribution(["b", "c"])}
    )
    assert all(map(study.allows, resume(study, 2)))


def test_the_rest_of_a_batch_is_run_again_in_a_whole_batch():
    study = new_study("sum(x) == 1.5", shared=["heat"])

    def first_is_interrupted(trial):
        if trial.number == 0:
            until(lambda: states(study)[1] == "COMPLETE")
            raise KeyboardInterrupt
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        study.optimize(first_is_interrupted, 2, n_jobs=2)
    again, new = resume(study, 2, n_jobs=2)
    assert again == study.trials[0].params
    assert (new["heat"], again["x"] + new["x"]) == (again["heat"], pytest.approx(1.5))


def test_trials_that_run_at_once_share_their_setting_and_the_queue_goes_first():
    study = new_study(shared=["heat"])
    for heat in (0.25, 0.25, 0.5):
        study.enqueue_trial({"heat": heat})
    heats = [params["heat"] for params in resume(study, 7, n_jobs=3)]
    assert heats == [0.25] * 2 + [0.5] * 3 + [heats[-1]] * 2
    trials = study.trials
    assert max(trial.datetime_complete for trial in trials[2:5]) <= trials[5].datetime_start


def test_a_queued_choice_may_be_an_array():
    weights = np.array([1.0, 2.0])
    study = upswing.create_study(space=SPACE, sampler=RandomSampler())
    study.enqueue_trial({"weights": weights})
    study.optimize(lambda t: t.suggest_categorical("weights", [weights])[1], 1, given={"wet": 0})
    assert study.best_value == 2


def test_a_users_own_values_are_run_again_even_outside_the_constraints():
    study = new_study("x <= 0.5")
    study.enqueue_trial({"x": 0.75})
    interrupt(study, given={"wet": 0.5})
    [params] = resume(study, 1, given={"wet": 0.25})
    assert (params["x"], params["wet"]) == (0.75, 0.25)


@pytest.mark.parametrize("way", ["ask", "batch", "optimize", "rerun"])
@pytest.mark.parametrize("queued", [{}, {"heat": 0.5}, {"heat": 0.5, "wet": 0}])
def test_a_queued_trial_waits_for_a_condition_that_allows_it(way, queued, log):
    def run(wet):
        if way == "ask":
            return [study.ask(given={"wet": wet}).params]
        if way == "batch":
            return [trial.params for trial in study.ask_batch(2, given={"wet": wet})]
        return resume(study, 2, given={"wet": wet})

    study = new_study("x + wet <= 1")
    study.enqueue_trial({"x": 0.75} | queued)
    if way == "rerun":
        interrupt(study, given={"wet": 0})
    study.enqueue_trial({"x": 0.125})
    humid = run(0.5)
    assert all(map(study.allows, humid))
    assert humid[0]["x"] == 0.125
    assert log.text.count("Trial 0 waits") == 1
    assert run(0.25)[0]["x"] == 0.75


def test_a_queued_choice_that_is_gone_does_not_end_the_loop():
    study = new_study(space={"oven": CategoricalDistribution(["a", "b"])})
    study.enqueue_trial({"oven": "a"})
    study.declare_space({"oven": CategoricalDistribution(["b", "c"])})
    assert all(map(study.allows, resume(study, 2)))
    assert states(study) == ["WAITING", "COMPLETE", "COMPLETE"]


@pytest.mark.parametrize("seed", range(12))
def test_after_any_edits_and_interruptions_every_setting_is_allowed(seed):
    rng = np.random.default_rng(seed)
    study = new_study(shared=["heat"])
    for _ in range(4):
        lows = rng.uniform(0, 0.3, 2)
        space = {"x": FloatDistribution(lows[0], 1), "heat": FloatDistribution(lows[1], 0.7)}
        study.declare_space(SPACE | space, [f"x + heat + wet <= {rng.uniform(1.2, 2)}"])
        jobs = int(rng.integers(1, 4))
        given = {"wet": rng.uniform(0, 0.5)}
        if rng.random() < 0.5:
            batch = interrupt(study, jobs, given=given)
        else:
            batch = resume(study, jobs, n_jobs=jobs, given=given)
        assert all(map(study.allows, batch))
        assert {(params["heat"], params["wet"]) for params in batch} == {
            (batch[0]["heat"], given["wet"])
        }


@pytest.mark.parametrize("space", [SPACE, None])
def test_a_result_is_stored_while_another_thread_plans(space):
    planning, stored = threading.Event(), threading.Event()

    class Slow(GPSampler):
        def plan(self, history, request):
            if request.number == 1:
                planning.set()
                assert stored.wait(30)
                assert history.trials[0].state.name == "RUNNING"
            return super().plan(history, request)

    study = upswing.create_study(space=space, sampler=Slow())
    first = study.ask(SPACE)
    planner = threading.Thread(target=lambda: study.ask().suggest_float("x", 0, 1))
    planner.start()
    assert planning.wait(30)
    first.report(2.0, 0)
    study.tell(first, 1.0)
    assert study.best_value == 1
    stored.set()
    planner.join()
    assert "x" in study.trials[1].params


def test_threads_that_ask_one_trial_for_a_parameter_get_one_value():
    trial = upswing.create_study().ask()
    seen = []
    threads = [
        threading.Thread(target=lambda: seen.append(trial.suggest_float("x", 0, 1)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [trial.params["x"]] * 4
