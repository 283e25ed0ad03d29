"""``upswing run`` on scripts that train, and know nothing of Upswing."""

import contextlib
import os
import pty
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from commands import MAIN, rows_of
from oracles import is_gone, states, until

import upswing

CAMPAIGN = r"""
cost = "steps"
parameters.x = { low = 0, high = 1, baseline = 0.5 }
objectives.loss = { direction = "minimize", pattern = 'val_loss=(\S+)' }
"""
# It saves only when it is told to stop, and does not flush its output.
TRAIN = """
import pathlib, signal, sys, time
x, saved = float(sys.argv[1]), pathlib.Path(sys.argv[2], "epoch")
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
for epoch in range(int(saved.read_text()) if saved.exists() else 0, 16):
    time.sleep(0.03)
    print(f"epoch {epoch} val_loss={(x - 0.3) ** 2 + 1 / (epoch + 1)}")
    if stops:
        saved.write_text(str(epoch + 1))
        break
print("Saved checkpoint")
"""


@pytest.fixture(autouse=True)
def campaign(tmp_path):
    (tmp_path / "c.toml").write_text(CAMPAIGN)
    return tmp_path / "c.toml"


def stored(tmp_path, name="c.db"):
    return upswing.load_study(storage=f"sqlite:///{tmp_path / name}")


def shell(script):
    return ["--", "sh", "-c", script, "sh", "{x}"]


