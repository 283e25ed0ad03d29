"""Checkpoint folders, and the chains of trials that share them."""

import pickle
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from oracles import opened
from training import EPOCHS, second_chances, train_with_checkpoints

import upswing
from upswing.distributions import FloatDistribution
from upswing.integration import from_optuna, to_optuna
from upswing.trial import FixedTrial


def save(trial):
    x = trial.suggest_float("x", 0, 1)
    (trial.checkpoint_dir / "model").write_text(repr(x))
    return x


def interrupt(study, objective=save):
    def cut_short(trial):
        objective(trial)
        raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        study.optimize(cut_short, 1)


def links(study, shift=0):
    return [(t.number - shift, t.resumed_from.number - shift) for t in second_chances(study)]


def test_nothing_is_made_until_it_is_asked_for(tmp_path):
    study = opened(None)
    study.optimize(lambda trial: 0, 2)
    assert (study.clear_checkpoints(), list(tmp_path.iterdir())) == (0, [])
    assert study.trials[1].checkpoint_dir.is_relative_to(tmp_path / "upswing-checkpoints")


@pytest.mark.parametrize("name", ["../../up", "/etc", "a\\b:c*?", "..", "名前", "x" * 512, "CON"])
def test_any_name_stays_under_the_root(name, tmp_path):
    folder = upswing.create_study(study_name=name).ask().checkpoint_dir
    assert folder.is_dir()
    assert folder.resolve().parents[1] == tmp_path / "upswing-checkpoints"


def test_no_two_studies_share_a_folder(storage):
    folders = [opened(None, seed=0).ask().checkpoint_dir for _ in range(2)]
    for _ in range(2):
        folders.append(opened(storage, seed=0).ask().checkpoint_dir)
        copies = upswing.storages.InMemoryStorage()
        upswing.copy_study(from_study_name="s", from_storage=storage, to_storage=copies)
        folders.append(opened(copies).trials[0].checkpoint_dir)
        upswing.delete_study(study_name="s", storage=storage)
    assert len(set(folders)) == 6


def test_checkpoints_move_with_their_sqlite_file(tmp_path):
    (tmp_path / "old").mkdir()
    opened("sqlite:///old/study.db").optimize(save, 2)
    (tmp_path / "old").rename(tmp_path / "new")
    best = opened("sqlite:///new/study.db").best_trial
    assert (best.checkpoint_dir / "model").read_text() == repr(best.value)


def test_another_process_goes_on_after_a_worker_is_killed(url, spawn, tmp_path):
    code = """
        os.chdir("/")
        def objective(trial):
            (trial.checkpoint_dir / "model").write_text(repr(trial.suggest_float("x", 0, 1)))
            os.kill(os.getpid(), signal.SIGKILL)
        storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.1)
        sampler = upswing.samplers.RandomSampler()
        upswing.load_study(storage=storage, sampler=sampler).optimize(objective)
    """
    study = opened(url, checkpoint_root="shared disk")
    spawn(code, url).wait()
    while not second_chances(study):
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    [rerun] = second_chances(study)
    assert (rerun.checkpoint_dir / "model").read_text() == repr(rerun.params["x"])
    assert rerun.checkpoint_dir.is_relative_to(tmp_path / "shared disk")


def test_resuming_keeps_the_root_or_replaces_it(storage, tmp_path):
    opened(storage, checkpoint_root="first").optimize(save, 1)
    assert opened(storage).best_trial.checkpoint_dir.is_relative_to(tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "second")
    assert (opened(storage, checkpoint_root="second").best_trial.checkpoint_dir / "model").exists()
    with pytest.raises(TypeError, match="path of a folder"):
        opened(storage, checkpoint_root=3)
    Path("file").touch()
    with pytest.raises(ValueError, match="is a file"):
        opened(storage, checkpoint_root="file")


def test_a_worker_process_sees_the_chain():
    def objective(trial):
        earlier = trial.resumed_from
        trial.set_user_attr("seen", (earlier.number, earlier.checkpoint_dir, trial.checkpoint_dir))
        return float((trial.checkpoint_dir / "model").read_text())

    interrupt(study := opened(None))
    study.optimize(objective, 1, executor="process")
    first, second = study.trials
    assert second.user_attrs["seen"] == (0, first.checkpoint_dir, first.checkpoint_dir)
    assert second.value == first.params["x"]


