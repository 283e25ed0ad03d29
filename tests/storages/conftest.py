"""Servers that a test starts for itself on 127.0.0.1, so that it may stop and fill them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from oracles import until

PROGRAMS = os.pathsep.join(
    [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
)
# Neither server runs as root.
AS_OWNER = {"user": "postgres", "cwd": "/"} if os.getuid() == 0 else {}


@pytest.fixture
def sql():
    """Runs statements in one transaction, and returns the rows of the last."""

    def run(url, *statements):
        url = url.replace("postgresql:", "postgresql+psycopg:")
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    return run


@pytest.fixture
def closed_port():
    """A port of this test's own, which refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def program(name):
    return shutil.which(name, path=PROGRAMS) or pytest.skip(f"{name} is not installed.")


class Server:
    """A process that answers as PostgreSQL on a free port."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.command = folder, []
        self.url = f"postgresql://tester@127.0.0.1:{self.port}/postgres"

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL, **AS_OWNER)
        until(lambda: self.process.poll() is not None or self.connect()).close()

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def connect(self):
        with suppress(psycopg.OperationalError):
            return psycopg.connect(self.url, autocommit=True)

    @contextmanager
    def filled(self):
        """Takes every connection that is free."""
        with ExitStack() as held:
            while connection := self.connect():
                held.callback(connection.close)
            yield


@contextmanager
def new_server():
    with tempfile.TemporaryDirectory() as folder:
        if AS_OWNER:
            shutil.chown(folder, AS_OWNER["user"])
        yield Server(Path(folder))


@pytest.fixture(scope="module")
def cluster():
    with new_server() as server:
        create = [program("initdb"), "-N", "-A", "trust", "-U", "tester", "-D", server.folder]
        subprocess.run(create, check=True, capture_output=True, **AS_OWNER)
        options = f"-h 127.0.0.1 -p {server.port} -k {server.folder} -N 12 -F".split()
        server.command = [program("postgres"), "-D", server.folder, *options]
        server.start()
        yield server
        server.stop()


@pytest.fixture
def server(cluster):
    """An empty PostgreSQL server with room for 12 connections."""
    if cluster.process.poll() is not None:
        cluster.start()
    with until(cluster.connect) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return cluster


@pytest.fixture
def pooler(server):
    """PgBouncer in transaction mode, whose clients all share one session of the server."""
    with new_server() as pooler:
        (settings := pooler.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=tester\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {pooler.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        pooler.command = [program("pgbouncer"), settings]
        pooler.start()
        yield pooler
        pooler.process.kill()
        pooler.process.wait()
