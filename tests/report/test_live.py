"""``upswing dashboard`` and ``upswing report --watch``, as real processes beside a browser."""

import http.client
import json
import re
import signal
import socket
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import psutil
import pytest
from bs4 import BeautifulSoup
from oracles import bowl, opened, run, succeeded, until
from playwright.sync_api import expect
from sqlalchemy import make_url

import upswing

CAMPAIGN = 'objectives.loss = "minimize"\nparameters.x = { low = 0, high = 1 }'
GATED = 'until [ "$UPSWING_TRIAL" -lt 3 ] || [ -e go ]; do sleep 0.2; done; echo "$0"'
"""A program whose fourth trial waits for the file ``go``."""
expect.set_options(timeout=30_000)


def address_of(server):
    """Where a dashboard says that it is. It must not have said the password on the way."""
    for line in server.stderr:
        assert "s3cret" not in line
        if found := re.search(r"http://\S+/", line):
            return found[0]
    pytest.fail("The dashboard has ended.")


def get(address, path, method="GET", **headers):
    with closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        return (response := connection.getresponse()).status, response.read().decode()


def rearrange(page):
    """Zoom, sort, scroll and focus. Returns a function that says how all of that stands."""
    expect(page.locator("#model .card").first).to_be_attached()  # A late model would move the page.
    plot = page.locator("[data-plot='progress 0']")
    expect(plot.locator(".point").first).to_be_attached()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 200, steps=2)
    page.mouse.up()
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    page.locator("#trials th button").nth(1).click()
    return lambda: page.evaluate(
        """() => [
            document.querySelector(".plot").layout.xaxis.range,
            document.querySelector("#trials [aria-sort]").textContent,
            document.activeElement.textContent,
            performance.timeOrigin,
            scrollY > 0,
        ]"""
    )


