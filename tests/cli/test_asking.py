"""``upswing ask`` and ``upswing tell``."""

import json

import pytest
from commands import MAIN
from oracles import states, succeeded

import upswing

CAMPAIGN = """
cost = "hours"
[parameters]
kind = { choices = ["a", "b"], baseline = "a" }
x = { low = 0, high = 1 }
y = { low = 0, high = 1, when = "kind == 'b'" }
[objectives]
loss = { direction = "minimize", error = "sd" }
[outcomes]
mass = { max = 5 }
"""


@pytest.fixture(autouse=True)
def campaign(tmp_path):
    (tmp_path / "c.toml").write_text(CAMPAIGN)


def stored(tmp_path):
    return upswing.load_study(storage=f"sqlite:///{tmp_path / 'c.db'}")


def test_results_errors_costs_and_failures_are_stored(cli, tmp_path):
    asked = list(map(json.loads, cli("ask", "c.toml", "-n", 5)[0].splitlines()))
    told = [
        ["loss=0.25", "sd=0.02", "Mass=>3", "hours=2"],
        ["loss=-1e-3+/-0.5", "--cost", 3],
        ["--failed", "hours=4"],
        ["loss=nan"],
        ["loss=failed", "mass=1"],
    ]
    for number, words in enumerate(told):
        assert "Error" not in cli("tell", "c.toml", number, *words)[1]
    study = stored(tmp_path)
    assert asked == [{"number": t.number, "params": t.params} for t in study.trials]
    assert states(study) == ["COMPLETE"] * 2 + ["FAIL"] * 3
    assert [trial.cost for trial in study.trials] == [2, 3, 4, None, None]
    assert [trial.measurements for trial in study.trials[:2]] == [
        {"loss": upswing.Measurement(0.25, 0.02), "mass": upswing.Measurement(3, None, "at least")},
        {"loss": upswing.Measurement(-1e-3, 0.5)},
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([1, "los=1"], "Did you mean 'loss'?"),
        ([1, "loss=low"], "loss: 'low' is not a number"),
        ([1, "loss="], "loss: "),
        ([1, "loss=1", "loss=2"], "twice"),
        ([1, "mass=1"], "Give loss=VALUE"),
        ([1, "loss=1", "hours=-1"], "cost"),
        ([2, "loss=1"], "No trial 2 has started"),
        ([0, "loss=1"], "already finished"),
    ],
)
def test_a_bad_tell_names_its_cause_and_changes_nothing(cli, tmp_path, words, cause):
    cli("ask", "c.toml", "-n", 2)
    cli("tell", "c.toml", 0, "loss=0.5")
    assert cause in cli("tell", "c.toml", *words)[1].partition("Error: ")[2]
    assert [(t.state.name, t.value) for t in stored(tmp_path).trials] == [
        ("COMPLETE", 0.5),
        ("RUNNING", None),
    ]


WORKER = f"""
import contextlib, io, json, upswing.cli
def call(*words):
    sys.argv[1:] = map(str, words)
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        try:
            {MAIN}
        except SystemExit as end:
            assert not end.code, end.code
    return output.buffer.getvalue()
print("ready", flush=True)
input()
for _ in range(2):
    asked = json.loads(call("ask", "c.toml"))
    call("tell", "c.toml", asked["number"], f"loss={{asked['params']['x']}}", "mass=0")
"""


def test_workers_that_start_at_once_get_a_trial_each_and_lose_no_result(spawn, tmp_path):
    workers = [spawn(WORKER) for _ in range(3)]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 3
    for worker in workers:
        print(file=worker.stdin, flush=True)
    for worker in workers:
        succeeded(worker)
    trials = stored(tmp_path).trials
    assert [trial.value for trial in trials] == [trial.params["x"] for trial in trials]
    assert states(stored(tmp_path)) == ["COMPLETE"] * 6
    assert len({trial.value for trial in trials[:3]}) == 3
    assert sum("baseline" in trial.system_attrs for trial in trials) == 1
