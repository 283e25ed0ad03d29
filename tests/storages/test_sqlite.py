"""Versions of SQLite that lack a feature or have a bug."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from oracles import bowl, opened, states, succeeded

import upswing

SAFE, UNSAFE = (3, 51, 3), (3, 51, 2)


@pytest.fixture
def pretend(monkeypatch):
    """Sets the version that Python reports for SQLite."""

    def pretend(version):
        for module in (sqlite3, sqlite3.dbapi2):
            monkeypatch.setattr(module, "sqlite_version_info", version)

    return pretend


@pytest.fixture
def connections():
    """Each SQLite connection that is made, with the statements that it runs."""
    made = {}

    def trace(connection, record):
        connection.set_trace_callback(made.setdefault(connection, []).append)

    sa.event.listen(sa.Engine, "connect", trace)
    yield made
    sa.event.remove(sa.Engine, "connect", trace)


def mode(url, sql):
    return sql(url, "PRAGMA journal_mode")[0][0]


def test_no_statement_needs_a_recent_sqlite(sqlite_url, pretend, connections):
    pretend((3, 22, 0))
    opened(sqlite_url).optimize(bowl, 2)
    upswing.delete_study(study_name="s", storage=sqlite_url)
    text = "\n".join(line for lines in connections.values() for line in lines)
    assert "INSERT INTO upswing_events" in text
    assert not re.findall("RETURNING|ON CONFLICT|DROP COLUMN|sqlite_schema", text)


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([(3, 44, 6), (3, 50, 7), (3, 51, 3), (3, 52, 0), (4, 0, 0)], "wal"),
        ([(3, 31, 1), (3, 44, 5), (3, 45, 7), (3, 50, 6), (3, 51, 2)], "delete"),
    ],
)
def test_only_a_sqlite_without_the_bug_uses_a_wal(tmp_path, sql, pretend, versions, expected):
    for k, version in enumerate(versions):
        pretend(version)
        opened(url := f"sqlite:///{tmp_path}/{k}.db").optimize(bowl, 1)
        assert mode(url, sql) == expected
    assert not list(tmp_path.glob("*-journal"))


def test_a_write_with_the_bug_takes_the_wal_away_for_good(sqlite_url, sql, pretend):
    pretend(UNSAFE)
    study = opened(sqlite_url)
    sql(sqlite_url, "PRAGMA journal_mode = WAL")
    assert (study.trials, mode(sqlite_url, sql)) == ([], "wal")
    study.optimize(bowl, 1)
    assert mode(sqlite_url, sql) == "delete"
    pretend(SAFE)
    opened(sqlite_url).optimize(bowl, 1)
    assert (mode(sqlite_url, sql), len(study.trials)) == ("delete", 2)


def test_in_a_wal_that_another_holds_open_no_checkpoint_runs_beside_a_writer(
    sqlite_url, tmp_path, sql, pretend
):
    def is_exposed(connection, cursor, statement, *rest):
        if "wal_checkpoint" in statement:
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("BEGIN IMMEDIATE")
            automatic.append(cursor.execute("PRAGMA wal_autocheckpoint").fetchone()[0])

    pretend(UNSAFE)
    opened(sqlite_url)
    with closing(sqlite3.connect(tmp_path / "study.db", timeout=0)) as other:
        other.executescript("PRAGMA journal_mode = WAL; SELECT * FROM upswing_format")
        study, automatic = opened(sqlite_url), []
        sa.event.listen(sa.Engine, "before_cursor_execute", is_exposed)
        try:
            study.tell(study.ask(), 1.0)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", is_exposed)
        assert automatic == [0]
        shutil.copy(tmp_path / "study.db", tmp_path / "copy.db")
    assert opened(f"sqlite:///{tmp_path / 'copy.db'}").best_value == 1.0
    study.tell(study.ask(), 2.0)
    assert (mode(sqlite_url, sql), states(study)) == ("delete", ["COMPLETE"] * 2)


def test_commits_are_synced_past_the_drives_cache(sqlite_url, connections):
    study = opened(sqlite_url)
    study.ask()
    *_, connection = connections
    assert connection.execute("PRAGMA fullfsync").fetchone() == (1,)
    assert connection.execute("PRAGMA synchronous").fetchone() == (3,)


@pytest.mark.parametrize("version", [SAFE, UNSAFE])
def test_someone_who_may_only_read_a_file_sees_its_new_trials(spawn, version):
    code = """
        import gc, sqlite3, tempfile
        sqlite3.sqlite_version_info = tuple(map(int, sys.argv[1:]))
        upswing.create_study(storage="sqlite://").ask()  # Another user may be unable to import.
        def write():
            return upswing.create_study(storage=url, study_name="s", load_if_exists=True).ask()
        def allow(writing):
            for name in os.listdir(folder):
                os.chmod(f"{folder}/{name}", 0o644 if writing else 0o444)
            os.chmod(folder, 0o755 if writing else 0o555)
        with tempfile.TemporaryDirectory() as folder:
            url = f"sqlite:///{folder}/a.db"
            (orders, ordering), (answers, answering) = os.pipe(), os.pipe()
            if os.fork() == 0:
                os.getuid() or os.setuid(65534)
                os.close(ordering)
                reader = None
                while os.read(orders, 1):
                    reader = reader or upswing.load_study(storage=url)
                    os.write(answering, b"%d" % len(reader.trials))
                os._exit(0)
            os.close(answering)
            for stays_open in (False, False, True):
                allow(True)
                trial = write() if stays_open else write().number
                gc.collect(), allow(False), os.write(ordering, b".")
                print(os.read(answers, 9).decode())
            os.close(ordering), os.wait(), allow(True)
    """
    assert succeeded(spawn(code, *version)) == "1\n2\n3\n"


def test_a_file_in_a_synced_folder_gets_no_wal_and_loses_one_that_it_has(tmp_path, sql, pretend):
    pretend(SAFE)
    (folder := tmp_path / "OneDrive - Acme" / "lab").mkdir(parents=True)
    opened(url := f"sqlite:///{folder}/study.db").optimize(bowl, 1)
    assert mode(url, sql) == "delete"
    sql(url, "PRAGMA journal_mode = WAL")
    opened(url).optimize(bowl, 1)
    assert (mode(url, sql), [path.name for path in folder.iterdir()]) == ("delete", ["study.db"])