def dump(path):
    """A database's content. Its bytes change whenever the last connection makes a checkpoint."""
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def test_the_dashboard_follows_a_run_in_place_and_only_reads(page, command, sqlite_url, tmp_path):
    (tmp_path / "c.toml").write_text(CAMPAIGN)
    address = address_of(server := command("dashboard", sqlite_url, "--port", 0))
    page.route(f"{address}**", lambda route: route.continue_())
    page.goto(address)
    expect(page.locator("main")).to_contain_text("no study yet")
    program = ["sh", "-c", GATED, "{x}"]
    worker = command("run", "c.toml", "--storage", sqlite_url, "--trials", 6, "--", *program)
    expect(page.locator(".study")).to_contain_text("3 complete")
    page.locator(".study").click()
    expect(page.locator(".tally")).to_contain_text("1 running")
    expect(page.locator("#status")).to_contain_text("Live")
    expect(page.locator("#recommended")).to_be_attached()
    before = (arrangement := rearrange(page))()

    (tmp_path / "go").touch()
    succeeded(worker)
    expect(page.locator(".tally")).to_have_text("6 complete")
    expect(page.locator("#model > header")).to_have_text("Model")  # It no longer says "As of".
    assert arrangement() == before
    values = sorted(trial.value for trial in upswing.load_study(storage=sqlite_url).trials)
    shown = page.locator("#trials td:nth-child(2)").all_inner_texts()
    assert list(map(float, shown)) == pytest.approx(values, rel=1e-4)

    stored = dump(tmp_path / "study.db")
    assert get(address, "/update?study=c", Host="elsewhere.example")[0] == 400
    assert get(address, "/update?study=c", "POST")[0] == 405
    assert get(address, "/page?study=unknown")[0] == 404
    assert get(address, "/update?study=c&since=x")[0] == 200
    sockets = psutil.Process(server.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    server.send_signal(signal.SIGTERM)
    expect(page.locator("#status")).to_contain_text("Lost touch")
    succeeded(server)
    assert dump(tmp_path / "study.db") == stored


def test_the_dashboard_follows_postgres_read_only_and_never_shows_its_password(
    command, postgres_url
):
    url = make_url(postgres_url)
    options = f"{url.query['options']} -cdefault_transaction_read_only=on"
    url = url.set(password=url.password or "s3cret").update_query_dict({"options": options})
    address = address_of(server := command("dashboard", url.render_as_string(False), "--port", 0))
    answers = [get(address, "/update"), get(address, "/page")]
    assert json.loads(answers[0][1])["parts"]["studies"] == []
    for count in (1, 2):
        opened(postgres_url).optimize(bowl, 1)
        answers += [get(address, "/update"), get(address, "/update?study=s")]
        listed, shown = (json.loads(text)["parts"] for _, text in answers[-2:])
        assert listed["studies"][0]["counts"] == shown["totals"]["counts"] == {"complete": count}
    server.send_signal(signal.SIGTERM)
    assert url.password not in str([answers, server.communicate(timeout=60)])
    assert server.returncode == 0


def test_a_watched_report_awaits_its_study_follows_it_and_ends(
    page, command, sqlite_url, tmp_path, rng
):
    watcher = command("report", "study.db", "--watch", "-o", "a #1.html")
    until((path := tmp_path / "a #1.html").exists)
    page.goto(path.as_uri())
    expect(page.get_by_role("alert")).to_have_text("study.db has no study.")
    metrics = [upswing.Metric("value", "minimize"), upswing.Metric("mass", max=2)]
    study = opened(sqlite_url, seed=0, problem=upswing.Problem(metrics=metrics))
    noise = run(lambda t: 0 * bowl(t, (0.3,)) + 1 + rng.random(), 40, sampler=study.sampler)
    study.add_trials(noise.trials)  # All at once, so that there is only one model to wait for.
    expect(page.locator(".tally")).to_have_text("40 complete")
    expect(page.locator("main > .notice")).to_contain_text("No complete trial has a value for mass")
    expect(page.locator("#model .notice")).to_contain_text("Do not rely")
    expect(page.locator("#recommended")).to_have_count(0)  # None is known to meet the limit.
    before = (arrangement := rearrange(page))()

    def top_row():
        return page.locator("#trials").evaluate(
            """table => {
                const {left, top} = table.getBoundingClientRect();
                return document.elementFromPoint(left + 30, top + 60).closest("td").innerText;
            }"""
        )

    page.locator("#trials").evaluate(
        """table => new Promise(done => {
            table.addEventListener("scroll", () => done());
            table.scrollIntoView();
            table.scrollTop = 200;
        })"""
    )
    row = top_row()
    study.optimize(lambda trial: bowl(trial, (0.3,)), 3)  # These sort above that row.
    expect(page.locator(".tally")).to_have_text("43 complete")
    expect(page.locator("#status")).to_contain_text(re.compile(r"Live.*updated \d"))
    assert (arrangement(), top_row()) == (before, row)

    watcher.send_signal(signal.SIGTERM)
    succeeded(watcher)
    expect(page.locator("#status")).to_contain_text("Lost touch")
    assert not list(tmp_path.glob("*.js"))
    left = BeautifulSoup(path.read_text(), "html.parser")
    assert list(json.loads(left.find(id="page")["data-link"])) == ["written"]
    assert left.noscript.pre.text.startswith("43 complete")


@pytest.mark.parametrize("address", ["postgresql://me:s3cret@{}/db", "me:s3cret@{}"])
def test_a_database_that_cannot_be_used_is_refused_without_its_password(cli, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format(f"127.0.0.1:{closed.getsockname()[1]}")
        for words in (["dashboard", address], ["report", address, "--watch"]):
            assert "Error" in (said := "".join(cli(*words)))
            assert "s3cret" not in said


def test_an_output_that_cannot_be_a_file_is_refused_by_its_name(cli, sqlite_url, tmp_path):
    (folder := tmp_path / "a.html").mkdir()
    for output, cause in ((folder, f"{folder} exists"), (folder / "b/c.html", "no folder")):
        assert cause in cli("report", sqlite_url, "-o", output)[1]


def test_a_port_in_use_is_explained(cli, sqlite_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in cli("dashboard", sqlite_url, "--port", port)[1]