def test_a_trial_outside_a_study_has_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    first, second = FixedTrial({"x": 0.5}), FixedTrial({"x": 0.5})
    save(first)
    assert (first.checkpoint_dir / "model").exists()
    assert (second.resumed_from, list(second.checkpoint_dir.iterdir())) == (None, [])


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_rerun_gets_the_checkpoint_only_if_it_keeps_its_setting(is_declared):
    study = opened(None, space={"x": FloatDistribution(0, 1)} if is_declared else None)
    interrupt(study)

    def look(trial, low):
        x = trial.suggest_float("x", low, 3)
        trial.set_user_attr("files", [path.name for path in trial.checkpoint_dir.iterdir()])
        return x

    for low in (0, 2):
        if is_declared:
            study.declare_space({"x": FloatDistribution(low, 3)})
        interrupt(study, lambda trial, low=low: look(trial, low))
    first, kept, changed = study.trials
    assert (kept.params, kept.user_attrs["files"]) == (first.params, ["model"])
    assert (changed.resumed_from, changed.user_attrs["files"]) == (None, [])


def test_clearing_spares_the_front_the_running_and_the_interrupted(storage):
    study = opened(storage, directions=["minimize", "minimize"])
    for values in ([0, 1], [2, 2], [1, 0], None):
        save(trial := study.ask())
        study.tell(trial, values)
    save(study.ask())
    interrupt(study)
    folders = [trial.checkpoint_dir for trial in study.trials]
    assert study.clear_checkpoints() == 2
    assert sorted(folders[0].parent.iterdir()) == [folders[k] for k in (0, 2, 4, 5)]
    assert all((folders[k] / "model").exists() for k in (0, 2, 4, 5))


def test_clearing_spares_the_folder_that_the_best_trial_took_over():
    study = opened(None)
    interrupt(study)
    study.optimize(lambda trial: 0, 1)
    study.optimize(lambda trial: save(trial) + 1, 2)
    assert study.clear_checkpoints() == 2
    assert (study.best_trial.checkpoint_dir / "model").exists()


def test_clearing_deletes_nothing_but_its_own_folders(tmp_path):
    study, other = opened(None), opened(None)
    other.optimize(save, 2)
    for value in (0, 1, 2):
        study.tell(study.ask(), value)
    (data := tmp_path / "data").mkdir()
    (data / "rows").touch()
    (study.trials[1].checkpoint_dir / "data").symlink_to(data)
    (linked := study.trials[2].checkpoint_dir).rmdir()
    linked.symlink_to(data)
    (notes := linked.parent / "notes").touch()
    assert study.clear_checkpoints() == 2
    assert (list(linked.parent.iterdir()), list(data.iterdir())) == ([notes], [data / "rows"])
    assert all((trial.checkpoint_dir / "model").exists() for trial in other.trials)


def test_exports_and_copies_keep_the_chain(sqlite_url):
    study = upswing.create_study(seed=0)
    study.optimize(train_with_checkpoints, max_cost=5 * EPOCHS)
    expected = links(study)
    assert expected
    column = study.trials_dataframe()["resumed_from"]
    assert list(column[pd.notna(column)].items()) == expected
    assert links(from_optuna(to_optuna(study))) == expected
    unpickled = pickle.loads(pickle.dumps(study))
    assert links(unpickled) == expected
    assert unpickled.best_trial.checkpoint_dir == study.best_trial.checkpoint_dir

    at_once, singly, only_reruns = opened(sqlite_url), opened(None), opened(None)
    for each in (at_once, singly):
        each.optimize(lambda trial: 1, 3)
    at_once.add_trials(study.trials)
    for trial in study.trials:
        singly.add_trial(trial)
    assert links(opened(sqlite_url), 3) == links(singly, 3) == expected
    assert second_chances(singly)[0].system_attrs["rerun_of"] == expected[0][1] + 3
    only_reruns.add_trial(second_chances(study)[-1])
    [alone] = only_reruns.trials
    assert (alone.resumed_from, "rerun_of" in alone.system_attrs) == (None, False)
    assert list(alone.checkpoint_dir.iterdir()) == []


def test_a_long_chain_is_copied_and_pickled_without_recursion():
    study = opened(None)
    for _ in range(400):
        interrupt(study, lambda trial: None)
    last = study.trials[-1]
    assert last.copy().chain is last.chain
    assert pickle.loads(pickle.dumps(last)).resumed_from.resumed_from.number == 397
    last.resumed_from.user_attrs["edited"] = True
    assert not study.trials[-2].user_attrs
