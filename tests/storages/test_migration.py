"""Databases of formats 1 and 2, which Upswing 0.1.0 and 0.2.0 wrote, and their workers.

The samples of campaigns come from ``upswing run``, with a program that prints the loss, y and pH
that the tests expect. In campaign_2.db, 0.2.0 has also carried on the study of campaign_1.db.
"""

import shutil
import zlib
from pathlib import Path

import pytest
import sqlalchemy as sa
from oracles import states, succeeded

import upswing
from upswing import Measurement, Metric
from upswing.exceptions import StorageInternalError
from upswing.history import History

FOLDER = Path(__file__).parent
EVENTS = "SELECT * FROM upswing_events ORDER BY study, position"
VERSION = "SELECT version FROM upswing_format"
LOSS, Y, PH = (
    Metric("loss", "minimize", max=0.2),
    Metric("y", max=0.8),
    Metric("pH", min=6.1, max=9),
)
RANGED = [Metric("loss", "minimize", max=0.2, range=(0, 1)), Metric("y", max=0.8, range=(0, 1))]

BOTH_SEND = [
    "SELECT upswing_studies.length FROM upswing_studies WHERE upswing_studies.id = 1",
    "UPDATE upswing_studies SET length=(upswing_studies.length + 1) WHERE upswing_studies.id = 1",
    "SELECT upswing_studies.id FROM upswing_studies WHERE upswing_studies.name = 'new'",
    "DELETE FROM upswing_studies WHERE upswing_studies.id = 1",
    "INSERT INTO upswing_leases (token, expires) VALUES ('old', 1e18)",
    "DELETE FROM upswing_leases WHERE upswing_leases.token = 'a' OR upswing_leases.expires < 1e9",
]
"""How an older worker starts to read, append, create or delete, and to take or clear a lease."""


@pytest.fixture
def restored(url, sql, tmp_path):
    """Makes a database with the tables and rows of a sample."""

    def restore(name):
        shutil.copy(FOLDER / f"{name}.db", tmp_path / "study.db")
        if url.startswith("postgresql"):
            sample, tables = f"sqlite:///{tmp_path / 'study.db'}", sa.MetaData()
            tables.reflect(engine_of(sample))
            for column in list(tables.tables["upswing_leases"].c)[1:]:
                column.type = sa.Double()
            with engine_of(url).begin() as connection:
                tables.create_all(connection)
                for table in tables.tables.values():
                    rows = [row._asdict() for row in sql(sample, f"SELECT * FROM {table.name}")]
                    for row in rows if table.name == "upswing_studies" else ():
                        del row["id"]  # So that the server's counter gives it.
                    if rows:
                        connection.execute(table.insert(), rows)
        return url

    return restore


@pytest.fixture(params=["format_1", "format_2"])
def old_url(request, restored):
    return restored(request.param)


def load(url, name="sample"):
    return upswing.load_study(study_name=name, storage=url)


def contents(url):
    studies = [load(url, name) for name in upswing.get_all_study_names(url)]
    return [repr((s.problem, s.trials, s.user_attrs, s.snapshot().cursor)) for s in studies]


def migrate(url):
    upswing.create_study(storage=url, study_name="newcomer")
    upswing.delete_study(study_name="newcomer", storage=url)


def engine_of(url):
    return sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )


def test_a_database_of_format_1_opens_whole_and_carries_on(restored, sql):
    old_url = restored("format_1")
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
    assert sql(old_url, VERSION) == [(3,)]
    assert upswing.load_study(storage=old_url).trials == study.trials


@pytest.mark.parametrize("name", ["format_1", "format_2", "campaign_1", "campaign_2"])
def test_reading_changes_nothing_and_gives_what_the_migration_then_stores(name, restored, sql):
    url = restored(name)
    rows, read = sql(url, EVENTS), contents(url)
    assert (sql(url, VERSION), sql(url, EVENTS)) == ([(int(name[-1]),)], rows)
    migrate(url)
    assert (sql(url, VERSION), contents(url)) == ([(3,)], read)


