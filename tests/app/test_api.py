"""The app's JSON API, and its guards."""

import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import psutil
import pytest
from oracles import bowl, opened, succeeded, until

from upswing.app import server
from upswing.campaign import Campaign
from upswing.campaign.config import Config, Objective, Outcome, Parameter

ONE = "/api/campaigns/campaign"
SECTIONS = {"parameters": {"x": {"low": 0, "high": 1}}, "objectives": {"y": "maximize"}}


def test_a_robot_asks_and_tells_and_gets_what_the_commands_give(api):
    table = api.folder / "results.csv"
    campaign = Campaign.load(api.folder / "campaign.toml")
    expected = campaign.plan(table, 2, seed=3).batch.records
    batch = api("POST", f"{ONE}/suggest", {"n": 2, "seed": 3, "append": True})["batch"]
    assert [each["predicted"] for each in batch] == expected
    assert [each["row"] for each in batch] == [26, 27]
    changes = [
        {"id": batch[0]["id"], "cells": {"Yield (%)": 85.5, "viscosity": 50}},
        {"id": batch[1]["id"], "cells": {"yield (%)": "failed"}},
    ]
    for _ in range(2):  # A robot that did not hear the answer may say it again.
        rows = api("POST", f"{ONE}/rows", {"changes": changes})["table"]["rows"]
    assert [row["state"] for row in rows[-3:]] == ["pending", "measured", "failed"]
    assert table.read_text().splitlines()[-2].endswith(",85.5,50")
    assert api("GET", f"{ONE}/best")["best"] == campaign.best(table).to_dict("records")

    changes[0]["cells"]["viscosity"] = 51
    status, answer = api.ask("POST", f"{ONE}/rows", {"changes": changes})
    conflict = {"change": 0, "row": 26, "column": "viscosity", "theirs": 50, "mine": 51}
    assert (status, answer["conflicts"]) == (409, [conflict])


def test_a_prediction_is_that_of_the_command_and_names_what_is_not_allowed(api):
    settings = [{"temperature": "60,0"}, {"A": 0.9}, {"A": None}, {"solvent": "oil"}]
    found = api("POST", f"{ONE}/predict", {"settings": settings})["predictions"]
    campaign = Campaign.load(api.folder / "campaign.toml")
    [expected] = campaign.predictions(api.folder / "results.csv", {"temperature": 60})
    assert found[0] == {"predicted": expected, "problems": []}
    for each, words in zip(found[1:], ["== 1 is not met", "A is empty", "'oil'"], strict=True):
        assert words in each["problems"][0]


def test_robots_that_ask_and_tell_at_once_lose_nothing(api):
    api("POST", "/api/campaigns", {"table": "new.xlsx", "sections": SECTIONS})
    batch = api("POST", "/api/campaigns/new/suggest", {"n": 6, "append": True})["batch"]

    def tell(each):
        change = {"id": each["id"], "cells": {"y": each["cells"]["x"]}}
        api("POST", "/api/campaigns/new/rows", {"changes": [change]})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(tell, batch))
    rows = api("GET", "/api/campaigns/new/rows")["rows"]
    assert [row["cells"]["y"] for row in rows] == [each["cells"]["x"] for each in batch]


def test_a_batch_shows_its_progress_and_a_cancelled_one_adds_nothing(api):
    before = (api.folder / "results.csv").read_bytes()
    with ThreadPoolExecutor(1) as pool:
        order = {"n": 500, "append": True, "job": "j"}
        planning = pool.submit(api.ask, "POST", f"{ONE}/suggest", order)
        until(lambda: api.ask("GET", "/api/jobs/j")[1].get("done"))
        assert api("DELETE", "/api/jobs/j")["total"] > 400
        status, answer = planning.result()
    assert (status, "cancelled" in answer["error"]) == (409, True)
    assert (api.folder / "results.csv").read_bytes() == before


