"""Learning from related studies."""

import math
import pickle

import numpy as np
import optuna
import pytest
from oracles import finite_differences, opened, settings_of
from scipy.spatial.distance import pdist

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.samplers import RandomSampler, TPESampler
from upswing.search_space.encoder import Encoder
from upswing.surrogate.fitting import ModelFitter
from upswing.surrogate.related import Related

BEST = {"a": 0.85, "b": 0.15, "c": 0.8, "d": 0.2}
UNIT = FloatDistribution(0, 1)


def bowl(trial, shift=0.0, names="abcd", high=1):
    return sum((trial.suggest_float(n, 0, high) - BEST.get(n, 0.5) - shift) ** 2 for n in names)


def finished(objective, n_trials=30, library=upswing, **options):
    if library is upswing:
        options = {"sampler": RandomSampler(0), **options}
    study = library.create_study(**options)
    study.optimize(objective, n_trials)
    return study


def informed(related, objective=bowl, n_trials=8, **options):
    return finished(objective, n_trials, related=related, **{"sampler": None, "seed": 0} | options)


@pytest.fixture(scope="module")
def last_week():
    return finished(lambda trial: bowl(trial, 0.03) - 100, study_name="last week")


def test_the_first_trial_uses_them_and_their_trials_are_never_ours(last_week):
    study = informed([last_week])
    assert study.trials[0].value < 0.05  # At random, it is 0.8.
    assert 0 <= study.best_value < 0.01
    assert len(study.trials) == 8
    assert study.trust()["last week"] > 0.6


def test_a_source_may_differ_in_scale_direction_ranges_and_parameters():
    sources = {
        "scaled": finished(lambda t: -1e6 * bowl(t, high=1.3), direction="maximize"),
        "fewer": finished(lambda t: bowl(t, names="abc")),
        "more": finished(lambda t: bowl(t, names="abcde"), 50),
        "Optuna": finished(bowl, library=optuna, sampler=optuna.samplers.RandomSampler(0)),
    }
    for name, source in sources.items():
        first = informed({name: source}, n_trials=1).trials[0].params
        assert [first[n] for n in "abc"] == pytest.approx([BEST[n] for n in "abc"], abs=0.25), name


def test_a_source_that_misleads_loses_its_weight_and_costs_little(last_week):
    wrong = finished(lambda trial: -bowl(trial), study_name="wrong")
    alone = informed([wrong], n_trials=25)
    assert (alone.trust(), alone.best_value < 0.003) == ({"wrong": 0}, True)
    trust = informed([wrong, last_week], n_trials=12).trust()
    assert (trust["wrong"], trust["last week"] > 0.5) == (0, True)


def test_it_predicts_better_from_few_results_than_a_cold_model(last_week):
    own, tests = finished(bowl, 35, sampler=RandomSampler(1)).trials, slice(5, None)
    errors = []
    for related in ([last_week], []):
        (study := upswing.create_study(related=related)).add_trials(own[:5])
        guesses = study.predict([trial.params for trial in own[tests]])
        misses = [g.value.estimate - t.value for g, t in zip(guesses, own[tests], strict=True)]
        errors.append(np.median(np.abs(misses)))
    assert errors[0] < 0.9 * errors[1]


def test_a_resume_is_bit_for_bit_though_the_source_is_deleted(sqlite_url, last_week):
    whole = informed([last_week], n_trials=9)
    (source := upswing.create_study(storage=sqlite_url, study_name="old")).add_trials(
        last_week.trials
    )
    upswing.create_study(storage=sqlite_url, study_name="new", seed=0, related=[source])
    upswing.delete_study(study_name="old", storage=sqlite_url)
    for count in (1, 2, 3, 3):
        (study := upswing.load_study(storage=sqlite_url)).optimize(bowl, count)
    assert settings_of(study) == settings_of(whole)
    assert list(pickle.loads(pickle.dumps(whole)).trust().values()) == list(study.trust().values())


