"""One real server for the tests of the app. Each test has a folder of its own within its folder."""

import http.client
import json
import shutil
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
import uvicorn

from upswing.app import App
from upswing.dashboard import listen

LAB = Path(__file__).parents[2] / "examples/lab"
TOKEN = "a-token"


class Client:
    """Talks to the app, as a robot would."""

    def __init__(self, port, folder):
        self.port = port
        self.folder = folder
        self.origin = f"http://127.0.0.1:{port}"

    def ask(self, method, path, body=None, **headers):
        """The status and the answer."""
        headers = {"Authorization": f"token {TOKEN}"} | headers
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, quote(path, "/?=&%"), content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def __call__(self, method, path, body=None):
        status, answer = self.ask(method, path, body)
        assert status == 200, answer
        return answer

    def address(self, **query):
        return f"{self.origin}/?{urlencode(query | {'token': TOKEN})}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with listen(0) as listening:
        port = listening.getsockname()[1]
        config = uvicorn.Config(
            App(folder, port, TOKEN), log_config=None, lifespan="off", ws="none"
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listening]])
        thread.start()
        yield Client(port, folder)
        server.should_exit = True
        thread.join()


@pytest.fixture
def api(served):
    """The client, with nothing in the folder but the example campaign."""
    for path in served.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    for name in ("campaign.toml", "results.csv"):
        shutil.copy(LAB / name, served.folder)
    return served


@pytest.fixture
def page(page, api):
    """A page that may ask the app, and nothing else."""
    page.route(f"{api.origin}/**", lambda route: route.continue_())
    return page


@pytest.fixture
def lab():
    return LAB
