"""Conditions that are measured and not chosen, and settings that a whole batch shares."""

import itertools

import numpy as np
import pytest

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.history import Setting
from upswing.samplers import BruteForceSampler, GPSampler, GridSampler, RandomSampler, TPESampler
from upswing.search_space.encoder import Encoder

UNIT = FloatDistribution(0, 1)
SPACE = dict.fromkeys(["x", "heat", "wet"], UNIT)


def loss(params):
    """Wet weather costs much, and moves the best x."""
    shift = params["x"] - 0.2 - 0.6 * params["wet"]
    return shift**2 + (params["heat"] - 0.7) ** 2 + 3 * params["wet"]


def values(trials, name):
    return {trial.params[name] for trial in trials}


@pytest.fixture(scope="module")
def weathered():
    study = upswing.create_study(space=SPACE, seed=0)
    for wet in np.random.default_rng(0).random(12):
        for trial in study.ask_batch(3, given={"wet": wet}, shared=["heat"]):
            study.tell(trial, loss(trial.params))
    return study


@pytest.mark.parametrize("wet", [0.1, 0.9])
def test_the_suggestion_and_the_recommendation_are_the_best_under_the_condition(weathered, wet):
    trial = weathered.ask(given={"wet": wet})
    recommended = weathered.recommend(given={"wet": wet})
    for params in (trial.params, recommended.params):
        assert params["wet"] == wet
        assert loss(params) - 3 * wet < 0.02
    assert recommended.value.estimate == pytest.approx(loss(recommended.params), abs=0.05)


def test_every_tried_setting_is_one_to_beat_even_if_some_had_the_given_condition(weathered):
    history = weathered.snapshot().history
    pinned = {"wet": Setting(history.trials[0].params["wet"], UNIT)}
    encoder = Encoder.for_trial(history, 35, {"x": UNIT, "heat": UNIT}, pinned)
    assert encoder.reachable.all()


def test_each_batch_shared_one_value_that_the_search_improved(weathered):
    heats = [values(weathered.trials[k : k + 3], "heat") for k in range(0, 36, 3)]
    assert all(len(each) == 1 for each in heats)
    assert np.median([abs(each.pop() - 0.7) for each in heats[6:]]) < 0.1


def test_roles_are_stored_and_asking_without_a_condition_loses_nothing(sqlite_url):
    first = upswing.create_study(space=SPACE, storage=sqlite_url)
    first.tell(first.ask_batch(2, given={"wet": 0.5}, shared=["heat"])[0], 1.0)
    study = upswing.load_study(storage=sqlite_url)
    for call in (study.ask, study.recommend, lambda: study.optimize(lambda t: 0, 1)):
        with pytest.raises(ValueError, match="'wet' is measured, not chosen"):
            call()
    assert len(study.trials) == 2
    assert len(values(study.ask_batch(3, given={"wet": 0.1}), "heat")) == 1
    study.declare_roles()
    assert len(values(study.ask_batch(3), "heat")) == 3


def test_a_shared_setting_may_be_given_but_is_not_measured_too():
    study = upswing.create_study(space=SPACE)
    assert set(values(study.ask_batch(2, shared=["wet"], given={"wet": 0.5}), "wet")) == {0.5}
    assert len(values(study.ask_batch(2), "wet")) == 1
    with pytest.raises(ValueError, match="cannot be both"):
        study.declare_roles(context=["wet"], shared=["wet"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"given": {"wett": 0.5}}, "Did you mean 'wet'"),
        ({"given": {"wet": 1.5}}, "'wet': the given 1.5 lies outside"),
        ({"given": {"wet": "damp"}}, "'wet'.* must be a number"),
        ({"given": [("wet", 0.5)]}, "must be a dict"),
        ({"shared": "heat"}, "lists of names"),
        ({"shared": ["cold"]}, "no parameter 'cold'"),
    ],
)
def test_a_bad_role_is_refused_and_not_kept(arguments, message):
    study = upswing.create_study(space=SPACE)
    with pytest.raises((ValueError, TypeError), match=message):
        study.ask_batch(2, **arguments)
    assert (study.trials, len(study.ask_batch(2))) == ([], 2)


@pytest.mark.parametrize("sampler", [GPSampler, RandomSampler, TPESampler])
def test_any_sampler_keeps_to_the_roles_in_a_define_by_run_study(sampler):
    study = upswing.create_study(sampler=sampler(seed=0))
    for wet in (0.2, 0.9, 0.4, 0.6):
        batch = study.ask_batch(4, {"heat": UNIT}, given={"wet": wet}, shared=["heat"])
        for trial in batch:
            study.tell(trial, loss({name: trial.suggest_float(name, 0, 1) for name in SPACE}))
        assert [len(values(batch, name)) for name in ("x", "heat")] == [4, 1]
        assert values(batch, "wet") == {wet}


def test_a_queued_trial_decides_the_shared_value_and_two_cannot_differ():
    study = upswing.create_study(space=SPACE)
    study.enqueue_trial({"x": 0.5})
    study.enqueue_trial({"heat": 0.25})
    assert values(study.ask_batch(4, shared=["heat"]), "heat") == {0.25}
    study.enqueue_trial({"heat": 0.25})
    study.enqueue_trial({"heat": 0.5})
    with pytest.raises(ValueError, match="queued trials differ"):
        study.ask_batch(4)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_shared_level_is_chosen_where_the_whole_batch_is_untried(pooled):
    space = {"n": IntDistribution(0, 5), "plate": CategoricalDistribution(list("abcd"))}
    study = upswing.create_study(space=space | {"lot": CategoricalDistribution(["A", "B"])})
    pool = [dict(zip(space, row, strict=True)) for row in itertools.product(range(6), "abcd")]
    for _ in range(8):
        batch = study.ask_batch(
            3, given={"lot": "B"}, shared=["plate"], candidates=pool if pooled else None
        )
        assert (len(values(batch, "plate")), values(batch, "lot")) == (1, {"B"})
        for trial in batch:
            study.tell(trial, trial.params["n"] + ord(trial.params["plate"]))
    assert len({(t.params["n"], t.params["plate"]) for t in study.trials}) == 24