@pytest.mark.parametrize(
    ("sample", "name", "count", "metrics"),
    [
        ("campaign_1", "plain", 8, [LOSS, Y, PH]),
        ("campaign_2", "plain", 10, [LOSS, Y, PH]),
        ("campaign_2", "limits", 8, [Y, PH]),
        ("campaign_2", "full", 8, [*RANGED, PH]),
    ],
)
def test_a_campaigns_outcomes_become_metrics_with_the_very_values_that_were_printed(
    sample, name, count, metrics, restored
):
    study = load(restored(sample), name)
    assert (list(study.problem.metrics), states(study)) == (metrics, ["COMPLETE"] * count)
    error = None if name == "plain" else 0.01
    for trial in study.trials:
        x = trial.params["x"]
        assert trial.measurements["y"] == Measurement(round(x, 3), error)
        assert trial.measurements["pH"] == Measurement(round(4 + 6 * x, 2))
        assert trial.values == ([] if name == "limits" else [round((x - 0.3) ** 2, 6)])
    for lowest in (6.1, 7):
        study.declare(study.problem.with_metric("pH", min=lowest))
        snapshot = study.snapshot()
        feasible = [snapshot.is_feasible(trial) for trial in study.trials]
        most = 0.8 if name == "limits" else 0.3 + 0.2**0.5
        xs = [trial.params["x"] for trial in study.trials]
        assert feasible == [round(4 + 6 * x, 2) >= lowest and x <= most for x in xs]
        assert any(feasible)


@pytest.mark.parametrize(("name", "objectives"), [("full", ("loss",)), ("limits", ())])
def test_a_campaigns_related_table_gets_raw_values_too(name, objectives, restored):
    [source] = load(restored("campaign_2"), name).snapshot().history.sources
    own = History.of_source(source)
    assert (own.problem.objective_names, own.problem.metric("pH")) == (objectives, PH)
    assert own.outcomes.measured("pH").values.tolist() == [4.6, 7, 9.4]
    assert [trial.number for trial in own.outcomes.pareto_front()] == [1]


def test_a_tables_unmeasured_outcome_stays_unknown_and_a_far_limit_costs_no_digit(restored):
    study = load(restored("campaign_2"), "table")
    found = [{name: m.value for name, m in t.measurements.items()} for t in study.trials]
    assert found == [{"y": 0.0123456789, "z": -1}, {"y": 5}, {"z": -2}, {}]
    assert [trial.number for trial in study.best_trials] == [0]
    assert study.trials[3].system_attrs["held"] == ["x", "heat"]


def test_names_that_clash_are_told_apart_and_a_users_own_results_are_left_alone(restored):
    study = load(restored("campaign_2"), "names")
    assert study.metric_names == ["a", "a (2)"]
    found = [(trial.values, trial.constraints) for trial in study.trials]
    assert found == [([1, 2], {"a": 3, "y <= 1.0": -1}), ([4, 5], {})]
    assert study.user_attrs == {"results": {"objectives": ["mine"], "outcomes": {}}}


def test_a_reader_follows_an_older_worker_and_then_the_migration(restored, sql):
    url, body = restored("format_2"), '["metric_names",["gain"]]'
    reader = load(url)
    checksum = zlib.crc32(body.encode())
    sql(
        url,
        f"INSERT INTO upswing_events SELECT 1, length, '{body}', {checksum}, 0 "
        "FROM upswing_studies WHERE id = 1",
        "UPDATE upswing_studies SET length = length + 1 WHERE id = 1",
    )
    assert (reader.metric_names, sql(url, VERSION)) == (["gain"], [(2,)])
    (writer := load(url)).correct_trial(0, 99)
    assert (reader.best_value, reader.trials) == (99, writer.trials)


