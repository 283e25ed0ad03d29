"""The report, in a browser and as a command."""

import signal
import tomllib

import numpy as np
import pytest
from bs4 import BeautifulSoup
from oracles import bowl, opened, succeeded, until

import upswing

MAIN = "from upswing.cli import main; main()"
MIXTURE = """
parameter_constraints = ["A + B + C == 1"]
[parameters]
A = { low = 0, high = 1, step = 0.01 }
B = { low = 0, high = 1, step = 0.01 }
C = { low = 0, high = 1, step = 0.01 }
rate = { low = 1e-4, high = 1, log = true }
solvent = { choices = ["water", "</script><img src=x onerror=alert(1)>"] }
[objectives]
"Yield (%)" = "maximize"
cost = "minimize"
[outcomes]
viscosity = { max = 55 }
"""


@pytest.fixture
def command(spawn):
    return lambda *arguments: spawn(MAIN, *arguments)


def write_results(path, count=24):
    rng, lines = np.random.default_rng(0), ["Run,A,B,C,rate,solvent,Yield (%),cost,viscosity"]
    for k in range(count):
        a, b, c = rng.multinomial(100, rng.dirichlet([2, 2, 2])) / 100
        solvent = tomllib.loads(MIXTURE)["parameters"]["solvent"]["choices"][k % 2]
        results = f"{90 - 200 * (a - 0.4) ** 2 + rng.normal():.1f},{10 * a + b:.2f},{100 * b:.0f}"
        lines.append(f"{k},{a},{b},{c},{10 ** rng.uniform(-4, 0):.2g},{solvent},{results}")
    path.write_text("\n".join(lines))


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_draws_fits_sorts_and_keeps_text_as_text(page, tmp_path, width):
    (tmp_path / "c.toml").write_text(MIXTURE)
    write_results(tmp_path / "t.csv")
    study = upswing.campaign.Campaign.load(tmp_path / "c.toml").study(tmp_path / "t.csv")
    (tmp_path / "r.html").write_text(upswing.report.render(study, "<i>title</i>"), "utf-8")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())
    page.wait_for_function("() => document.querySelectorAll('.js-plotly-plot').length == 17")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img, i").count() == 0
    for _ in range(2):
        page.locator("#trials th", has_text="cost").click()
    costs = [float(text) for text in page.locator("#trials td:nth-child(4)").all_inner_texts()]
    assert costs == sorted((trial.values[1] for trial in study.trials), reverse=True)


def test_a_watched_report_follows_its_study(command, sqlite_url, tmp_path):
    def says(words):
        return (tmp_path / "report.html").exists() and words in (
            tmp_path / "report.html"
        ).read_text("utf-8")

    study = opened(sqlite_url)
    watcher = command("report", "study.db", "--watch")
    until(lambda: says("No trials yet"))
    study.optimize(bowl, 5)
    until(lambda: says("5 complete"))
    watcher.send_signal(signal.SIGINT)
    succeeded(watcher)
    assert says("if (false) setTimeout")


def test_the_report_keeps_to_an_edited_campaign(command, tmp_path):
    study = opened(f"sqlite:///{tmp_path / 'c.db'}")
    study.optimize(lambda trial: trial.suggest_int("n", 1, 5), 20)
    campaign = 'objectives.loss = "minimize"\nparameters.n = { low = 3, high = 5, type = "int" }'
    (tmp_path / "c.toml").write_text(campaign)
    succeeded(command("report", "c.toml"))
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    for table in ("best", "recommended"):
        assert [cell.text for cell in page.select(f"#{table} td")][1:] == ["3"]
