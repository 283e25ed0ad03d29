"""Budgets of cost and time, for objectives with learning curves."""

import pickle
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from oracles import settings_of, states, succeeded
from training import EPOCHS, final_loss, loss_of, second_chances, train, train_with_checkpoints

import upswing
from upswing.history import events
from upswing.pruners import GPPruner, NopPruner, PatientPruner
from upswing.samplers import PartialFixedSampler

SHORT = "would not finish a trial"


def spend(objective=train, runs=5, seed=0, n_jobs=None, **options):
    study = upswing.create_study(seed=seed, **options)
    study.optimize(objective, max_cost=runs * EPOCHS, n_jobs=n_jobs)
    return study


def test_planning_finds_far_more_than_whole_runs_for_the_same_cost():
    planned = [spend(runs=4, seed=seed) for seed in range(4)]
    whole = [spend(runs=4, seed=seed, pruner=NopPruner()) for seed in range(4)]
    assert all(study.total_cost <= 4 * EPOCHS for study in planned)
    losses = [np.mean([study.best_value for study in each]) for each in (planned, whole)]
    assert losses[0] < losses[1] / 3


def test_a_second_chance_has_the_setting_of_a_pruned_trial_and_pays_only_for_the_rest():
    study = spend(train_with_checkpoints)
    assert second_chances(study)
    for trial in second_chances(study):
        earlier = trial.resumed_from
        assert (earlier.state.name, earlier.params) == ("PRUNED", trial.params)
        assert min(trial.intermediate_values) == earlier.last_step + 1
    assert study.total_cost <= 5 * EPOCHS


def test_one_line_says_why_the_loop_ends_early(log):
    study = spend(runs=1.5)
    assert (len(study.trials), log.text.count(SHORT)) == (1, 1)
    log.clear()
    study.optimize(train, n_trials=2, max_cost=99 * EPOCHS)
    assert SHORT not in log.text


def test_a_study_that_is_split_into_calls_has_the_same_trials(sqlite_url):
    whole = spend(runs=3)
    upswing.create_study(storage=sqlite_url, seed=0)
    for _ in whole.trials:
        study = upswing.load_study(storage=sqlite_url)
        study.optimize(train, max_cost=3 * EPOCHS, callbacks=[lambda study, _: study.stop()])
    assert (settings_of(study), states(study)) == (settings_of(whole), states(whole))


def test_threads_keep_the_budget_and_finish_a_good_setting():
    study = spend(runs=10, n_jobs=3)
    resumed = [trial.resumed_from.number for trial in second_chances(study)]
    assert resumed
    assert len(set(resumed)) == len(resumed)
    assert study.total_cost <= 10 * EPOCHS
    assert study.best_value < 0.01


def test_the_last_whole_run_waits_for_the_cheap_trials_that_are_running():
    asked = []

    def ask_the_planner(trial, epoch):
        if trial.number == 3:
            history = trial.study.snapshot().history
            allowance = upswing.planner.Allowance(cost=1.05 * EPOCHS, workers=2)
            asked.append(upswing.planner.assign(history, allowance, 1, True))

    study = upswing.create_study(seed=0)
    stop = upswing.MaxTrialsCallback(4, None)
    objective = partial(train, after_epoch=ask_the_planner)
    study.optimize(objective, max_cost=9 * EPOCHS, callbacks=[stop])
    ask_the_planner(SimpleNamespace(number=3, study=study), None)
    while_it_ran, afterwards = asked
    assert (while_it_ran, afterwards.rung) == (None, 1)


class Clock:
    """Time in which an epoch takes a second, and nothing else takes any."""

    def __init__(self, monkeypatch):
        self.seconds = 0
        monkeypatch.setattr("upswing.study.loop.time", SimpleNamespace(monotonic=self.read))
        for module in ("ask", "tell"):
            monkeypatch.setattr(f"upswing.study.{module}.now", self.now)

    def read(self):
        return self.seconds

    def now(self):
        return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=self.seconds)

    def tick(self, *_):
        self.seconds += 1


@pytest.mark.parametrize("runs", [4, 6.3])
def test_a_timeout_is_kept_and_the_leader_is_finished(monkeypatch, runs):
    clock = Clock(monkeypatch)
    study = upswing.create_study(seed=0)
    study.optimize(partial(train, after_epoch=clock.tick), timeout=runs * EPOCHS)
    assert clock.seconds <= runs * EPOCHS
    assert len(study.trials) > 2 * runs
    assert study.best_value <= min(final_loss(trial.params) for trial in study.trials) + 0.005