def test_roles_combine_with_known_constraints_a_target_and_another_objective():
    rules = ["x + wet <= 1.2", "x <= heat", "sum(x) <= 1.5"]
    study = upswing.create_study(
        directions=[upswing.Target(2), "maximize"], space=SPACE, parameter_constraints=rules, seed=0
    )
    for wet in (0.2, 0.9, 0.4, 0.95, 0.6):
        batch = study.ask_batch(4, given={"wet": wet}, shared=["heat"])
        assert len(values(batch, "heat")) == 1
        assert sum(trial.params["x"] for trial in batch) <= 1.5 + 1e-9
        for trial in batch:
            assert study.allows(trial.params)
            study.tell(trial, (loss(trial.params), trial.params["x"]))
    assert all(study.allows(each.params) for each in study.recommend(given={"wet": 1.0}))


def test_the_first_batch_covers_the_ranges():
    batch = upswing.create_study(space=SPACE).ask_batch(4)
    assert all(np.ptp(list(values(batch, name))) > 0.5 for name in SPACE)


@pytest.mark.parametrize("constraint", ["x + wet <= 0.5", "x^2 + wet^2 <= 0.5", "wet <= 0.5"])
def test_a_condition_that_rules_everything_out_starts_no_trial(constraint):
    study = upswing.create_study(space=SPACE, parameter_constraints=[constraint])
    study.enqueue_trial({"heat": 0.25})
    cursor = study.snapshot().cursor
    with pytest.raises(ValueError, match=r"given \{'wet': 0.9\}"):
        study.ask_batch(3, given={"wet": 0.9})
    assert study.snapshot().cursor == cursor
    assert study.allows(study.ask(given={"wet": 0.5}).params)


def test_a_queued_trial_is_not_lost_to_a_pool_that_lacks_its_shared_value():
    pool = [{"x": x, "heat": 0.125, "wet": 0.0} for x in (0.0, 0.5, 1.0)]
    study = upswing.create_study(space=SPACE)
    study.enqueue_trial({"x": 0.3})
    assert values(study.ask_batch(2, candidates=pool, shared=["heat"]), "heat") == {0.125}
    study.enqueue_trial({"heat": 0.75})
    with pytest.raises(ValueError, match="no candidate that has"):
        study.ask_batch(2, candidates=pool)
    assert study.ask().params["heat"] == 0.75


def test_a_rerun_keeps_to_the_constraints_under_a_new_condition():
    def interrupted(trial):
        raise KeyboardInterrupt

    study = upswing.create_study(space=SPACE, parameter_constraints=["x + wet <= 1"], seed=0)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupted, 1, given={"wet": 0})
    study.optimize(lambda trial: loss(trial.params), 1, given={"wet": 0.9})
    assert study.trials[1].params["x"] <= 0.1 < study.trials[0].params["x"]


def test_convergence_is_judged_under_the_present_conditions():
    study = upswing.create_study(space=SPACE, seed=0)
    study.optimize(lambda trial: loss(trial.params), 20, given={"wet": 0})
    stop = upswing.ConvergenceCallback(tolerance=0.01, patience=3)
    study.optimize(lambda trial: loss(trial.params), 30, given={"wet": 1}, callbacks=[stop])
    assert 33 <= len(study.trials) < 50
    assert min(trial.value for trial in study.trials[20:]) < 3.01


def test_a_recommended_branch_gets_no_condition_that_it_lacks():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        outdoors = trial.suggest_categorical("outdoors", [True, False])
        return x + (5 + trial.suggest_float("wet", 0, 1) if outdoors else 0)

    study = upswing.create_study(sampler=RandomSampler(0))
    study.optimize(objective, 12)
    study.declare_roles(context=["wet"])
    assert list(study.recommend(given={"wet": 0.5}).params) == ["x", "outdoors"]


@pytest.mark.parametrize("sampler", [GridSampler({"n": [0, 1, 2]}), BruteForceSampler(0)])
def test_an_exhaustive_search_tries_each_setting_once_under_a_condition(sampler):
    study = upswing.create_study(space={"wet": UNIT, "n": IntDistribution(0, 2)}, sampler=sampler)
    study.optimize(lambda trial: trial.params["n"], 9, given={"wet": 0.5})
    assert sorted(trial.value for trial in study.trials) == [0, 1, 2]


def test_a_trial_is_not_pruned_for_trailing_those_under_kinder_conditions():
    def train(trial):
        for step in range(8):
            trial.report(loss(trial.params) + 1 / (step + 1) - 1 / 8, step)
            if trial.should_prune():
                raise upswing.TrialPruned
        return loss(trial.params)

    study = upswing.create_study(space=SPACE, seed=0)
    study.optimize(train, 15, given={"wet": 0})
    study.optimize(train, 20, given={"wet": 1})
    complete = study.get_trials(states=[upswing.trial.TrialState.COMPLETE])
    assert min(trial.value for trial in complete if trial.params["wet"] == 1) < 3.01
