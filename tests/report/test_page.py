"""The report, in a browser."""

import math
import sys
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from bs4 import BeautifulSoup
from oracles import bowl, run, unit_point, until
from playwright.sync_api import expect

import upswing
from upswing import Measurement, Metric, Problem
from upswing.report import render
from upswing.report.feed import Feed
from upswing.report.page import as_json, assemble
from upswing.samplers import RandomSampler

TAG = "</script><img src=x onerror=alert(1)><a href='x'>é</a>"
LIGANDS = [f"bis(diphenylphosphino)_{middle}_palladium_dichloride" for middle in ("Fc", "Et")]
expect.set_options(timeout=30_000)


def awkward(trial):
    """Thirty parameters, markup wherever text can be, a wild value, and every way to end."""
    loss = 101_420 + 50 * trial.suggest_float(f"{TAG} of sixty characters", 0, 1)
    loss += 20 * (trial.suggest_categorical("kind", ["<a href='x'>a</a>", None]) is None)
    loss += 30 * LIGANDS.index(trial.suggest_categorical("ligand", LIGANDS))
    idle = [trial.suggest_float(f"x{k}", 0, 1) for k in range(27)]
    loss -= 100 * idle[1]
    trial.set_user_attr(TAG, str(3**trial.number))
    trial.set_constraint(TAG, idle[0] - 0.8)
    trial.set_cost(2.0)
    for step in range(4):
        trial.report([loss + 9 / (1 + step), idle[1]], step)
    if trial.number == 5:
        raise RuntimeError(TAG)
    if trial.number == 6:
        raise upswing.TrialPruned
    return 9_999_999 if trial.number == 7 else loss, idle[1]


@pytest.fixture(scope="module")
def study():
    study = upswing.create_study(directions=["minimize"] * 2, sampler=RandomSampler(0))
    study.set_metric_names([f"loss {TAG}", "size"])
    study.optimize(awkward, 24, catch=RuntimeError)
    return study


@pytest.fixture(scope="module")
def address(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render(study, TAG), "ascii")
    return path.as_uri()


def settle(element):
    """Waits for two frames, by when the browser has laid out and shown the last change."""
    element.evaluate(
        "() => new Promise(f => requestAnimationFrame(() => requestAnimationFrame(f)))"
    )


def drawn(page, key):
    (plot := page.locator(f"[data-plot='{key}']")).scroll_into_view_if_needed()
    expect(plot.locator(".point").first).to_be_attached()
    settle(plot)
    return plot


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def column(page, table, heading):
    """The cells under a heading, after a click on it."""
    (head := page.locator(f"#{table} th", has_text=heading).last).locator("button").click()
    place = 1 + head.evaluate("cell => cell.cellIndex")
    return page.locator(f"#{table} td:nth-child({place})").all_inner_texts()