def test_runs_are_stopped_early_go_on_from_their_checkpoints_and_keep_to_the_budget(cli, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    program = [sys.executable, "-S", "train.py", "{x}", "{checkpoint_dir}"]
    output, remarks = cli("run", "c.toml", "--max-cost", 96, "--seed", 0, "--", *program)
    trials = stored(tmp_path).trials
    printed = [(tmp_path / f"c.runs/c/{t.number}/stdout.txt").read_text() for t in trials]
    assert [trial.cost for trial in trials] == [text.count("val_loss") for text in printed]
    assert sum(trial.cost for trial in trials) <= 96
    assert all(text.endswith("Saved checkpoint\n") for text in printed)
    resumed = [t for t in trials if t.resumed_from and t.state.name == "COMPLETE"]
    assert resumed
    for trial in trials:
        x = trial.params["x"]
        assert trial.intermediate_values == pytest.approx(
            {step: (x - 0.3) ** 2 + 1 / step for step in trial.intermediate_values}
        )
        assert (trial.last_step == 16) == (trial.state.name == "COMPLETE")
    assert all(min(t.intermediate_values) == t.resumed_from.last_step + 1 for t in resumed)
    assert abs(float(rows_of(output)[0]["x"]) - 0.3) < 0.1
    assert "against 0.1025 for the baseline" in remarks


# Trial 0 is good. Any other diverges, and waits for its end after three steps.
HOPELESS = """
if [ $UPSWING_TRIAL = 0 ]; then for k in 8 7 6 5 4 3 2 1; do echo val_loss=0.$k; done; exit; fi
trap "$2" TERM; for k in nan nan nan; do echo val_loss=$k; done
for k in $(seq 50); do sleep 0.02; done
"""


@pytest.mark.parametrize(
    ("trap", "options", "state"),
    [
        ("", ["--grace", 0.1], "PRUNED"),
        ("echo val_loss=8; exit 0", [], "PRUNED"),
        ("for k in 5 4 3 2 0; do echo val_loss=$k; done; exit 0", [], "COMPLETE"),
        ("exit 1", ["--no-prune"], "COMPLETE"),
    ],
)
def test_a_stopped_run_counts_only_if_it_came_to_its_end(cli, tmp_path, trap, options, state):
    cli("run", "c.toml", "--trials", 2, *options, *shell(HOPELESS + "echo val_loss=1 end"), trap)
    assert states(stored(tmp_path)) == ["COMPLETE", state]
    has_ended = "end" in (tmp_path / "c.runs/c/1/stdout.txt").read_text()
    assert has_ended == ("--no-prune" in options)


@pytest.mark.skipif(not shutil.which("stdbuf"), reason="There is no stdbuf.")
def test_a_c_programs_buffered_lines_are_seen_while_it_runs(cli, tmp_path):
    script = (
        "(echo val_loss=$1; until grep -q . c.runs/c/0/stdout.txt; do sleep 0.01; done) | cut -f1"
    )
    cli("run", "c.toml", "--trials", 1, "--timeout", 20, *shell(script))
    assert stored(tmp_path).best_value == 0.5


def test_a_wrong_pattern_costs_one_run_whose_log_is_read_again(cli, tmp_path, campaign):
    script = (
        "echo $1 >>runs; for k in 3 1 2; do echo Epoch 7, lr 0.1, val/loss: $k$1; done; echo Saved"
    )

    def run(pattern, trials=3, more=""):
        campaign.write_text(CAMPAIGN.replace(r"val_loss=(\S+)'", f"{pattern}'{more}"))
        return cli("run", "c.toml", "--trials", trials, *shell(script))[1]

    complaint = run(r"val_loss=(\S+)")
    assert "came closest:\n    Epoch 7, lr 0.1, val/loss: 20.5" in complaint
    assert "Nothing was run" in run(r"val-loss: (\S+)")
    advised = complaint.partition("write pattern = '")[2].partition("'")[0]
    run(advised, trials=1)
    [trial] = stored(tmp_path).trials
    assert (trial.value, trial.cost, trial.intermediate_values) == (
        20.5,
        3,
        {1: 30.5, 2: 10.5, 3: 20.5},
    )
    run(advised, trials=1, more=", keep = 'best'")
    assert stored(tmp_path).best_value == 10.5
    assert (tmp_path / "runs").read_text() == "0.5\n"


def test_a_script_that_is_mended_is_run_again(cli, tmp_path):
    for line in ("echo done", "echo val_loss=$1"):
        (tmp_path / "train.sh").write_text(line)
        cli("run", "c.toml", "--trials", 2, "--", "sh", "train.sh", "{x}")
    assert states(stored(tmp_path)) == ["FAIL", "COMPLETE", "COMPLETE"]
    assert stored(tmp_path).trials[1].params == {"x": 0.5}


@pytest.mark.parametrize(
    ("devices", "seen"), [("4,5,6", {"4", "5", "6"}), ("0+1,2+3", {"0,1", "2,3"})]
)
def test_a_device_has_one_job_and_is_free_only_when_its_daemons_have_gone(
    cli, tmp_path, devices, seen
):
    script = """exec 9>"gpu$CUDA_VISIBLE_DEVICES"; flock -n 9 || exit 1
        (setsid sleep 600 &); sleep 0.1; echo val_loss=$1"""
    cli("run", "c.toml", "--trials", 7, "--devices", devices, *shell(script))
    assert states(stored(tmp_path)) == ["COMPLETE"] * 7
    assert {path.name[3:] for path in tmp_path.glob("gpu*")} == seen


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--devices", "0-3"], "--devices: '0-3' is no GPU's number"),
        (["--devices", "0,1", "--jobs", 3], "list it twice"),
        (["--devices", "0,0"], "objectives.loss.file: several jobs would write m.csv at once"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(cli, tmp_path, campaign, options, cause):
    campaign.write_text(CAMPAIGN.replace("pattern =", "file = 'm.csv', pattern ="))
    assert cause in cli("run", "c.toml", *options, *shell("echo"))[1]
    assert list(tmp_path.iterdir()) == [campaign]


def test_a_dry_run_shows_the_first_commands_and_leaves_nothing(cli, tmp_path, campaign):
    output, _ = cli("run", "c.toml", "--dry-run", "--devices", "2,3", *shell("touch a{trial}"))
    lines = list(map(shlex.split, output.splitlines()))
    assert lines[0] == ["CUDA_VISIBLE_DEVICES=2", "sh", "-c", "touch a0", "sh", "0.5"]
    assert len({line[-1] for line in lines}) == 3
    assert list(tmp_path.iterdir()) == [campaign]


def test_a_terminal_shows_each_job_and_ctrl_c_leaves_time_to_save(spawn, tmp_path):
    script = """[ $UPSWING_TRIAL -lt 2 ] && exec echo val_loss=$((2 - UPSWING_TRIAL))
        trap 'sleep 0.2; touch $UPSWING_CHECKPOINT_DIR/saved; exit 0' TERM
        echo val_loss=0.25; echo val_loss=0.125; while :; do sleep 0.02; done"""
    ours, theirs = pty.openpty()
    options = {"stderr": theirs, "env": os.environ | {"TERM": "xterm", "COLUMNS": "120"}}
    run = spawn(MAIN, "run", "c.toml", "--devices", "6,7", *shell(script), **options)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        while b"against 2 for the baseline" not in shown or shown[-600:].count(b"0.125") < 2:
            shown += terminal.read(1 << 16)
        run.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):
            while terminal.read(1 << 16):
                pass
    assert all(words in shown for words in (b"GPU 6", b"GPU 7", b"step 2", b"2 complete"))
    assert run.wait(60) == 130
    trials = stored(tmp_path).trials[2:]
    assert [(t.state.name, (t.checkpoint_dir / "saved").exists()) for t in trials] == [
        ("FAIL", True)
    ] * 2


def test_the_terminal_is_redrawn_while_trials_are_logged(spawn):
    """The display and the log each take two locks, and must not wait for each other."""
    ours, theirs = pty.openpty()
    code = "import upswing.cli.watching; upswing.cli.watching._REDRAW = 0.001\n"
    code += f"upswing.logging.set_verbosity(20)\n{MAIN}"
    options = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    run = spawn(
        code, "run", "c.toml", "--trials", 12, "--jobs", 3, *shell("echo val_loss=$1"), **options
    )
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while terminal.read(1 << 16):
            pass
    assert run.wait(60) == 0


def test_a_run_that_a_scheduler_stops_along_with_the_command_is_not_complete(command, tmp_path):
    script = """trap 'sleep 0.05; exit 0' TERM; echo val_loss=3; echo val_loss=2; echo $$ >>pids
        while :; do sleep 0.01; done"""
    run = command("run", "c.toml", "--jobs", 2, *shell(script))
    pids = tmp_path / "pids"
    until(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    for pid in [run.pid, *map(int, pids.read_text().split())]:
        os.kill(pid, signal.SIGTERM)
    assert run.wait(60) == 130
    assert states(stored(tmp_path)) == ["FAIL"] * 2


def test_after_kill_9_no_process_keeps_a_device_and_no_trial_shows_as_running(command, tmp_path):
    script = (
        "trap '' TERM; (setsid sh -c 'echo $$ >>pids; exec sleep 600' &); echo $$ >>pids; sleep 600"
    )
    run = command("run", "c.toml", "--devices", "0", *shell(script))
    pids = tmp_path / "pids"
    until(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    run.kill()
    until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))
    until(lambda: states(stored(tmp_path)) == ["FAIL"])


EXAMPLES = {
    "tune": "train.py --lr {lr} --hidden {hidden:spread} --out {checkpoint_dir} --epochs 3",
    "tune_hydra": "train_hydra.py model.hidden={hidden} optim.name={optimiser} optim.lr={lr} "
    "optim.momentum={momentum} hydra.run.dir={checkpoint_dir} epochs=3",
    "tune_yaml": "train_yaml.py {config}",
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_scripts_are_tuned_as_they_are(cli, tmp_path, monkeypatch, name):
    folder = tmp_path / "my work, 2"
    shutil.copytree(Path(__file__).parents[2] / "examples/scripts", folder)
    monkeypatch.chdir(folder)
    template = folder / "template.yaml"
    template.write_text(template.read_text().replace("48", "3"))
    options = ["--template", template] if name == "tune_yaml" else []
    program = [sys.executable, *EXAMPLES[name].split()]
    cli("run", f"{name}.toml", "--trials", 2, "--devices", "0,1", *options, "--", *program)
    trials = stored(folder, f"{name}.db").trials
    assert [(t.state.name, t.last_step) for t in trials] == [("COMPLETE", 3)] * 2
    assert trials[0].value != trials[1].value