def test_running_the_same_script_again_logs_the_sources_once(sqlite_url, last_week):
    cursors = [
        opened(sqlite_url, sampler=None, related=[last_week]).snapshot().cursor for _ in range(2)
    ]
    assert cursors[0] == cursors[1]
    assert opened(sqlite_url, sampler=None).trust() == {"last week": 1}
    assert opened(sqlite_url, sampler=None, related=[]).trust() == {}


def test_choices_and_branches_are_matched_by_name_and_value():
    def objective(trial, kinds=("svm", "tree", "knn"), sizes=None):
        kind = trial.suggest_categorical("kind", kinds)
        size = trial.suggest_categorical("n", sizes) if sizes else trial.suggest_int("n", 1, 64)
        if kind == "tree":
            return (trial.suggest_float("depth", 0, 1) - 0.9) ** 2 + abs(math.log(size / 16)) / 3
        return 1 + abs(math.log(size / 16)) / 3

    source = finished(lambda t: objective(t, ("knn", "net", "tree"), (64, 4, 16)), 45)
    first = informed([source], objective, 3).trials[0]
    assert (first.params["kind"], first.value < 0.3) == ("tree", True)


def test_batches_constraints_and_several_objectives():
    def objective(trial):
        trial.set_constraint("b", 0.4 - trial.suggest_float("b", 0, 1))
        return bowl(trial), bowl(trial, 0.1)

    source = finished(lambda t: objective(t)[::-1], 40, directions=["minimize"] * 2)
    source.set_metric_names(["second", "first"])
    study = upswing.create_study(
        directions=["minimize"] * 2, space=dict.fromkeys(BEST, UNIT), related=[source], seed=0
    )
    study.set_metric_names(["first", "second"])
    for _ in range(2):
        for trial in study.ask_batch(4):
            study.tell(trial, objective(trial))
    first = study.trials[0]
    assert (first.constraints["b"] <= 0, first.values[0] < 0.2) == (True, True)
    assert min(trial.values[0] for trial in study.best_trials) < 0.1  # The least is 0.0625.


def test_a_target_is_sought_in_the_sources_measurements():
    source = finished(lambda trial: 10 * bowl(trial), direction="maximize")
    study = informed([source], lambda trial: 10 * bowl(trial), 1, direction=upswing.Target(4))
    assert study.trials[0].value == pytest.approx(4, abs=0.7)


def test_pruned_trials_teach_and_a_study_of_curves_learns():
    def objective(trial, shift=0.0):
        end = bowl(trial, shift)
        for step in range(16):
            trial.report(value := end + 1 / (step + 1), step)
            if trial.should_prune():
                raise upswing.TrialPruned
        return value

    source = finished(objective, 40, pruner=upswing.pruners.PercentilePruner(5, 3))
    assert source.count_trials([upswing.trial.TrialState.COMPLETE]) < 10
    study = informed([source], lambda trial: objective(trial, 0.02), 10)
    assert len(study.snapshot().history.sources[0].settings) == 40
    assert study.trials[0].value - 1 / 16 < 0.15  # At random, it is 0.8.
    assert sum(study.trust().values()) > 0.8


def test_gradients_pass_from_one_space_to_another():
    theirs = {"a": FloatDistribution(0.1, 9, log=True), "b": IntDistribution(0, 40), "c": UNIT}
    theirs["k"] = CategoricalDistribution([1, 2, 4])
    source = finished(lambda t: math.prod(t.params.values()) ** 0.5, space=theirs)
    ours = {
        "k": FloatDistribution(1, 4),
        "b": FloatDistribution(5, 20),
        "a": FloatDistribution(0, 5),
    }
    history = upswing.create_study(space=ours, related=[source]).snapshot().history
    related = Related.of(history, ModelFitter(Encoder(history, ours), {}))
    function, point = related.portfolio(np.full((1, 3), 0.9)), np.array([0.4, 0.3, 0.6])
    wanted = finite_differences(lambda p: function.value(p[None])[0], point)
    assert np.count_nonzero(wanted) == 2
    assert function.value_and_grad(point[None])[1][0] == pytest.approx(wanted, rel=1e-4)