def test_the_folder_pairs_each_campaign_with_its_own_table(api, lab):
    shutil.copytree(lab / "coupling", api.folder / "coupling")
    (api.folder / "pyproject.toml").write_text("[project]")
    (api.folder / "other.csv").write_text("p,q\n1,2\n")
    shutil.copy(lab / "results.csv", api.folder / "results.batch1.csv")
    opened(f"sqlite:///{api.folder}/runs.db").optimize(bowl, 1)
    names = [each["name"] for each in api("GET", "/api/campaigns")]
    assert names == ["campaign.toml:results.csv", "coupling/campaign.toml:results.csv"]
    assert api("GET", "/api/studies") == [{"name": "runs.db:s"}]
    spare = [each["name"] for each in api("GET", "/api/tables") if not each["isUsed"]]
    assert spare == ["other.csv", "runs.db"]

    shutil.copy(lab / "results.csv", api.folder / "copy.csv")
    assert "campaign.toml:copy.csv" in api.ask("GET", f"{ONE}/rows")[1]["error"]
    assert len(api("GET", f"{ONE}.toml:copy.csv/rows")["rows"]) == 24


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "token é"}, 401),
        ({"Authorization": "Bearer a-token"}, 200),
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "localhost.elsewhere.example"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_request_needs_the_token_and_this_host_and_origin(api, headers, status):
    for path in ("/", "/api/campaigns", "/update?"):
        assert api.ask("GET", path, **headers)[0] == status


def test_the_cookie_counts_only_for_the_apps_own_page(api):
    cookie = {"Authorization": "", "Cookie": f"upswing-{api.port}=a-token"}
    for site, status in [("same-origin", 200), ("same-site", 401)]:
        assert api.ask("GET", "/api/campaigns", **cookie, **{"Sec-Fetch-Site": site})[0] == status


def test_nothing_outside_the_folder_is_read_or_written(api, lab, tmp_path):
    shutil.copytree(lab, tmp_path, dirs_exist_ok=True)
    (api.folder / "link.csv").symlink_to(outside := tmp_path / "results.csv")
    (api.folder / "linked").symlink_to(tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for name in (f"../{tmp_path.name}/results.csv", str(outside), "link.csv", "linked/new.csv"):
        for request in [
            ("GET", f"/api/tables/{name}"),
            ("PUT", f"/api/tables/{name}", b"a,b\n1,2\n"),
            ("GET", f"{ONE}:{name}/rows"),
            ("POST", f"{ONE}/suggest", {"candidates": name}),
            ("POST", "/api/campaigns", {"table": name, "sections": SECTIONS}),
        ]:
            assert api.ask(*request)[0] == 403, request
    for source in (str(outside), "link.csv", "~/a.csv", f"sqlite:///{tmp_path}/a.db"):
        body = {"table": "new.csv", "sections": SECTIONS | {"related": [source]}}
        [mistake] = api("POST", "/api/check", body)["mistakes"]
        assert (mistake["at"], "own folder" in mistake["message"]) == (["related", 0], True)
        assert api.ask("POST", "/api/campaigns", body)[0] == 400
    assert [each["name"] for each in api("GET", "/api/tables")] == ["results.csv"]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files


def test_an_upload_has_a_limit_is_a_table_and_replaces_nothing(api, monkeypatch):
    monkeypatch.setattr(server, "MOST_UPLOAD", 1000)
    for name, content, status in [
        ("a.csv", b"a,b\n1,2\n" * 200, 413),
        ("a.py", b"a,b\n1,2\n", 400),
        ("a.xlsx", b"PK\x03\x04 cut short", 400),
        ("results.csv", b"a,b\n1,2\n", 409),
    ]:
        assert api.ask("PUT", f"/api/tables/{name}", content)[0] == status
    assert sorted(path.name for path in api.folder.iterdir()) == ["campaign.toml", "results.csv"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("suggest", b"{", "Invalid JSON"),
        ("suggest", {"n": 0}, "n: "),
        ("suggest", {"m": 1}, "m: "),
        ("rows", b'{"changes": [{"cells": {"A": NaN}}]}', "changes.0.cells.A"),
        ("rows", {"changes": [{"id": "7", "cells": {"A": 1}}]}, "not the id"),
        ("rows", {"changes": [{"cells": {"viscosty": 1}}]}, "viscosity"),
        ("rows", {"changes": [{"cells": {"viscosity": 1}}]}, "settings"),
    ],
)
def test_a_bad_request_is_told_its_cause(api, path, body, cause):
    status, answer = api.ask("POST", f"{ONE}/{path}", body)
    assert (status, cause in answer["error"]) == (400, True), answer