def test_several_workers_leave_the_time_for_a_last_round_of_whole_runs(monkeypatch):
    clock = Clock(monkeypatch)
    study = upswing.create_study(seed=0)
    study.optimize(partial(train, after_epoch=clock.tick), n_trials=1)
    for _ in range(3):  # Cheap trials have shown their price.
        study.optimize(partial(train, after_epoch=clock.tick), n_trials=4, timeout=1.9 * EPOCHS)

    def rung(runs):
        allowance = upswing.planner.Allowance(seconds=runs * EPOCHS, workers=4)
        return upswing.planner.assign(study.snapshot().history, allowance, 1, True).rung

    assert rung(1.9) < rung(1.2) == 1


def test_an_objective_that_never_asks_whether_to_stop_keeps_the_budget():
    def deaf(trial):
        loss = loss_of(trial)
        for epoch in range(EPOCHS):
            trial.report(loss + 1 / (epoch + 1), epoch)
        trial.set_cost(EPOCHS)
        return loss + 1 / EPOCHS

    study = spend(deaf, runs=6)
    assert (states(study), second_chances(study)) == (["COMPLETE"] * 6, [])


def test_pruned_trials_that_have_no_cost_do_not_go_on_for_ever():
    def priced_at_the_end(trial):
        loss = loss_of(trial)
        for epoch in range(EPOCHS):
            trial.report(loss + 1 / (epoch + 1), epoch)
            if trial.should_prune():
                raise upswing.TrialPruned
        trial.set_cost(EPOCHS)
        return loss + 1 / EPOCHS

    study = spend(priced_at_the_end, runs=3.5)
    assert study.total_cost == 3 * EPOCHS


def test_a_patient_pruner_holds_the_default_one_back():
    study = spend(pruner=PatientPruner(GPPruner(), patience=2))
    assert states(study) == ["COMPLETE"] * 5  # Every curve keeps falling.


def test_a_second_chance_does_not_override_a_value_that_is_held_still():
    study = upswing.create_study(seed=0)
    study.optimize(train, max_cost=5 * EPOCHS, callbacks=[upswing.MaxTrialsCallback(9, None)])
    study.sampler = PartialFixedSampler({"y": 0.9}, study.sampler)
    study.optimize(train, max_cost=5 * EPOCHS)
    assert {trial.params["y"] for trial in study.trials[9:]} == {0.9}


def test_a_study_with_no_curves_and_no_fidelity_is_not_planned(spawn):
    code = """
        study = upswing.create_study()
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 5, timeout=99)
        print("upswing.planner.ladders" in sys.modules, *(t.system_attrs for t in study.trials))
    """
    output = succeeded(spawn(code))
    assert output.startswith("False")
    assert "rung" not in output


def test_an_interrupted_second_chance_goes_on_from_its_checkpoint():
    def interrupt(trial, epoch):
        if trial.resumed_from and epoch == 9:
            raise KeyboardInterrupt

    study = upswing.create_study(seed=0)
    with pytest.raises(KeyboardInterrupt):
        study.optimize(partial(train, saves=True, after_epoch=interrupt), max_cost=5 * EPOCHS)
    interrupted = study.trials[-1]
    study = pickle.loads(pickle.dumps(study))
    study.optimize(train_with_checkpoints, max_cost=5 * EPOCHS)
    rerun = study.trials[interrupted.number + 1]
    assert (rerun.resumed_from, rerun.state.name) == (interrupted, "COMPLETE")
    assert min(rerun.intermediate_values) == 10


def test_a_second_chance_has_all_its_attempts_if_it_loses_its_worker():
    def die(trial, epoch):
        if trial.resumed_from:
            raise SystemExit

    study = upswing.create_study(seed=0)
    for _ in range(4):
        with suppress(SystemExit):
            study.optimize(partial(train, after_epoch=die), max_cost=5 * EPOCHS)
    assert [trial.discarded for trial in study.trials[-4:]] == [True, True, True, False]
    assert study.trials[-4].resumed_from.state.name == "PRUNED"


def test_two_workers_that_choose_the_same_trial_resume_it_once(url, monkeypatch):
    before = second_chances(spend())[0]
    study = upswing.create_study(storage=url, seed=0)
    stop = upswing.MaxTrialsCallback(before.number, None)
    study.optimize(train, max_cost=5 * EPOCHS, callbacks=[stop])
    both_have_chosen = threading.Barrier(2, timeout=60)
    append = upswing.storages.RDBStorage.append

    def append_together(storage, study_id, log, start):
        if isinstance(log[0], events.TrialStarted):
            assert log[0].resumes == before.resumed_from.number
            both_have_chosen.wait()
        return append(storage, study_id, log, start)

    def work():
        options = {"max_cost": 5 * EPOCHS, "callbacks": [lambda study, _: study.stop()]}
        upswing.load_study(storage=url).optimize(train, **options)

    monkeypatch.setattr(upswing.storages.RDBStorage, "append", append_together)
    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    winner, loser = study.trials[before.number :]
    assert (winner.params, loser.resumed_from) == (before.params, None)
    assert loser.params != winner.params
    assert loser.state.is_finished()