@pytest.mark.parametrize("table", ["upswing_studies", "upswing_events"])
def test_a_reader_may_be_overtaken_by_the_migration_in_mid_read(table, sqlite_url, tmp_path):
    shutil.copy(FOLDER / "format_2.db", tmp_path / "study.db")
    expected, is_due = load(sqlite_url).trials, [True]

    def overtake(connection, cursor, statement, *rest):
        if f"FROM {table}" in statement and is_due:
            is_due.clear()
            migrate(sqlite_url)

    sa.event.listen(sa.Engine, "before_cursor_execute", overtake)
    try:
        assert (load(sqlite_url).trials, is_due) == (expected, [])
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", overtake)


def test_a_damaged_study_is_named_and_does_not_keep_the_others_from_going_on(restored, sql, log):
    url = restored("format_2")
    sql(url, "DELETE FROM upswing_events WHERE study = 2 AND position = 3")
    load(url).set_user_attr("new", 1)
    assert "'parts' is left as it is" in log.text
    with pytest.raises(StorageInternalError, match="damaged"):
        load(url, "parts")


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
    assert succeeded(spawn(code, FOLDER / "format_1.db", file, folder)) == "18\nTrue ['old.db']\n"


def test_a_kill_at_any_step_of_the_migration_leaves_the_old_format_whole(spawn, old_url, sql):
    code = """
        import sqlalchemy as sa
        study = upswing.load_study(study_name="sample", storage=sys.argv[1])
        for line in sys.stdin:
            if os.fork() == 0:
                steps = []
                @sa.event.listens_for(sa.Engine, "after_cursor_execute")
                def count(connection, cursor, statement, *rest):
                    if statement.split()[0] in "ALTER DROP CREATE DELETE INSERT UPDATE".split():
                        steps.append(statement)
                    if len(steps) == int(line):
                        os.kill(os.getpid(), signal.SIGKILL)
                study.set_user_attr("new", True)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    worker, step = spawn(code, old_url), 0
    before, expected = (sql(old_url, VERSION), sql(old_url, EVENTS)), load(old_url).trials
    while sql(old_url, VERSION) != [(3,)]:
        assert (sql(old_url, VERSION), sql(old_url, EVENTS)) == before
        assert sql(old_url, "SELECT expires FROM upswing_leases", BOTH_SEND[0])
        print(step := step + 1, file=worker.stdin, flush=True)
        assert worker.stdout.readline() == "-9\n"
    assert step > 7
    assert worker.communicate("1000\n", timeout=60)[0] == "0\n"
    assert (load(old_url).trials, load(old_url).user_attrs["new"]) == (expected, True)


def test_six_processes_migrate_at_once(spawn, old_url, sql):
    code = """
        study = upswing.load_study(study_name="sample", storage=sys.argv[1])
        gate, opener = os.pipe()
        for k in range(6):
            if os.fork() == 0:
                os.read(gate, 1)
                study.set_user_attr(str(k), k)
                os._exit(0)
        os.write(opener, bytes(6))
        assert not any([os.wait()[1] for _ in range(6)])
    """
    succeeded(spawn(code, old_url))
    assert set(load(old_url).user_attrs) == {"batch", *"012345"}


def test_every_call_of_an_older_worker_fails_once_the_database_is_migrated(old_url, sql):
    for statement in BOTH_SEND:
        with engine_of(old_url).connect() as connection:  # It is rolled back.
            connection.exec_driver_sql(statement)
    migrate(old_url)
    before = sql(old_url, EVENTS)
    for statement in BOTH_SEND:
        with pytest.raises(sa.exc.DBAPIError, match="no such|no column|does not exist"):
            sql(old_url, statement)
    assert sql(old_url, EVENTS) == before


def test_the_id_of_a_study_that_was_deleted_before_the_migration_is_not_used_again(restored, sql):
    url = restored("format_2")
    sql(url, "DELETE FROM upswing_events WHERE study = 2")
    sql(url, "DELETE FROM upswing_studies WHERE id = 2")
    upswing.create_study(storage=url, study_name="new")
    assert upswing.storages.RDBStorage(url).study_ids() == {"sample": 1, "new": 3}