def test_a_large_source_is_thinned_and_keeps_its_best():
    source = finished(bowl, 600)
    [kept] = upswing.create_study(related=[source]).snapshot().history.sources
    values = sorted(seen.values[0] for seen in kept.observations)
    every = sorted(trial.value for trial in source.trials)
    assert (len(values), values[:50], values[-1]) == (200, every[:50], every[-1])


def test_bad_sources_are_refused_and_nothing_is_stored(sqlite_url, last_week):
    failing = finished(lambda trial: bowl(trial) and None, 2, study_name="broken")
    for options, message in [
        ({"related": [failing]}, "'broken' has no result"),
        ({"related": [last_week], "space": {"z": UNIT}}, "no parameter in common"),
        ({"related": [last_week] * 51}, "The limit is 50"),
        ({"related": last_week}, "must be a list of studies"),
        ({"related": ["old.db"]}, "an Upswing or an Optuna study"),
        ({"related": [last_week], "sampler": TPESampler()}, "TPESampler cannot learn"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            upswing.create_study(storage=sqlite_url, **options)
    assert upswing.get_all_study_names(sqlite_url) == []


def test_a_define_by_run_study_says_so_once_it_knows_its_parameters(last_week):
    study = upswing.create_study(related=[last_week])
    with pytest.raises(ValueError, match="'last week' has no parameter in common"):
        study.optimize(lambda trial: bowl(trial, names="z"), 3)
    study.set_related([])
    study.optimize(lambda trial: bowl(trial, names="z"), 1)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 2


def test_a_first_batch_is_spread_out_though_its_source_is_sure():
    source = finished(bowl, 40, sampler=None, seed=1)
    batch = upswing.create_study(
        space=dict.fromkeys(BEST, UNIT), related=[source], seed=0
    ).ask_batch(8)
    assert pdist([list(trial.params.values()) for trial in batch]).min() > 0.05


@pytest.mark.parametrize(("scale", "count"), [(1, 1), (0, 10)])
def test_a_source_whose_results_are_all_equal_changes_no_first_trial(scale, count):
    source = finished(lambda trial: scale * bowl(trial), count)
    assert settings_of(informed([source], n_trials=1)) == settings_of(informed([], n_trials=1))


def test_partly_measured_rows_teach(rng):
    source = upswing.create_study(directions=["minimize"] * 2)
    for k, x in enumerate(rng.random(220)):
        values = [(x - 0.85) ** 2, None if k else 1]
        source.add_trial(upswing.trial.measured_trial({"a": x}, {"a": UNIT}, values))
    assert informed([source], lambda trial: bowl(trial, names="a"), 1).best_value < 1e-3


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (IntDistribution(1, 30), CategoricalDistribution([2.5, 10.5, 23.5, 29.5])),
        (CategoricalDistribution(np.array([2.0, 10, 24, 30])), FloatDistribution(1, 30)),
    ],
)
def test_numbers_are_matched_whatever_their_types(theirs, ours):
    source = finished(lambda trial: abs(trial.suggest("x", theirs) - 24), 20)
    for seed in range(4):
        study = upswing.create_study(related=[source], space={"x": ours}, seed=seed)
        assert 17 <= study.ask().params["x"] <= 27


def test_a_constraint_that_only_the_source_has_is_soon_dropped():
    def limited(trial):
        trial.set_constraint("mass", trial.suggest_float("a", 0, 1) - 0.3)
        return bowl(trial, names="a")

    study = informed([finished(limited)], lambda trial: bowl(trial, names="a"), 3)
    assert study.trials[0].params["a"] <= 0.31 < 0.7 < study.trials[2].params["a"]


def test_a_source_that_was_exported_to_optuna_teaches_what_the_original_does():
    source = finished(bowl, 4)
    source.correct_trial(0, standard_error=0.25, constraints={"c": -1}, constraint_errors={"c": 1})
    source.discard_trial(1)
    row = source.trials[2]
    source.add_trial(upswing.trial.measured_trial(row.params, row.distributions, [3], failed=True))
    ours, theirs = (
        upswing.create_study(related=[each]).snapshot().history.sources
        for each in (source, upswing.integration.to_optuna(source))
    )
    assert ours == theirs
    assert [seen.partial for seen in theirs[0].observations] == [False, False, False, True]
