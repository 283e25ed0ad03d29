import copy
import math
import time

import numpy as np
import pytest
from oracles import bowl, run

import upswing
from upswing.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from upswing.study import StudyDirection
from upswing.trial import TrialState

UNIT = FloatDistribution(0, 1)


@pytest.fixture
def study():
    return upswing.create_study(seed=0)


def states(study):
    return [trial.state.name for trial in study.trials]


@pytest.mark.parametrize(("direction", "pick"), [("minimize", min), ("maximize", max)])
def test_the_best_trial_follows_the_direction(direction, pick):
    study = run(bowl, 8, direction=direction)
    best = pick(study.trials, key=lambda trial: trial.value)
    assert study.best_trial == best
    assert (study.best_params, study.best_value) == (best.params, best.value)
    assert study.direction == direction
    assert study.direction is StudyDirection[direction.upper()]
    assert f"{study.direction}" == direction
    assert (study.direction != direction) is False


def test_there_is_no_best_before_a_trial_completes(study):
    study.tell(study.ask(), state=TrialState.FAIL)
    with pytest.raises(ValueError, match="No trials are completed"):
        _ = study.best_value


def test_what_goes_in_and_comes_out_is_copied(study):
    note = [1]
    trial = study.ask({"x": UNIT})
    trial.set_user_attr("note", note)
    study.set_user_attr("note", note)
    study.tell(trial, 1.0).params.clear()
    for leaked in (note, study.trials[0].user_attrs["note"], study.user_attrs["note"]):
        leaked.append(2)
    study.best_params.clear()
    assert study.user_attrs == study.best_trial.user_attrs == trial.user_attrs == {"note": [1]}
    assert list(study.best_params) == ["x"]


def test_an_objective_that_edits_its_choice_changes_no_record(study):
    def objective(trial):
        layers = trial.suggest_categorical("layers", [[8], [8, 8]])
        layers.append(1)
        return len(layers)

    study.optimize(objective, 2)
    assert study.best_params == {"layers": [8]}
    assert study.best_trial.distributions["layers"].choices == ([8], [8, 8])


def test_a_copied_study_goes_on_alone(study):
    study.optimize(bowl, 3)
    twin = copy.deepcopy(study)
    twin.optimize(bowl, 2)
    assert (len(study.trials), len(twin.trials)) == (3, 5)


class TestOptimize:
    def test_a_timeout_lets_the_current_trial_finish_and_starts_no_other(self, study):
        study.optimize(lambda trial: time.sleep(0.3) or 1.0, n_trials=50, timeout=0.25)
        assert states(study) == ["COMPLETE"]

    def test_a_callback_sees_each_finished_trial_and_can_stop_the_loop(self, study):
        seen = []

        def callback(study, trial):
            seen.append((trial.number, trial.state))
            if trial.number == 2:
                study.stop()

        study.optimize(bowl, callbacks=iter([callback]), gc_after_trial=True)
        study.optimize(bowl, 2)
        assert seen == [(number, TrialState.COMPLETE) for number in range(3)]
        assert len(study.trials) == 5
        with pytest.raises(RuntimeError, match="only while optimize"):
            study.stop()

    def test_an_exception_fails_the_trial_and_is_raised_unless_caught(self, study):
        study.optimize(lambda trial: 1 / 0, 2, catch=ArithmeticError)
        with pytest.raises(ZeroDivisionError):
            study.optimize(lambda trial: 1 / 0, 2, catch=[KeyError])
        assert states(study) == ["FAIL"] * 3
        assert "division by zero" in study.trials[2].system_attrs["fail_reason"]

    def test_ctrl_c_leaves_nothing_running_and_its_setting_untried(self, study):
        def objective(trial):
            choice = trial.suggest_int("n", 1, 3)
            if trial.number == 1:
                raise KeyboardInterrupt
            return choice

        with pytest.raises(KeyboardInterrupt):
            study.optimize(objective, 5, catch=Exception)
        study.optimize(objective, 2)
        assert states(study) == ["COMPLETE", "FAIL", "COMPLETE", "COMPLETE"]
        assert {t.value for t in study.get_trials(states=[TrialState.COMPLETE])} == {1, 2, 3}

    def test_a_pruned_trial_does_not_end_the_study(self, study):
        def objective(trial):
            raise upswing.TrialPruned

        study.optimize(objective, 2)
        assert states(study) == ["PRUNED"] * 2

    def test_the_progress_bar_shows_the_count_and_the_best(self, study, capsys):
        study.optimize(lambda trial: print("mine") or 7.5 + trial.number, 3, show_progress_bar=True)
        printed = capsys.readouterr()
        assert "3/3 trials, best 7.5 (trial 0)" in printed.err
        assert printed.out == "mine\n" * 3

    def test_the_log_has_a_line_per_trial_until_it_is_silenced(self, study, capsys):
        upswing.logging.enable_default_handler()
        study.optimize(lambda trial: 2.5, 1)
        upswing.logging.set_verbosity(upswing.logging.WARNING)
        study.optimize(lambda trial: 2.5, 1)
        (line,) = capsys.readouterr().err.splitlines()
        assert "Trial 0 finished with value: 2.5" in line