@pytest.mark.parametrize(
    ("sections", "at", "words"),
    [
        ({"parameters": {"a.b": {"low": 2, "high": 1}}}, ["parameters", "a.b"], "lowest value"),
        ({"parameters": {"low": {"low": 2}}}, ["parameters", "low"], "lowest and highest"),
        ({"parameters": {"x": {"low": "a", "high": 1}}}, ["parameters", "x"], "number"),
        ({"outcomes": {"z": {"max": "1,000"}}}, ["outcomes", "z", "max"], "must be a number"),
        ({"outcomes": {"z": {}}}, ["outcomes", "z"], "at least one limit"),
        ({"objectives": {"y": {}}}, ["objectives", "y"], "what you aim for"),
        ({"objectives": {}}, ["objectives"], "at least one result"),
        ({"parameter_constraints": ["x < 1", "w < 1"]}, ["parameter_constraints", 1], "'w'"),
    ],
)
def test_a_mistake_is_placed_at_its_field_in_the_forms_words(api, sections, at, words):
    body = {"table": "new.csv", "sections": SECTIONS | sections}
    [mistake] = api("POST", "/api/check", body)["mistakes"]
    assert (mistake["at"][: len(at)], words in mistake["message"]) == (at, True), mistake
    assert not re.search(r"[{\[]|For example", mistake["message"])


def test_every_key_of_the_campaign_file_has_a_field(api):
    form = api("GET", "/form")
    models = {"": Config, "parameters": Parameter, "objectives": Objective, "outcomes": Outcome}
    for section, model in models.items():
        assert [field["key"] for field in form[section]] == list(model.model_fields)


def test_the_profiler_keeps_a_mixture_and_its_rules_and_agrees_with_predict(api):
    file = api.folder / "campaign.toml"
    file.write_text(file.read_text().replace('== 1"', '== 1", "A <= 0.8"'))
    start = api("POST", "/profile", {"study": "campaign"})["at"]

    def moved(move, *held):
        body = {"study": "campaign", "at": start, "move": move, "held": held}
        found = api("POST", "/profile", body)
        assert sum(found["at"][part] for part in "ABC") == pytest.approx(1)
        return found

    found = moved({"A": 0.2}, "B")
    assert (found["at"]["A"], found["at"]["B"], found["isStopped"]) == (0.2, start["B"], False)
    [expected] = Campaign.load(file).study(api.folder / "results.csv").predict([found["at"]])
    assert found["values"][1] == pytest.approx(list(expected.metrics["viscosity"]))
    found = moved({"A": 1})
    assert (found["at"]["A"], found["isStopped"]) == (pytest.approx(0.8, abs=0.011), True)

    body = {"study": "campaign", "result": "viscosity", "x": "A", "y": "temperature"}
    traces = api("POST", "/contour", body)["traces"]
    cells = zip(
        traces["surface"]["x"], traces["surface"]["z"][9], traces["limits"]["z"][9], strict=True
    )
    for a, viscosity, risk in cells:
        assert (viscosity is None) == (a > 0.8)
        assert viscosity is None or (risk < 0.5) == (viscosity < 55)


def test_the_command_prints_its_address_opens_it_once_and_listens_here_only(
    command, lab, tmp_path, monkeypatch
):
    shutil.copytree(lab, tmp_path / "lab")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    app = command("app", "lab", "--port", 0)
    address = app.stdout.readline().strip()
    with urlopen(address.replace("/?", "/api/campaigns?")) as answer:
        assert b"coupling/campaign.toml" in answer.read()
    until(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())
    once = (tmp_path / "opened").read_text().strip()
    urlopen(once).close()
    with pytest.raises(OSError, match="401") as refused:
        urlopen(once)
    refused.value.close()
    sockets = psutil.Process(app.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    app.send_signal(signal.SIGTERM)
    succeeded(app)
