"""PostgreSQL as people deploy it: behind a pooler, in an old encoding, or on several hosts."""

import pytest
from oracles import bowl, opened, states

import upswing
from upswing.exceptions import StorageInternalError
from upswing.storages import RDBStorage


def test_clients_of_a_pooler_share_a_session_and_leave_nothing_in_it(pooler, sql):
    studies = [opened(pooler.url) for _ in range(2)]
    for study in studies * 2:
        study.optimize(bowl, 5)
    assert states(studies[0]) == ["COMPLETE"] * 20
    changed = {
        name for [name] in sql(pooler.url, "SELECT name FROM pg_settings WHERE source = 'session'")
    }
    assert changed <= {"application_name", "client_encoding"}  # The pooler sets these itself.
    assert sql(pooler.url, "SELECT name FROM pg_prepared_statements") == []


def test_every_write_through_a_pooler_is_durable_whatever_others_have_set(pooler, sql):
    study = opened(pooler.url)
    sql(
        pooler.url,
        "ALTER TABLE upswing_events ADD mode text DEFAULT current_setting('synchronous_commit')",
        "SET synchronous_commit = off",
    )
    study.optimize(bowl, 1)
    assert sql(pooler.url, "SELECT DISTINCT mode FROM upswing_events WHERE position > 0") == [
        ("on",)
    ]


def encoded_as(server, encoding):
    with server.connect() as connection:
        connection.execute(
            f"CREATE DATABASE {encoding} ENCODING {encoding} LOCALE 'C' TEMPLATE template0"
        )
    return f"{server.url.removesuffix('postgres')}{encoding}"


def test_a_sql_ascii_database_holds_any_name(server):
    url, name = encoded_as(server, "sql_ascii"), "Ausbeute größer 収率"
    study = upswing.create_study(storage=url, study_name=name)
    study.optimize(lambda trial: len(trial.suggest_categorical("é", ["ß"])), 1)
    assert upswing.get_all_study_names(url) == [name]
    assert upswing.load_study(storage=url, study_name=name).best_params == {"é": "ß"}


def test_a_name_that_the_encoding_lacks_is_a_clear_error(server):
    with pytest.raises(StorageInternalError, match="no equivalent in encoding"):
        upswing.create_study(storage=encoded_as(server, "latin1"), study_name="収率")


def test_a_url_with_two_hosts_uses_the_one_that_answers(server, closed_port):
    hosts = f"127.0.0.1:{closed_port},127.0.0.1:{server.port}"
    storage = RDBStorage(f"postgresql://tester:s3cret@{hosts}/postgres?sslmode=disable")
    opened(storage).optimize(bowl, 1)
    assert states(opened(server.url)) == states(opened(storage.url)) == ["COMPLETE"]
    assert str(server.port) in repr(storage)
    assert "s3cret" not in repr(storage)