def test_on_a_laptop_points_lead_to_trials_tables_sort_and_text_stays_text(page, study, address):
    page.goto(address)
    expect(page.locator("h1")).to_have_text(TAG)
    expect(drawn(page, "front 0 1").locator(".xtitle, .ytitle")).to_have_count(2)
    assert page.locator("#front th", has_text="of sixty").bounding_box()["x"] < 1000
    expect(page.locator("#model > .legend")).to_contain_text("failed")
    page.mouse.move(*(place := middle(drawn(page, "front 0 1").locator(".point").last)))
    last = study.best_trials[-1]
    expect(page.locator("#tooltip")).to_contain_text(f"Trial {last.number}")
    expect(page.locator("#tooltip")).to_contain_text("22 more")
    assert page.locator("#tooltip img, #tooltip a").count() == 0
    page.mouse.click(*place)
    expect(page.locator("dialog h2")).to_have_text(f"Trial {last.number}")
    expect(page.locator("dialog")).to_contain_text(repr(last.params["x26"]))
    page.keyboard.press("Escape")

    low, high = drawn(page, "progress 0").evaluate("plot => plot.layout.yaxis.range")
    assert 101_280 < low < high < 101_560
    page.get_by_role("button", name="Show the other 24 parameters").click()
    assert drawn(page, "slice 0 kind").locator(".xtick").all_text_contents() == [
        "<a href='x'>a</a>",
        "None",
    ]
    first, second = drawn(page, "slice 0 ligand").locator(".ytick").all_text_contents()
    assert ("Fc" in first, "Et" in second) == (True, True)

    assert column(page, "trials", TAG) == [str(3**k) for k in range(24)]
    assert set(column(page, "trials", "kind")) == {"<a href='x'>a</a>", "None"}
    estimates = [float(text.split()[0]) for text in column(page, "front", "size predicted")]
    assert len(estimates) > 2
    assert estimates == sorted(estimates)
    assert "e+" not in page.locator("#trials").inner_text()
    marked = page.locator("#trials tr", has_text="infeasible").locator("button").all_inner_texts()
    complete = [trial for trial in study.trials if trial.state.name == "COMPLETE"]
    assert set(map(int, marked)) == {t.number for t in complete if t.constraints[TAG] > 0}

    page.locator("#trials tr", has_text="failed").locator("button").click()
    expect(page.locator("dialog .notice")).to_contain_text("onerror=alert(1)")
    assert page.locator("img, a, dialog pre").count() == 0


def test_the_local_page_shows_a_traceback_as_text(page, study):
    feed = Feed("", is_local=True)
    feed.take(study.snapshot())
    page.set_content(assemble(feed.since()))
    page.locator("#trials tr", has_text="failed").locator("button").click()
    expect(page.locator("dialog pre")).to_contain_text("raise RuntimeError(TAG)")
    assert page.locator("img, a").count() == 0
    page.locator("dialog pre").press("Escape")  # The traceback must not swallow the keys.
    expect(page.locator("dialog")).to_be_hidden()


def test_on_a_phone_it_fits_is_dark_if_asked_and_a_swipe_scrolls(browser, study, address):
    phone = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
    with browser.new_page(**phone, color_scheme="dark") as page:
        page.goto(address)
        plot = drawn(page, "front 0 1")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 24)")
        page.touchscreen.tap(*middle(plot.locator(".point").last))
        expect(page.locator("dialog h2")).to_have_text(f"Trial {study.best_trials[-1].number}")
        page.get_by_role("button", name="Close").tap()
        expect(page.locator("dialog")).to_be_hidden()
        settle(plot)

        touch, (x, y) = page.context.new_cdp_session(page), middle(plot)
        before = page.evaluate("scrollY"), plot.evaluate("plot => plot.layout.yaxis.range")
        for kind, up in [("Start", 0), ("Move", 40), ("Move", 80), ("Move", 120), ("End", None)]:
            points = [] if up is None else [{"x": x, "y": y - up}]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        until(lambda: page.evaluate("scrollY") > before[0])
        assert plot.evaluate("plot => plot.layout.yaxis.range") == before[1]


def test_a_notebook_shows_a_long_study_without_drawing_every_dot_and_row(page):
    study = upswing.create_study()
    study.add_trials(upswing.create_trial(value=math.sin(k)) for k in range(2000))
    study.add_trials(upswing.create_trial(value=each) for each in (sys.float_info.max, -math.inf))
    report = render(study)
    assert len(repr(report)) < 100
    page.set_content(report._repr_html_())
    frame = page.frame_locator("iframe")
    assert 100 < drawn(frame, "progress 0").locator(".point").count() < 2000
    frame.locator("#trials").evaluate("table => table.scrollTop = 1e9")
    expect(last := frame.locator("#trials td button").last).to_have_text("2001")
    assert frame.locator("#trials td:nth-child(2)").all_inner_texts()[-2:] == ["1.7977e308", "-inf"]
    assert frame.locator("#trials tr").count() < 100
    last.click()
    expect(frame.locator("dialog h2")).to_have_text("Trial 2001")


