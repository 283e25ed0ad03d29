"""The recipe for Slurm, on a one-node cluster that these tests start for themselves.

They need root, Debian's slurmctld, slurmd, slurm-client and munge, and UPSWING_TEST_SLURM=1.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from oracles import states, succeeded, until

import upswing

pytestmark = pytest.mark.skipif(
    not os.environ.get("UPSWING_TEST_SLURM"), reason="Set UPSWING_TEST_SLURM=1 to start a Slurm."
)

SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""
CAMPAIGN = r"""
parameters.x = { low = 0, high = 1 }
objectives.loss = { direction = "minimize", pattern = 'val_loss=(\S+)' }
"""
# The first trial waits after its third epoch, and the third diverges. Both save on SIGTERM.
TRAIN = """
import os, pathlib, signal, sys, time
x, saved = float(sys.argv[1]), pathlib.Path(sys.argv[2], "epoch")
trial = os.environ["UPSWING_TRIAL"]
def save(*_):
    time.sleep(0.5)
    saved.write_text(str(epoch + 1))
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
for epoch in range(int(saved.read_text()) if saved.exists() else 0, 8):
    print(f"epoch {epoch} val_loss={'nan' if trial == '2' else x + 1 / (epoch + 1)}")
    if epoch == 2 and trial in "02":
        pathlib.Path("waiting").touch()
        time.sleep(600)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answer(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.split()


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        host = socket.gethostname().partition(".")[0]
        ports = [free_port(), free_port()]
        (folder / "slurm.conf").write_text(SLURM.format(host=host, folder=folder, ports=ports))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*words):
            stack.callback(stack.enter_context(subprocess.Popen(words)).terminate)

        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: answer("sinfo", "--noheader", "--format=%t") == ["idle"])
        yield


@pytest.fixture
def run(command, tmp_path):
    """The command, once its first job is under way."""
    (tmp_path / "c.toml").write_text(CAMPAIGN)
    (tmp_path / "train.py").write_text(TRAIN)
    program = ["srun", "--unbuffered", sys.executable, "train.py", "{x}", "{checkpoint_dir}"]
    process = command("run", "c.toml", "--trials", 3, "--", *program)
    until((tmp_path / "waiting").exists)
    return process


def jobs():
    return answer("squeue", "--noheader", "--format=%i")


def test_a_cancelled_job_goes_on_from_its_checkpoint_and_a_pruned_one_saves(run, tmp_path):
    subprocess.run(["scancel", *jobs()], check=True)
    succeeded(run)
    study = upswing.load_study(storage=f"sqlite:///{tmp_path / 'c.db'}")
    assert states(study) == ["FAIL", "COMPLETE", "PRUNED", "COMPLETE"]
    cancelled, again, pruned, _ = study.trials
    assert again.params == cancelled.params
    assert list(again.intermediate_values) == [4, 5, 6, 7, 8]
    assert (pruned.checkpoint_dir / "epoch").read_text() == "3"
    until(lambda: not jobs())


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGKILL])
def test_no_job_outlives_the_command(run, cause):
    assert jobs()
    run.send_signal(cause)
    until(lambda: not jobs())
