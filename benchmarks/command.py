"""`upswing run`: how well it tunes beside a loop in Python, and what watching a program costs.

python -m benchmarks.command search --data FOLDER [--seeds 8] [--jobs 3]
python -m benchmarks.command watching
"""

import argparse
import contextlib
import io
import json
import os
import pty
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from joblib import Parallel, delayed

import upswing
from benchmarks import records
from benchmarks.curves import SUITES, TASKS, runs
from benchmarks.curves.tasks import Training
from benchmarks.duels import Curve, Duels
from benchmarks.markdown import Row
from upswing.cli import main as command_line

BUDGET = 10
"""In whole runs."""
SECONDS_A_RUN = 2.0

REPLAY = """
import json, socket, sys, time
with socket.socket(socket.AF_UNIX) as table:
    table.connect("table")
    table.sendall(json.dumps(dict(word.split("=") for word in sys.argv[2:])).encode() + b"\\n")
    losses = json.loads(table.makefile().readline())
for epoch, loss in enumerate(losses):
    time.sleep(float(sys.argv[1]))
    print(f"epoch {epoch} val_loss={loss}")
print("Saved checkpoint")
"""

CAMPAIGN = """
parameters.x = { low = 0, high = 1 }
objectives.loss = { direction = "minimize", pattern = 'val_loss=(\\S+)' }
"""

# The first trials are quick and good. The others are hopeless, and are looked at seldom.
HOPELESS = """
import os, signal, sys, time
x, is_first = float(sys.argv[1]), int(os.environ["UPSWING_TRIAL"]) < 4
signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"stopped {time.time()}"))
time.sleep(0 if is_first else 4 + x)
for epoch in range(1, 17):
    time.sleep(0 if is_first else 0.7)
    print(f"{time.time()} val_loss={1 / epoch + x + (0 if is_first else 10)}")
"""

# Ten lines a second, of which every so many has a value.
STEADY = """
import os, sys, time
is_first = os.environ["UPSWING_TRIAL"] == "0"
for k in range(1600):
    print(f"step {k} val_loss={1 / (k + 1)}" if k % int(sys.argv[1]) == 0 else f"step {k} lr=0.1")
    time.sleep(0 if is_first else 0.1)
"""

FLOOD = """
import sys
filler = (b"x" * 79 + sys.argv[2].encode().replace(b"n", b"\\n")) * 12_500
for k in range(int(sys.argv[1])):
    sys.stdout.buffer.write(filler + (b"\\nval_loss=%d\\n" % k if k % 500 == 499 or not k else b""))
"""


def campaign_of(training: Training) -> str:
    lines = ['cost = "steps"', "[parameters]"]
    for name, domain in training.space.items():
        if isinstance(domain, list):
            entry = f"choices = {json.dumps(domain)}"
        else:
            entry = f"low = {domain.low}, high = {domain.high}, log = {json.dumps(domain.log)}"
            entry += ', type = "int"' if domain.is_integer else ""
        lines.append(f'"{name}" = {{ {entry} }}')
    keep = "best" if training.keeps_best else "last"
    objective = f"direction = 'minimize', pattern = 'val_loss=(\\S+)', keep = '{keep}'"
    return "\n".join([*lines, "[objectives]", f"loss = {{ {objective} }}"])


def serve(table: socket.socket, training: Training) -> None:
    """Give each script the losses of its setting, so that it need not load the task itself."""
    with contextlib.suppress(OSError):
        while True:
            with table.accept()[0] as script, script.makefile() as question:
                texts = json.loads(question.readline())
                params = {
                    name: text if isinstance(training.space[name], list) else json.loads(text)
                    for name, text in texts.items()
                }
                losses = list(map(float, training.train(params)[0]))
                script.sendall(json.dumps(losses).encode() + b"\n")


def by_command(task: str, seed: int, data: Path) -> tuple[Curve, float]:
    """Each new best, by the steps that were printed; and the share of those that came too late."""
    training = TASKS[task].training(seed, data)
    upswing.logging.set_verbosity(upswing.logging.ERROR)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        socket.socket(socket.AF_UNIX) as table,
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
    ):
        table.bind("table")
        table.listen()
        threading.Thread(target=serve, args=(table, training), daemon=True).start()
        Path("c.toml").write_text(campaign_of(training))
        script = [sys.executable, "-S", "-c", REPLAY.replace("{", "{{").replace("}", "}}")]
        script += [str(SECONDS_A_RUN / training.steps), *(f"{n}={{{n}}}" for n in training.space)]
        options = ["--max-cost", str(BUDGET * training.steps), "--seed", str(seed)]
        sys.argv = ["upswing", "run", "c.toml", *options, "--", *script]
        try:
            command_line()
        except SystemExit as end:
            if end.code:
                raise RuntimeError(end.code) from None
        curve: list[tuple[float, float]] = []
        spent = 0
        late = 0
        for trial in upswing.load_study(storage="sqlite:///c.db").trials:
            steps = Path(f"c.runs/c/{trial.number}/stdout.txt").read_text().count("val_loss")
            spent += steps
            late += steps - trial.system_attrs.get("pruned", {"step": steps})["step"]
            if trial.state.name == "COMPLETE" and (not curve or trial.value < curve[-1][1]):
                curve.append((spent / training.steps, trial.value))
        return curve, late / spent


