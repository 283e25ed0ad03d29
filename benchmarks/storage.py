"""How fast studies are stored, how they scale, and that they survive being killed.

python -m benchmarks.storage rate size workers
python -m benchmarks.storage kills --url URL [--restart "COMMAND"]
"""

import argparse
import heapq
import importlib
import logging
import multiprocessing
import random
import shlex
import sqlite3
import subprocess
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import upswing
from benchmarks import records
from benchmarks.markdown import Row
from benchmarks.paper import problems
from upswing.storages.sql.dialects import has_safe_wal

_SPAWN, _FORK = map(multiprocessing.get_context, ("spawn", "fork"))


def five(trial: Any) -> float:
    return sum(trial.suggest_float(f"x{k}", 0, 1) for k in range(5))


def opened(library: str, url: str, name: str = "s") -> Any:
    module = importlib.import_module(library)
    module.logging.set_verbosity(logging.ERROR)
    sampler = module.samplers.RandomSampler()
    return module.create_study(storage=url, study_name=name, sampler=sampler, load_if_exists=True)


def rate(options: argparse.Namespace) -> Iterator[Row]:
    """Trials a second by the clock, since most of the time is spent waiting for the disk."""
    journal = "Write-ahead log" if has_safe_wal(sqlite3.sqlite_version_info) else "Rollback"
    for count in (1, 8):
        rates = []
        for library in ("upswing", "optuna"):
            with tempfile.TemporaryDirectory() as folder:
                opened(library, url := f"sqlite:///{folder}/s.db").optimize(five, 1)
                ready, done = _SPAWN.Barrier(count + 1), _SPAWN.Barrier(count + 1)
                workers = [_started(_SPAWN, _race, library, url, ready, done) for _ in range(count)]
                ready.wait()
                began = time.monotonic()
                done.wait()
                seconds = time.monotonic() - began
                for worker in workers:
                    worker.join()
                rates.append((len(opened(library, url).trials) - 1) / seconds)
        row = {"Journal": journal, "SQLite": sqlite3.sqlite_version, "Processes": count}
        yield row | {
            "Upswing, trials a second": rates[0],
            "Optuna": rates[1],
            "Ratio": rates[0] / rates[1],
        }


def size(options: argparse.Namespace) -> Iterator[Row]:
    """Every trial is really run. The log is built in memory and copied, to spare the disk."""
    study = opened("upswing", memory := upswing.storages.InMemoryStorage())
    for count in (1000, 100_000):
        study.optimize(five, count - study.n_counted)
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, _SPAWN) as fresh:
            url = f"sqlite:///{folder}/s.db"
            upswing.copy_study(from_study_name="s", from_storage=memory, to_storage=url)
            yield {"Trials in the study": count} | fresh.submit(_reopen, url).result()


def workers(options: argparse.Namespace) -> Iterator[Row]:
    """Hartmann-6, with simulated log-normal durations of mean 1 and no time for suggestions."""
    upswing.logging.set_verbosity(logging.ERROR)
    runs = {count: [_simulated(count, 100, seed) for seed in range(16)] for count in (1, 8)}
    for gap in (1e-2, 1e-4):
        goal = problems.hartmann().optimum + gap
        alone, together = (
            np.median([next((t for t, best in run if best <= goal), np.inf) for run in each])
            for each in runs.values()
        )
        row = {"To within": f"{gap:g}", "One worker": alone, "Eight workers": together}
        yield row | {"Ratio": together / alone}


def kills(options: argparse.Namespace) -> Iterator[Row]:
    """Each worker notes every result that it has seen stored, and these are compared at the end."""
    name, rng = uuid.uuid4().hex, random.Random(0)
    study = opened("upswing", options.url, name)
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder) / "notes"
        running = [_started(_FORK, _toil, options.url, name, notes) for _ in range(8)]
        for kill in range(200):
            time.sleep(rng.random() * 0.6)
            (victim := rng.choice(running)).kill()
            victim.join()
            running[running.index(victim)] = _started(_FORK, _toil, options.url, name, notes)
            if kill == 100 and options.restart:
                subprocess.run(shlex.split(options.restart), check=True)
        survivors = [worker.is_alive() for worker in running]
        for worker in running:
            worker.kill()
        deadline = time.monotonic() + 60
        while _count(study)["RUNNING"] and time.monotonic() < deadline:
            time.sleep(1)
            study.optimize(five, 0)
        told = [tuple(map(float, line.split())) for line in notes.read_text().splitlines()]
    results = [(trial.number, trial.value) for trial in study.trials if trial.value is not None]
    doubled = len(results) - len({value for _, value in results})
    database = "SQLite" if options.url.startswith("sqlite") else "PostgreSQL"
    yield {
        "Database": database + ", with a crash and restart half way" * bool(options.restart),
        "Results acknowledged": len(told),
        "Lost": len(set(told) - set(results)),
        "Doubled": doubled,
        "Trials left running": _count(study)["RUNNING"],
        "Workers that gave up": survivors.count(False),
    }


def _started(context: Any, function: Any, *arguments: Any) -> Any:
    (process := context.Process(target=function, args=arguments)).start()
    return process


def _race(library: str, url: str, ready: Any, done: Any) -> None:
    study = opened(library, url)
    ready.wait()
    try:
        study.optimize(five, timeout=5)
    finally:
        done.wait()


def _reopen(url: str) -> Row:
    began = time.process_time()
    study = opened("upswing", url)
    assert study.best_value < 2
    opening = time.process_time() - began
    study.optimize(five, 300)
    each = (time.process_time() - began - opening) / 300
    # The peak of a spawned process starts from its parent's, except in this file.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    peak = int(status["VmHWM"].split()[0]) / 1024
    return {"CPU ms a trial": 1e3 * each, "Opens in, s": opening, "Peak MB": peak}


def _simulated(count: int, trials: int, seed: int) -> list[tuple[float, float]]:
    study, rng, problem = (
        upswing.create_study(seed=seed),
        np.random.default_rng(seed),
        problems.hartmann(),
    )
    running: list[tuple[float, int, float]] = []
    now, curve = 0.0, []
    for _ in range(trials):
        while len(running) < count:
            trial = study.ask()
            value = problem(np.array([trial.suggest_float(f"x{k}", 0, 1) for k in range(6)]))[0]
            heapq.heappush(running, (now + rng.lognormal(-0.125, 0.5), trial.number, value))
        now, number, value = heapq.heappop(running)
        study.tell(number, value)
        curve.append((now, study.best_value))
    return curve


def _toil(url: str, name: str, notes: Path) -> None:
    def objective(trial: Any) -> float:
        time.sleep(0.04 * five(trial))
        return random.random()

    def note(study: Any, trial: Any) -> None:
        with notes.open("a") as file:
            file.write(f"{trial.number} {trial.value!r}\n")

    opened("upswing", url, name).optimize(objective, callbacks=[note])


def _count(study: Any) -> Counter[str]:
    return Counter(trial.state.name for trial in study.get_trials(deepcopy=False))


def main() -> None:
    parts = {part.__name__: part for part in (rate, size, workers, kills)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--url", help="the database for `kills`")
    parser.add_argument("--restart", help="a command that restarts its server, run half way")
    options = parser.parse_args()
    for name in options.parts:
        records.keep(f"storage-{name}", parts[name](options))


if __name__ == "__main__":
    main()