def test_what_was_not_measured_looks_like_no_good_result_and_a_poor_model_is_named(page, rng):
    space = {"x": upswing.distributions.FloatDistribution(0, 1)}
    study = upswing.create_study(space=space, sampler=RandomSampler(0))
    for miss in rng.normal(size=30).tolist():
        study.tell(trial := study.ask(), trial.params["x"], constraints={"mass": miss})
    study.tell(study.ask(), state=upswing.trial.TrialState.FAIL)
    study.ask().report(0.5, 0)
    study.tell(31, state=upswing.trial.TrialState.PRUNED)
    page.set_content(render(study))
    expect(page.locator("#recommended")).to_contain_text("it predicts mass poorly")
    expect(page.locator("[data-card='progress 0'] .legend")).to_contain_text("pruned")
    expect(page.locator("[data-card='progress 1'] .legend")).not_to_contain_text("pruned")
    (failed,) = drawn(page, "progress 1").evaluate(
        "plot => plot.data.find(trace => trace.customdata[0] === 30).y"
    )
    assert failed > max(trial.constraints["mass"] for trial in study.trials[:30])


def test_a_bound_and_an_impossible_result_are_shown_as_such(page):
    metrics = [Metric("yield", "maximize", range=(0, 100)), Metric("viscosity", max=60)]
    space = {"x": upswing.distributions.FloatDistribution(0, 1)}
    study = upswing.create_study(problem=Problem(space, metrics), sampler=RandomSampler(0))
    for result, viscosity in [
        (Measurement(80, bound="at most"), 20),
        (40, 30),
        (573, 35),
        (90, Measurement(55, bound="at least")),
        (Measurement(70, bound="at least"), 45),
        (95, 61),
    ]:
        study.tell(study.ask(), {"yield": result, "viscosity": viscosity})
    study.tell(study.ask(), {"yield": 50, "viscosity": 40}, constraints={"branch": -1})
    page.set_content(report := render(study))
    assert "yield = >70" in BeautifulSoup(report, "html.parser").noscript.pre.text
    expect(page.locator(".hero b")).to_have_text(">70")
    cells = [page.locator(f"#trials td:nth-child({k})").all_inner_texts() for k in (2, 3, 5)]
    assert cells[0] == ["<80", "40", "573 impossible", "90", ">70", "95", "50"]
    assert cells[1] == ["20", "30", "35", ">55", "45", "61", "40"]
    marks = [text.removeprefix("complete").replace("recommended", "") for text in cells[2]]
    assert marks == ["", "", "impossible result", "limit not proven", "best", "infeasible", ""]
    assert page.locator("#trials td[title='55']").count() == 0
    signs = """({data: [{customdata, marker}]}) =>
        marker.symbol.flatMap((sign, k) => (/triangle/.test(sign) ? [customdata[k], sign] : []))"""
    bounds = [0, "triangle-down", 4, "triangle-up"]
    assert drawn(page, "progress 0").evaluate(signs) == bounds
    assert drawn(page, "slice 0 x").evaluate(signs) == bounds
    assert drawn(page, "progress 1").evaluate(signs) == [3, "triangle-up-open"]
    expect(page.locator("[data-card='progress 0'] .legend")).to_contain_text("only a bound")
    dots, line = drawn(page, "progress 0").evaluate("plot => plot.data.map(trace => trace.y)")
    assert 573 not in dots
    assert line == [None, 40, 40, 70, 70, 70]


def test_a_study_with_no_objective_leads_with_how_many_trials_meet_its_limits(page):
    problem = Problem(metrics=[Metric("mass", max=0.5)])
    options = {"problem": problem, "sampler": RandomSampler(0)}
    study = run(lambda trial: {"mass": trial.suggest_float("x", 0, 1)}, 12, **options)
    page.set_content(render(study))
    feasible = sum(trial.params["x"] <= 0.5 for trial in study.trials)
    expect(page.locator(".hero")).to_have_text(f"{feasible}of 12 complete trials")
    expect(page.locator("#recommended")).to_contain_text("safest")
    assert page.locator("[data-card^='progress'] h3").all_inner_texts() == ["mass"]