def duel(task: str, seed: int, data: Path) -> tuple[tuple[str, Curve, Curve, float], float]:
    in_python = runs.run("upswing", task, seed, data, budget=BUDGET)["curve"]
    curve, late = by_command(task, seed, data)
    return (task, curve, in_python, BUDGET), late


def search(data: Path, seeds: int, jobs: int) -> Iterator[Row]:
    tasks = [task.name for task in SUITES["confirming"] if task.kind in ("lcbench", "taskset")]
    calls = (delayed(duel)(task, seed, data.absolute()) for task in tasks for seed in range(seeds))
    pairs, late = zip(*Parallel(jobs)(calls), strict=True)
    duels = Duels.of(pairs)
    yield {
        "Against": "The same loop in Python",
        "Tasks": len(tasks),
        "Pairs of studies": len(duels),
        "Share won": duels.won,
        "Steps after the one that was pruned, %": 100 * statistics.mean(late),
    }


@contextlib.contextmanager
def started(script: str, *words: str, **options: int) -> Iterator[tuple[subprocess.Popen, Path]]:
    """The command on a terminal, in a folder of its own."""
    ours, theirs = pty.openpty()

    def drain() -> None:
        with contextlib.suppress(OSError):
            while os.read(ours, 1 << 16):
                pass

    threading.Thread(target=drain, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "c.toml").write_text(CAMPAIGN)
        Path(folder, "script.py").write_text(script)
        flags = [f"--{name}={value}" for name, value in options.items()]
        program = [sys.executable, "-S", "script.py", *words, "{x}"]
        command = [sys.executable, "-m", "upswing", "run", "c.toml", *flags, "--", *program]
        terminal = {"stdout": theirs, "stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
        with subprocess.Popen(command, cwd=folder, **terminal) as process:
            os.close(theirs)
            try:
                yield process, Path(folder)
            finally:
                process.terminate()


def delays() -> list[float]:
    """Seconds from the line that a trial was pruned for, to its SIGTERM."""
    with started(HOPELESS, jobs=8, trials=28, seed=0) as (process, folder):
        process.wait()
        found = []
        for trial in upswing.load_study(storage=f"sqlite:///{folder}/c.db").trials[4:]:
            output = folder / f"c.runs/c/{trial.number}"
            lines = (output / "stdout.txt").read_text().splitlines()
            printed = float(lines[trial.system_attrs["pruned"]["step"] - 1].split()[0])
            found.append(float((output / "stderr.txt").read_text().split()[1]) - printed)
        return found


def share_of_a_core(lines_a_value: int, seconds: float = 15) -> float:
    """Of the command and its helper processes, once eight jobs are under way."""
    with started(STEADY, str(lines_a_value), jobs=8, seed=0) as (process, _):
        time.sleep(18)
        command = psutil.Process(process.pid)
        scripts = [each for each in command.children() if "script.py" in each.cmdline()]
        if len(scripts) != 8:
            raise RuntimeError(f"{len(scripts)} jobs are running.")
        watchers = [command, *(each for each in command.children() if each not in scripts)]
        before = sum(sum(each.cpu_times()[:2]) for each in watchers)
        time.sleep(seconds)
        return (sum(sum(each.cpu_times()[:2]) for each in watchers) - before) / seconds


def peak_megabytes(megabytes: int, line_end: str) -> float:
    with started(FLOOD, str(megabytes), line_end, trials=1) as (process, folder):
        usage = os.wait4(process.pid, 0)[2]
        if upswing.load_study(storage=f"sqlite:///{folder}/c.db").best_value != megabytes - 1:
            raise RuntimeError("The last value was not read.")
        return usage.ru_maxrss / 1e3


def watching() -> Iterator[Row]:
    found = delays()
    figures = {
        "From a line to SIGTERM, with eight jobs: median, ms": 1000 * statistics.median(found),
        f"The same: longest of {len(found)}, ms": 1000 * max(found),
        "Watching eight jobs that give a value a second, % of a core": 100 * share_of_a_core(10),
        "The same, with ten values a second, % of a core": 100 * share_of_a_core(1),
        "Peak memory with a log of 1 MB, MB": peak_megabytes(1, "n"),
        "With a log of 2 GB, MB": peak_megabytes(2000, "n"),
        "With a log of 2 GB in lines of 500 MB, MB": peak_megabytes(2000, "x"),
    }
    for what, figure in figures.items():
        yield {"What": what, "Measured": figure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["search", "watching"])
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--jobs", type=int, default=3, help="studies at once; keep a core idle")
    args = parser.parse_args()
    upswing.logging.set_verbosity(upswing.logging.ERROR)
    rows = watching() if args.part == "watching" else search(args.data, args.seeds, args.jobs)
    records.keep(f"command-{args.part}", rows)


if __name__ == "__main__":
    main()
