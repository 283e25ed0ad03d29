"""Databases that are old, new, foreign, damaged, full, locked or out of reach."""

import select
import shutil
import socket
import sqlite3
import threading
import zlib
from contextlib import closing, suppress

import psycopg
import pytest
import sqlalchemy as sa
from oracles import bowl, opened, states, succeeded

import upswing
from upswing.exceptions import StorageInternalError
from upswing.storages import RDBStorage


def test_a_newer_format_is_refused_and_left_alone(url, sql):
    opened(url).optimize(bowl, 1)
    before = sql(url, "UPDATE upswing_format SET version = 4", "SELECT * FROM upswing_events")
    for name in ("s", "other"):
        with pytest.raises(StorageInternalError, match="format 4.*Upgrade"):
            upswing.create_study(storage=url, study_name=name, load_if_exists=True)
    assert sql(url, "SELECT * FROM upswing_events") == before


@pytest.mark.parametrize(
    "body", ['["novelty",0]', '["budget",1,"novelty"]', '["problem",{"novelty":1},0]']
)
def test_an_attached_worker_writes_and_then_stops_at_what_a_newer_upswing_wrote(url, sql, body):
    trial = opened(url).ask()
    sql(
        url,
        f"INSERT INTO upswing_events VALUES (1, 2, '{body}', {zlib.crc32(body.encode())}, 0)",
        "UPDATE upswing_logs SET length = 3",
    )
    with pytest.raises(StorageInternalError, match="'(novelty|budget)'.*Upgrade Upswing"):
        trial.set_cost(0.125)
    stored = sql(url, "SELECT body FROM upswing_events WHERE position = 3")
    assert stored == [('["observe",0,{"cost":0.125}]',)]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE upswing_events SET body = replace(body, '0.', '1.') WHERE position = 3",
        "DELETE FROM upswing_events WHERE position = 5",
    ],
)
def test_an_altered_or_missing_event_is_noticed(url, sql, damage):
    opened(url).optimize(bowl, 1)
    sql(url, damage)
    with pytest.raises(StorageInternalError, match="damaged"):
        opened(url)


@pytest.mark.parametrize("keep", [0, 6000])
def test_a_damaged_file_is_refused_and_left_alone(sqlite_url, tmp_path, keep):
    opened(f"sqlite:///{(sound := tmp_path / 'sound.db')}").optimize(lambda trial: 1, 50)
    path = tmp_path / "study.db"
    path.write_bytes(damaged := sound.read_bytes()[:keep] + b"rubbish" * 300)
    with pytest.raises(StorageInternalError, match="not a database|malformed"):
        opened(sqlite_url)
    assert path.read_bytes() == damaged


def test_a_full_disk_keeps_what_was_stored_and_names_the_result_that_was_not(spawn, sqlite_url):
    code = """
        import resource
        study = upswing.create_study(storage=sys.argv[1], study_name="s")
        study.optimize(lambda trial: 1.0, 3)
        def objective(trial):
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
            return 0.125
        study.optimize(objective, 1)
    """
    errors = spawn(code, sqlite_url).communicate(timeout=60)[1]
    assert "StorageInternalError" in errors
    assert "study.tell(3, 0.125" in errors
    study = opened(sqlite_url)
    assert [trial.value for trial in study.trials] == [1.0, 1.0, 1.0, None]
    assert study.tell(3, 0.125).value == study.best_value


def test_opening_a_mistyped_file_creates_nothing(sqlite_url, tmp_path):
    with pytest.raises(KeyError):
        upswing.load_study(study_name="s", storage=sqlite_url)
    assert not list(tmp_path.iterdir())


def test_an_archived_study_can_be_read_by_someone_who_may_not_write(spawn):
    code = """
        import gc, tempfile
        with tempfile.TemporaryDirectory() as folder:
            url = f"sqlite:///{folder}/a b.db"
            upswing.create_study(storage=url).add_trial(upswing.create_trial(value=1.5))
            upswing.load_study(storage=url), gc.collect()
            os.chmod(f"{folder}/a b.db", 0o444), os.chmod(folder, 0o555)
            if os.fork() == 0:
                os.getuid() or os.setuid(65534)
                print(upswing.load_study(storage=url).best_value, flush=True)
                os._exit(0)
            os.wait()
    """
    assert succeeded(spawn(code)) == "1.5\n"


