"""Databases of format 1, and workers of version 0.1.0 that still use them."""

import io
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
import sqlalchemy as sa
from oracles import bowl, opened, states, succeeded

import upswing

SAMPLE = Path(__file__).with_name("format_1.db")
EVENTS = "SELECT * FROM upswing_events ORDER BY study, position"
VERSION = "SELECT version FROM upswing_format"
RELEASED = "4d9fac1"


@pytest.fixture
def old_url(url, sql, tmp_path):
    """A database with the tables and rows of the sample."""
    shutil.copy(SAMPLE, tmp_path / "study.db")
    if url.startswith("postgresql"):
        sample, tables = f"sqlite:///{tmp_path / 'study.db'}", sa.MetaData()
        tables.reflect(engine_of(sample))
        tables.tables["upswing_leases"].c.expires.type = sa.Double()
        with engine_of(url).begin() as connection:
            tables.create_all(connection)
            for name, table in tables.tables.items():
                for row in sql(sample, f"SELECT * FROM {name}"):
                    connection.execute(table.insert().values(tuple(row)))
    return url


@pytest.fixture
def spawn_released(spawn, tmp_path, monkeypatch):
    """Like ``spawn``, with the source of version 0.1.0."""
    command = ["git", "-C", SAMPLE.parents[2], "archive", RELEASED, "src"]
    if not shutil.which("git") or (git := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("The source of version 0.1.0 is not in this checkout.")
    with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
        archive.extractall(tmp_path / "released", filter="data")

    def start(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(tmp_path / "released" / "src"))
            return spawn(*arguments)

    return start


def columns(url):
    with engine_of(url).connect() as connection:
        inspector = sa.inspect(connection)
        return [len(inspector.get_columns(f"upswing_{name}")) for name in ("studies", "leases")]


def engine_of(url):
    return sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )


def test_a_database_of_format_1_opens_whole_and_carries_on(old_url, sql):
    before = sql(old_url, EVENTS)
    study = upswing.load_study(study_name="sample", storage=old_url)
    assert states(study) == [
        *["COMPLETE"] * 12,
        "PRUNED",
        "FAIL",
        "FAIL",
        "FAIL",
        "RUNNING",
        "WAITING",
    ]
    assert (study.metric_names, study.user_attrs) == (["score"], {"batch": (1, b"a")})
    best = study.best_trial
    assert (best.number, best.value, best.constraints) == (3, 7.5, {"mass": -1.0})
    assert best.system_attrs["corrections"][0]["reason"] == "Misread"
    assert study.trials[0].params == {"x": 0.25, "n": 4, "kind": None}
    assert study.trials[12].intermediate_values == {0: 0.5, 3: 0.25}
    assert study.trials[15].system_attrs["fail_reason"].endswith("KeyboardInterrupt().")
    assert sql(old_url, VERSION) == [(1,)]
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 3)
    assert study.trials[18].system_attrs["rerun_of"] == 15
    assert study.trials[18].params == study.trials[15].params
    assert sql(old_url, VERSION) == [(2,)]
    assert sql(old_url, EVENTS)[: len(before)] == before
    assert upswing.load_study(storage=old_url).trials == study.trials


@pytest.mark.parametrize(("file", "folder"), [(0o666, 0o777), (0o444, 0o777), (0o444, 0o555)])
def test_reading_a_file_of_format_1_changes_no_byte_and_leaves_nothing(spawn, file, folder):
    code = """
        import gc, pathlib, tempfile
        sample, file, folder = pathlib.Path(sys.argv[1]).read_bytes(), *map(int, sys.argv[2:])
        upswing.create_study(storage="sqlite://")  # Another user may be unable to import.
        with tempfile.TemporaryDirectory() as name:
            (path := pathlib.Path(name, "old.db")).write_bytes(sample)
            path.chmod(file), path.parent.chmod(folder)
            if os.fork() == 0:
                os.getuid() or os.setuid(65534)
                print(upswing.get_all_study_summaries(f"sqlite:///{path}")[0].n_trials, flush=True)
                gc.collect(), os._exit(0)
            os.wait()
            print(path.read_bytes() == sample, os.listdir(name))
    """
    assert succeeded(spawn(code, SAMPLE, file, folder)) == "18\nTrue ['old.db']\n"


def test_a_kill_at_any_step_of_the_migration_leaves_format_1_whole(spawn, old_url, sql):
    code = """
        import sqlalchemy as sa
        study = upswing.load_study(storage=sys.argv[1])
        for line in sys.stdin:
            if os.fork() == 0:
                steps = []
                @sa.event.listens_for(sa.Engine, "after_cursor_execute")
                def count(connection, cursor, statement, *rest):
                    if statement.startswith(("ALTER", "UPDATE upswing_format")):
                        steps.append(statement)
                    if len(steps) == int(line):
                        os.kill(os.getpid(), signal.SIGKILL)
                study.set_user_attr("new", True)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    worker, before = spawn(code, old_url), sql(old_url, EVENTS)
    for step in range(1, 5):
        print(step, file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "-9\n"
        assert (sql(old_url, VERSION), columns(old_url)) == ([(1,)], [3, 2])
        assert sql(old_url, EVENTS) == before
    assert worker.communicate("5\n", timeout=60)[0] == "0\n"
    assert (sql(old_url, VERSION), columns(old_url)) == ([(2,)], [4, 4])
    assert upswing.load_study(storage=old_url).user_attrs["new"]


def test_six_processes_migrate_at_once(spawn, old_url, sql):
    code = """
        study, (gate, opener) = upswing.load_study(storage=sys.argv[1]), os.pipe()
        for k in range(6):
            if os.fork() == 0:
                os.read(gate, 1)
                study.set_user_attr(str(k), k)
                os._exit(0)
        os.write(opener, bytes(6))
        assert not any([os.wait()[1] for _ in range(6)])
    """
    succeeded(spawn(code, old_url))
    assert set(upswing.load_study(storage=old_url).user_attrs) == {"batch", *"012345"}
    assert sum("Upgrade Upswing" in row.body for row in sql(old_url, EVENTS)) == 1


def test_an_attached_old_worker_keeps_its_lease_and_result_and_is_told_to_upgrade(
    spawn_released, url, sql
):
    code = """
        storage = upswing.storages.RDBStorage(sys.argv[1], heartbeat_interval=0.2, grace_period=1)
        def objective(trial):
            print(trial.suggest_float("x0", 0, 1), flush=True)
            sys.stdin.readline()
            return -1.0
        options = {"study_name": "s", "sampler": upswing.samplers.RandomSampler()}
        upswing.create_study(storage=storage, **options).optimize(objective, 5)
    """
    worker = spawn_released(code, url)
    assert worker.stdout.readline()
    assert sql(url, VERSION) == [(1,)]
    (study := opened(url)).optimize(bowl, 1)
    time.sleep(1.5)
    study.optimize(bowl, 1)
    assert states(study) == ["RUNNING", "COMPLETE", "COMPLETE"]

    # The old heartbeat deletes what has expired, as all leases have after an outage.
    with upswing.storages.RDBStorage(url).lease() as token:
        sql(url, f"UPDATE upswing_leases SET due = 0 WHERE token = '{token}'")
        time.sleep(1)
        assert (token,) in sql(url, "SELECT token FROM upswing_leases")

    assert "Upgrade Upswing" in worker.communicate(timeout=60)[1].splitlines()[-1]
    assert (states(study), study.best_value) == (["COMPLETE"] * 3, -1.0)
    newcomer = spawn_released("upswing.load_study(storage=sys.argv[1])", url)
    assert "has format 2" in newcomer.communicate(timeout=60)[1]