def test_a_viewer_that_runs_no_script_gets_the_gist():
    study = run(lambda trial: np.float32(trial.suggest_int(TAG, 3, 3)), 2)
    gist = BeautifulSoup(render(study), "html.parser").noscript.pre.text
    assert gist == f"2 complete\nBest: trial 0, with value = 3.0, {TAG} = 3"


def test_a_few_diverged_trials_bring_no_caution_but_noise_does(rng):
    def check(objective):
        feed = Feed("")
        feed.take(run(objective, 30, sampler=RandomSampler(0)).snapshot())
        feed.fit(wait=True)
        found = feed.since()["parts"]["model"]["results"][0]["check"]
        return found["isPoor"], found["diverged"]

    def diverging(loss):
        return lambda trial: loss(trial) * (1e4 * trial.number if trial.number % 13 == 5 else 1)

    assert check(diverging(lambda trial: 1 + bowl(trial))) == (False, 2)
    assert check(diverging(lambda trial: 1 + 0 * bowl(trial) + rng.random())) == (True, 2)


def test_a_table_is_shown_with_its_remarks_and_notes(page, cli, tmp_path):
    (tmp_path / "c.toml").write_text(
        "parameters.x = { low = 0, high = 1 }\n"
        'objectives.y = { direction = "maximize", range = [0, 100] }'
    )
    (tmp_path / "t.csv").write_text("x,y,note\n0.1,10,\n0.2,573,<b>cloudy\n0.3,>55,\n,4,\n")
    remarks = [line for line in cli("best", "c.toml", "t.csv")[1].splitlines() if "Row " in line]
    cli("report", "c.toml", "t.csv")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_label("Remarks").locator("li")).to_have_text(remarks)
    assert len(remarks) == 2
    expect(page.locator("#trials tr", has_text="573")).to_contain_text("<b>cloudy")


def test_a_followed_page_keeps_its_plots_through_new_fits_and_a_restart(page):
    def objective(trial):
        """At first the last parameters matter most, and later the first."""
        x = unit_point(trial, 12)
        return sum(x[6:]) if trial.number < 20 else 50 * sum(x[:6])

    study = run(objective, 20, sampler=RandomSampler(0))
    feeds = []

    def serve(is_fitted, is_restarted):
        feed = Feed("s", is_local=True) if is_restarted else feeds[-1]
        feed.take(study.snapshot())
        if is_fitted:
            feed.fit(wait=True)
        feeds.append(feed)

    def answer(route):
        query = dict(parse_qsl(urlsplit(route.request.url).query))
        update = feeds[-1].since(int(query["since"]) if query.get("feed") == feeds[-1].name else 0)
        html = assemble(update, {"poll": "?", "home": "/"}) if not query else None
        route.fulfill(body=html or as_json(update), content_type="text/html")

    serve(is_fitted=True, is_restarted=True)
    page.route("http://localhost/**", answer)
    page.goto("http://localhost/")
    names = page.locator(".narrow h3")
    zoomed = names.last.inner_text()
    plot = drawn(page, f"slice 0 {zoomed}")
    plot.evaluate("plot => Plotly.relayout(plot, {'xaxis.range': [0.2, 0.4]})")
    study.optimize(objective, 40)
    serve(is_fitted=True, is_restarted=False)
    expect(names.first).to_have_text("x0")
    order = names.all_inner_texts()
    assert (zoomed in order, order) == (True, sorted(order, key=lambda name: int(name[1:])))
    assert plot.evaluate("plot => plot.layout.xaxis.range") == [0.2, 0.4]

    scroll = page.evaluate("scrollY")
    study.optimize(objective, 1)
    serve(is_fitted=False, is_restarted=True)
    expect(page.locator(".tally")).to_have_text("61 complete")
    assert (names.all_inner_texts(), page.evaluate("scrollY")) == (order, scroll)
    study.optimize(objective, 2)
    serve(is_fitted=False, is_restarted=False)
    expect(drawn(page, "progress 0").locator(".point")).to_have_count(63)