def test_the_main_file_alone_holds_every_result(sqlite_url, tmp_path):
    study = opened(sqlite_url)
    study.tell(study.ask(), 1.0)
    shutil.copy(tmp_path / "study.db", tmp_path / "copy.db")
    assert opened(f"sqlite:///{tmp_path / 'copy.db'}").best_value == 1.0


def test_a_relative_path_survives_a_change_of_folder(spawn, sqlite_url):
    code = """
        study = upswing.create_study(storage="sqlite:///study.db", study_name="s")
        os.mkdir("elsewhere"), os.chdir("elsewhere")
        os.fork() or os._exit(0)
        study.tell(study.ask(), 1.0)
    """
    succeeded(spawn(code))
    assert opened(sqlite_url).best_value == 1.0


def test_what_only_a_pickle_could_hold_is_refused(sqlite_url):
    study = opened(sqlite_url)
    trial = study.ask()
    with pytest.raises(TypeError, match="cannot hold <built-in function len>"):
        trial.set_user_attr("f", len)
    with pytest.raises(TypeError, match="cannot hold <class"):
        trial.suggest_categorical("f", [int, float])
    assert study.tell(trial, 1.0) == opened(sqlite_url).best_trial


def test_sqlite_in_memory_works():
    study = opened("sqlite:///:memory:")
    study.optimize(bowl, 4, n_jobs=2)
    assert states(study) == ["COMPLETE"] * 4


def test_a_result_waits_out_a_lock(url, tmp_path):
    def objective(trial):
        if url.startswith("sqlite"):
            other = sqlite3.connect(tmp_path / "study.db", check_same_thread=False)
            other.execute("BEGIN EXCLUSIVE")
        else:
            (other := psycopg.connect(url)).execute("LOCK TABLE upswing_logs")
        threading.Timer(0.5, other.close).start()
        return 1.0

    # SQLite itself is to give up long before that.
    options = {"connect_args": {"timeout": 0.01}} if url.startswith("sqlite") else {}
    opened(RDBStorage(url, options)).optimize(objective, 1)
    assert [trial.value for trial in opened(url).trials] == [1.0]


def test_patience_runs_out_with_a_clear_error(sqlite_url, tmp_path):
    study = opened(RDBStorage(sqlite_url, patience=0.1))
    trial = study.ask()
    with closing(sqlite3.connect(tmp_path / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StorageInternalError, match="locked"):
            study.tell(trial, 1.0)
    assert study.tell(trial, 1.0).value == 1.0


class Relay:
    """Passes a connection on to the server, and can cut it just before or after a commit."""

    def __init__(self, url):
        self.cut, self.server = None, sa.make_url(url)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = self.server.set(host="127.0.0.1", port=self.listener.getsockname()[1])
        self.url = self.url.update_query_dict({"sslmode": "disable", "gssencmode": "disable"})
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with suppress(OSError):
            while True:
                address = self.server.host, self.server.port or 5432
                with self.listener.accept()[0] as near, socket.create_connection(address) as far:
                    inserted = False
                    while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                        inserted = inserted or bool(self.cut and b"INSERT 0" in data)
                        if (
                            inserted
                            and b"COMMIT" in data
                            and (source is far) == (self.cut == "after")
                        ):
                            self.cut = None
                            break
                        (far if source is near else near).sendall(data)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_connection_that_drops_at_the_commit_loses_and_doubles_nothing(postgres_url, moment):
    relay = Relay(postgres_url)
    with relay.listener:
        study = opened(RDBStorage(relay.url))
        trial = study.ask()
        for write in (lambda: study.tell(trial, 1.0), lambda: study.add_trial(study.trials[0])):
            relay.cut = moment
            write()
            assert relay.cut is None
    assert [trial.value for trial in opened(postgres_url).trials] == [1.0, 1.0]
