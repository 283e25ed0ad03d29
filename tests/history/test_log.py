"""A study is its log: whoever reads the log sees the same study."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from oracles import bowl, opened

import upswing
from upswing.history import History, Observation, events, now
from upswing.storages import InMemoryStorage
from upswing.trial import TrialState


def test_of_two_results_in_the_log_the_first_stands():
    storage = InMemoryStorage()
    study = opened(storage)
    study.ask()
    for value in (1.0, 0.0):
        storage.append(
            0, [events.TrialFinished(0, TrialState.COMPLETE, Observation((value,)), now())], 0
        )
    assert study.best_value == 1.0


def test_ctrl_c_half_way_through_an_event_loses_nothing(monkeypatch):
    study = upswing.create_study()
    trial = study.ask()
    with monkeypatch.context() as patch:

        def interrupt(*arguments):
            raise KeyboardInterrupt

        patch.setattr(History, "_end", interrupt)
        with pytest.raises(KeyboardInterrupt):
            study.tell(trial, 3.0)
    assert study.best_value == 3.0


def test_threads_can_share_a_study():
    study = upswing.create_study(seed=0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: study.optimize(bowl, 6), range(4)))
    assert len({trial.value for trial in study.trials}) == 24
    assert all(trial.value == bowl(trial) for trial in study.trials)


def test_a_study_resumes_only_on_request_and_on_its_own_terms():
    storage = InMemoryStorage()
    opened(storage, direction="maximize", seed=3)
    assert opened(storage).direction == "maximize"
    assert upswing.get_all_study_names(storage) == ["s"]
    with pytest.raises(upswing.exceptions.DuplicatedStudyError):
        upswing.create_study(storage=storage, study_name="s")
    with pytest.raises(ValueError, match="MAXIMIZE.*MINIMIZE"):
        opened(storage, direction="minimize")
    with pytest.raises(ValueError, match="seed=3.*seed=4"):
        opened(storage, seed=4)