class TestAskAndTell:
    @pytest.mark.parametrize("value", [2, np.float32(2), np.array(2.0), np.array([2.0]), (2.0,)])
    def test_any_kind_of_number_is_stored_as_a_float(self, study, value):
        stored = study.tell(study.ask().number, value).value
        assert (stored, type(stored)) == (2.0, float)

    def test_a_declared_space_fills_the_parameters(self):
        study = upswing.create_study(space={"x": UNIT, "c": CategoricalDistribution(["a", "b"])})
        trial = study.ask({"n": IntDistribution(1, 3)})
        assert list(trial.params) == list(trial.distributions) == ["x", "c", "n"]
        assert trial.suggest_float("x", 0, 1) == trial.params["x"]

    def test_a_finished_trial_cannot_change(self, study):
        trial = study.ask()
        study.tell(trial, 1.0)
        assert study.tell(trial, 0.0, skip_if_finished=True).value == 1.0
        with pytest.raises(ValueError, match="already finished"):
            study.tell(trial, 0.0)
        for change in (lambda: trial.suggest_int("n", 0, 1), lambda: trial.set_user_attr("k", 1)):
            with pytest.raises(upswing.exceptions.UpdateFinishedTrialError):
                change()

    def test_a_second_range_for_a_name_keeps_the_first_value(self, study):
        trial = study.ask()
        first = trial.suggest_float("x", 0, 1)
        with pytest.warns(UserWarning, match="'x' already has a value"):
            assert trial.suggest_float("x", 5, 6) == first


class TestQueue:
    def test_queued_trials_run_first_in_order_and_the_sampler_fills_the_gaps(self, study):
        study.enqueue_trial({"x0": 0.25, "x1": 1, "x2": 0.5}, user_attrs={"from": "paper"})
        study.enqueue_trial({"x1": 0.75})
        assert states(study) == ["WAITING"] * 2
        study.optimize(bowl, 3)
        first, second, _ = study.trials
        assert repr(first.params) == "{'x0': 0.25, 'x1': 1.0, 'x2': 0.5}"
        assert first.user_attrs == {"from": "paper"}
        assert (second.params["x1"], len(second.params)) == (0.75, 3)

    def test_a_value_out_of_range_is_used_with_a_warning(self, study):
        study.enqueue_trial({"x0": 3.0})
        with pytest.warns(UserWarning, match="'x0': 3.0 lies outside"):
            study.optimize(bowl, 15)
        assert study.trials[0].params["x0"] == 3.0
        assert all(trial.params["x0"] <= 1 for trial in study.trials[1:])

    def test_skip_if_exists_looks_at_queued_and_finished_trials(self, study):
        done = study.tell(study.ask({"x": UNIT}), 1.0)
        for params in (done.params, {"x": 1}, {"x": 1.0}, {"x": 0.5}):
            study.enqueue_trial(params, skip_if_exists=True)
        assert states(study) == ["COMPLETE", "WAITING", "WAITING"]


class TestAddedTrials:
    def test_they_are_renumbered_and_inform_the_model(self, study):
        study.tell(study.ask(), state=TrialState.FAIL)
        study.add_trials(run(bowl, 20, seed=1, sampler=upswing.samplers.RandomSampler()).trials)
        study.optimize(bowl, 4)
        assert [trial.number for trial in study.trials] == list(range(25))
        assert study.best_value < 2e-3

    def test_one_bad_trial_keeps_all_out(self, study):
        trials = [
            upswing.create_trial(value=1, params={"x": 1}, distributions={"x": distribution})
            for distribution in (UNIT, IntDistribution(0, 1))
        ]
        with pytest.raises(ValueError, match="'x'.*a float.*an integer"):
            study.add_trials(trials)
        assert study.trials == []

    @pytest.mark.parametrize(
        ("arguments", "cause"),
        [
            ({}, "needs a value"),
            ({"value": math.nan}, "not a number"),
            ({"value": 1, "state": TrialState.FAIL}, "cannot have a value"),
            ({"value": 1, "params": {"x": 0}}, "'x'.*both params and distributions"),
            ({"value": 1, "params": {"x": 2}, "distributions": {"x": UNIT}}, "'x'.*outside"),
        ],
    )
    def test_create_trial_names_what_is_wrong(self, arguments, cause):
        with pytest.raises(ValueError, match=cause):
            upswing.create_trial(**arguments)


def test_the_dataframe_has_optunas_columns_and_keeps_each_choices_type(study):
    for choice in (1, 2.5):
        study.enqueue_trial({"c": choice}, user_attrs={"m": 1})
        study.tell(study.ask({"x": UNIT, "c": CategoricalDistribution([1, 2.5])}), 1.0)
    study.ask()
    frame = study.trials_dataframe()
    assert list(frame) == [
        *("number", "value", "datetime_start", "datetime_complete", "duration", "params_c"),
        *("params_x", "user_attrs_m", "system_attrs_fixed_params", "state"),
    ]
    assert list(frame["state"]) == ["COMPLETE", "COMPLETE", "RUNNING"]
    assert repr(list(frame["params_c"])) == "[1, 2.5, None]"
    assert frame["duration"].dt.total_seconds().notna().tolist() == [True, True, False]
    assert list(study.trials_dataframe(("number", "params"), True)["params"]) == ["c", "x"]
    assert upswing.create_study().trials_dataframe().empty


def test_a_sampler_that_would_ignore_the_related_studies_is_refused_however_late_it_comes():
    storage, earlier = upswing.storages.InMemoryStorage(), upswing.create_study()
    earlier.optimize(lambda trial: trial.suggest_float("x", 0, 1), 2)
    tpe = upswing.samplers.TPESampler()
    worker = upswing.create_study(storage=storage, study_name="s", sampler=tpe)
    study = upswing.load_study(storage=storage)
    study.set_related([earlier])
    for late in (
        lambda: setattr(study, "sampler", tpe),
        lambda: upswing.load_study(storage=storage, sampler=tpe),
        worker.ask,
    ):
        with pytest.raises(ValueError, match="TPESampler cannot learn from related studies"):
            late()
    assert (type(study.sampler), study.trials) == (upswing.samplers.GPSampler, [])
