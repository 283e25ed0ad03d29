"""A batch that cannot meet the known constraints is refused before its trials start."""

import pytest
from oracles import opened, states

import upswing
from upswing.distributions import FloatDistribution
from upswing.samplers import GPSampler, PartialFixedSampler, RandomSampler

SPACE = dict.fromkeys(["x", "y", "heat", "wet"], FloatDistribution(0, 1))


def study_with(constraint, queued, **options):
    study = upswing.create_study(space=SPACE, parameter_constraints=[constraint], seed=0, **options)
    for params in queued:
        study.enqueue_trial(params)
    return study


@pytest.mark.parametrize(
    ("constraint", "queued", "arguments"),
    [
        ("sum(x + wet) <= 2", [], {"given": {"wet": 0.75}}),
        ("sum(wet) <= 2", [], {"given": {"wet": 0.75}}),
        ("sum(x) >= 3.5", [], {}),
        ("sum(x) <= 1", [{"x": 0.75}, {"x": 0.5}], {}),
        ("sum(x + heat) <= 2", [{"heat": 0.75}], {"shared": ["heat"]}),
        ("x + heat <= 0.5", [{"heat": 0.75}], {"shared": ["heat"]}),
        ("heat <= 0.5", [{"heat": 0.75}], {"shared": ["heat"]}),
        ("x + y + heat <= 1", [{"x": 0.5}, {"heat": 0.75}], {"shared": ["heat"]}),
    ],
)
def test_nothing_is_stored(constraint, queued, arguments):
    cursor = (study := study_with(constraint, queued)).snapshot().cursor
    with pytest.raises(ValueError, match="No point was found that meets"):
        study.ask_batch(3, **arguments)
    assert study.snapshot().cursor == cursor


@pytest.mark.parametrize("sampler", [GPSampler, RandomSampler])
@pytest.mark.parametrize(
    "start",
    [
        lambda study: study.ask(),
        lambda study: study.ask_batch(4),
        lambda study: study.optimize(lambda trial: 1.0, 4),
        lambda study: study.optimize(lambda trial: 1.0, 4, n_jobs=2),
    ],
)
def test_an_impossible_nonlinear_constraint_starts_no_trial(sampler, start):
    study = study_with("x * y >= 0.5", [], sampler=sampler())
    study.tell(study.ask(), 1.0)
    study.declare_space(SPACE | {"x": FloatDistribution(0, 0.4)})
    with pytest.raises(ValueError, match="No point was found that meets"):
        start(study)
    assert states(study) == ["COMPLETE"]


def test_a_fixed_value_that_rules_out_every_setting_starts_no_trial():
    sampler = PartialFixedSampler({"x": 0.1}, RandomSampler())
    study = study_with("x * y >= 0.5", [], sampler=sampler)
    with pytest.raises(ValueError, match="No point was found that meets"):
        study.ask_batch(4)
    assert states(study) == []


def test_a_queued_trial_may_break_a_constraint_and_never_blocks_the_queue():
    study = study_with("x + y <= 0.5", [{"x": 0.75, "y": 0.75}, {"x": 0.75}])
    with pytest.raises(ValueError, match="No point"):
        study.ask_batch(2)
    assert study.ask().params["y"] == 0.75
    with pytest.raises(ValueError, match="No point"):
        study.ask()
    study.enqueue_trial({"x": 0.75, "y": 0.75})
    study.ask_batch(2)
    assert states(study) == ["RUNNING", "FAIL", "RUNNING", "RUNNING"]


@pytest.mark.parametrize("sampler", [GPSampler(), RandomSampler()])
@pytest.mark.parametrize("queued", [{"heat": 0.25}, {"y": 0.25}, {"x": 0.75}])
def test_a_queued_trial_need_not_meet_a_sum_by_itself(sampler, queued):
    study = study_with("sum(x) == 2.5", [queued], sampler=sampler)
    batch = [trial.params for trial in study.ask_batch(3, shared=["heat"])]
    assert sum(params["x"] for params in batch) == pytest.approx(2.5)
    assert batch[0].items() >= queued.items()
    assert len({params["heat"] for params in batch}) == 1


@pytest.mark.parametrize("sampler", [GPSampler(n_startup_trials=3), RandomSampler()])
@pytest.mark.parametrize(("sign", "low"), [("<=", 0), ("==", 1.25)])
def test_trials_that_were_queued_with_other_values_share_a_sum(sampler, sign, low):
    texts = [f"sum(x) {sign} 1.25", "x + y <= 1.5"]
    study = upswing.create_study(space=SPACE, parameter_constraints=texts, sampler=sampler, seed=0)
    for size in (3, 4, 3):
        for params in (queued := [{"y": 0.875}, {"y": 0.25}, {"x": 0.25}]):
            study.enqueue_trial(params)
        batch = [study.tell(t, -t.params["x"]).params for t in study.ask_batch(size)]
        assert low - 1e-6 <= sum(params["x"] for params in batch) <= 1.25 + 1e-6
        assert all(params["x"] + params["y"] <= 1.5 + 1e-6 for params in batch)
        assert all(got.items() >= own.items() for got, own in zip(batch, queued, strict=False))


def test_a_condition_that_another_worker_has_declared_is_never_chosen(sqlite_url):
    study = opened(sqlite_url, space=SPACE)
    opened(sqlite_url).declare_roles(context=["wet"])
    with pytest.raises(ValueError, match="'wet' is measured"):
        study.ask()
    assert study.trials == []


def test_a_rerun_does_not_take_the_shared_value_of_a_trial_that_is_queued_behind_it():
    def interrupted(trial):
        raise KeyboardInterrupt

    (study := opened(None, space=SPACE)).declare_roles(shared=["heat"])
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, 1)
    study.enqueue_trial({"heat": 0.25})
    study.optimize(lambda trial: 1.0, 1)
    assert study.trials[2].params == study.trials[0].params
