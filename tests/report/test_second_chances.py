"""Pruned trials, their second chances and a fidelity: on the page, in the plots and in records."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import upswing
from upswing import visualization as vis
from upswing.campaign import Campaign
from upswing.report import render, trial_records
from upswing.report.contents import Contents
from upswing.report.findings import findings
from upswing.samplers import RandomSampler

STEPS = 32
PRUNED = upswing.trial.TrialState.PRUNED


def training(trial):
    """It goes on from where its setting was stopped."""
    x = trial.suggest_float("x", 0, 1)
    first = trial.resumed_from.last_step + 1 if trial.resumed_from else 0
    for step in range(first, STEPS):
        trial.report(loss := (x - 0.3) ** 2 + 1 / (1 + step), step)
        trial.set_cost(step + 1 - first)
        if step < STEPS - 1 and trial.should_prune():
            raise upswing.TrialPruned
    return loss


@pytest.fixture(scope="module")
def resumed():
    """A study, and a complete trial of it that went on from a checkpoint."""
    study = upswing.create_study(seed=0)
    study.optimize(training, max_cost=8 * STEPS)
    return study, next(t for t in study.trials if t.resumed_from and t.state.name == "COMPLETE")


def table_study(count):
    unit = {"low": 0, "high": 1}
    campaign = Campaign(
        parameters={"x": unit, "share": {"low": 0.1, "high": 1, "fidelity": True}},
        objectives={"loss": "minimize", "size": "minimize"},
    )
    rows = [(0.2, 0.1, 1, 1), (0.8, 0.1, 2, 2), (0.2, 1, 5, 5)][:count]
    return campaign.study(pd.DataFrame(rows, columns=["x", "share", "loss", "size"]))


def test_the_page_links_a_chain_both_ways_and_draws_its_curve_whole(page, resumed, tmp_path):
    study, trial = resumed
    earlier = trial.resumed_from
    (path := tmp_path / "report.html").write_text(render(study))
    page.goto(path.as_uri())
    page.locator("#trials td:first-child button").nth(trial.number).click()
    (curve := page.locator("[data-plot='curve 0']")).scroll_into_view_if_needed()
    expect(curve.locator(".js-line").first).to_be_attached(timeout=30_000)
    assert min(trial.intermediate_values) > 0
    assert list(range(STEPS)) in curve.evaluate("p => p.data.map(t => t.x.filter(x => x != null))")
    page.locator("dialog").get_by_role("button", name=f"Trial {earlier.number}", exact=True).click()
    expect(page.locator("dialog h2")).to_have_text(f"Trial {earlier.number}")
    expect(page.locator("dialog")).to_contain_text(f"continued byTrial {trial.number}")
    expect(page.locator("dialog")).to_contain_text("of a whole run")
    expect(page.locator("dialog")).not_to_contain_text("rung")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()

    page.locator("#list").get_by_role("button", name="complete", exact=True).click()
    complete = [each.number for each in study.trials if each.state.name == "COMPLETE"]
    page.locator("#trials td:first-child button").first.click()
    for number in complete[1:]:
        page.keyboard.press("ArrowRight")
        expect(page.locator("dialog h2")).to_have_text(f"Trial {number}")


def test_plots_and_records_show_the_chain(resumed):
    study, trial = resumed
    curves = vis.plot_intermediate_values(study).data
    [curve] = [each for each in curves if each.hovertext.startswith(f"Trial {trial.number}:")]
    assert list(curve.x) == list(range(STEPS))
    assert f"Continues trial {trial.resumed_from.number}<" in curve.hovertext
    records = trial_records(study)
    assert records[trial.number]["continues"] == trial.resumed_from.number
    assert records[trial.resumed_from.number]["continued by"] == trial.number


def test_a_row_below_the_top_is_neither_infeasible_nor_best(page):
    page.set_content(render(table_study(2)))
    expect(page.locator("#overview")).to_contain_text("No row at the top fidelity, share = 1,")
    page.goto("about:blank")
    page.set_content(render(study := table_study(3)))
    expect(page.locator("#trials tr", has_text="below the top fidelity")).to_have_count(2)
    expect(page.locator("#front td:first-child")).to_have_text(["2"])
    expect(page.locator("main")).not_to_contain_text("infeasible")
    page.locator("#trials tbody tr").last.get_by_role("button", name="0").click()
    expect(page.locator("dialog")).to_contain_text("continued byRow 2")

    groups = {each.name: each.x for each in vis.plot_pareto_front(study).data}
    assert groups == {"Below the top fidelity": (1, 2), "Best": (5,)}
    dots = vis.plot_slice(study, ["x"], target=lambda trial: trial.values[0]).data[0]
    assert dots.marker.symbol == ("square", "square", "circle")


def test_every_pruned_trial_has_an_end_and_far_ones_do_not_flatten_the_rest(page):
    study = upswing.create_study(sampler=RandomSampler(0))
    for number in range(130):
        trial = study.ask()
        x = trial.suggest_float("x", 1550, 1550.1) - 1550
        loss = 0.99999 + x / 1e5 + (0 if number < 8 else 1.2**number / 1e7)
        for step in range(8 if number < 8 else 2):
            trial.report(loss + (7 - step) / 1e7, step)
        if number < 8:
            study.tell(trial, loss)
        else:
            study.tell(trial, state=PRUNED)
    ends = findings(Contents(study.snapshot(), is_local=True))["ends"]["trials"]
    assert list(ends) == list(range(8, 130))

    page.set_content(render(study))
    card = page.locator("[data-card='progress 0']")
    expect(card.locator(".point").first).to_be_attached(timeout=30_000)
    reach = "plot => plot.layout.yaxis.range[1]"
    assert card.locator(".plot").evaluate(reach) < 1
    card.get_by_role("button", name="Outliers").click()
    assert card.locator(".plot").evaluate(reach) > 1
    best = page.locator("[data-card='best']")
    assert float(best.locator(".hero b").inner_text()) == pytest.approx(study.best_value, abs=1e-9)
    shown = float(best.locator(".settings dd").inner_text())
    assert shown == pytest.approx(study.best_params["x"], abs=1e-4)
