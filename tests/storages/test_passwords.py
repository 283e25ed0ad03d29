"""A password is never shown or made a file's name, however its URL is mistyped."""

import signal
import sys
import traceback
from pathlib import Path

import pytest
from oracles import bowl, opened

import upswing
from upswing.cli import main
from upswing.exceptions import StorageInternalError

ADDRESSES = [
    "postgresql://me:s3cret@{host}/db",
    "postgresql://me:a/s3cret@{host}/db",
    "postgresql://me@{host}/db?password=s3cret",
    "postgresql://me:x@s3cret@{host}/db",
    "postgresql://{host}/db?password=x@s3cret",
    "postgresql://me:s3cret/db",
    "postgresql://me;s3cret@{host}/db",
    "postgresql://me%3As3cret@{host}/db",
    "postgresql://me/s3cret@{host}/db",
    "postgresql://me@{host}/db&password=s3cret",
    "postgresql://me@{host}/db?sslmode=disable?password=s3cret",
    "postgresql://me:s3cret,{host}/db",
    "postgresql://me:s3cret@{host},{host}/db",
    "postgresql:///me:s3cret@{host}/db",
    "postgresql:/me:s3cret@{host}/db",
    "postgresql//me:s3cret@{host}/db",
    "postgresql:me:s3cret@{host}",
    " postgresql://me:s3cret@{host}/db",
    "postgresql://host=127.0.0.1 password=s3cret",
    "host=127.0.0.1 user=me password=s3cret",
    "me:s3cret@{host}/db",
    "me:s3cret@{host}",
    "mysql://me:s3cret@{host}/db",
    "sqlite://me:s3cret@{host}/db",
    "sqlite:///me:s3cret@{host}",
    "sqlite:///postgresql://me:s3cret@{host}/db",
]
CAMPAIGN = '[parameters]\nx = { low = 0, high = 1 }\n[objectives]\ny = "minimize"\n'
PROGRAM = ["--", sys.executable, "-c", "print({x})"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UPSWING_STORAGE", raising=False)
    Path("c.toml").write_text(CAMPAIGN)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line, and returns whether it succeeded and all that it said."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["upswing", *arguments])
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as end:
            main()
        signal.signal(signal.SIGTERM, handler)
        return not end.value.code, "".join(capsys.readouterr()) + str(end.value.code)

    return run


@pytest.mark.parametrize("address", ADDRESSES)
def test_a_password_reaches_no_error_log_or_file(address, closed_port, command, log, monkeypatch):
    address = address.format(host=f"127.0.0.1:{closed_port}")
    with pytest.raises((ValueError, StorageInternalError)) as error:
        opened(address)
    ends = [
        command("studies", address),
        command("trials", address),
        command("best", address),
        command("best", address, "table.csv"),
        command("best", "c.toml", address),
        command("report", address),
        command("import-optuna", address),
        command(address),
        command("trials", "s.db", address),
        command("trials", "s.db", "--format", address),
        command("init", address),
        command("suggest", address),
        command("suggest", "c.toml", address),
        command("run", address, *PROGRAM),
        command("run", "c.toml", "--storage", address, *PROGRAM),
    ]
    monkeypatch.setenv("UPSWING_STORAGE", address)
    ends += [command("run", "c.toml", *PROGRAM), command("best", "c.toml")]
    assert not any(succeeded for succeeded, _ in ends)
    assert "s3cret" not in "".join(traceback.format_exception(error.value)) + log.text + str(ends)
    assert not list(Path().rglob("*s3cret*"))


def test_a_connection_string_without_its_quotes_is_not_shown(command):
    words = ["host=127.0.0.1", "password=s3cret"]
    for arguments in (["studies", *words], ["run", "c.toml", "--storage", *words, *PROGRAM]):
        succeeded, said = command(*arguments)
        assert (succeeded, "s3cret" in said, "login" in said) == (False, False, True)


@pytest.mark.parametrize(
    "name", ["me@lab.db", "10:30.db", "10:30/me@lab.db", "passes=3.db", "postgres.db"]
)
def test_an_unusual_file_name_is_still_a_file(name, command):
    Path("10:30").mkdir()
    opened(f"sqlite:///{name}").optimize(bowl, 1)
    assert command("trials", name)[0]


def test_the_commands_take_their_database_from_the_environment(command, url, monkeypatch):
    monkeypatch.setenv("UPSWING_STORAGE", url)
    assert command("run", "c.toml", "--trials", "2", *PROGRAM)[0]
    assert len(upswing.load_study(study_name="c", storage=url).trials) == 2
    assert not Path("c.db").exists()
    assert command("trials")[1].count("COMPLETE") == 2
    opened(url)
    assert command("trials", "c.toml")[1].count("COMPLETE") == 2
    assert "c,minimize,2" in command("studies")[1]
