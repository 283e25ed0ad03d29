"""Figures: what they hold, and that a browser draws them."""

import math

import numpy as np
import pytest
from oracles import bowl, run

import upswing
from upswing import visualization as vis

FOR_SEVERAL = {"plot_pareto_front": {}, "plot_hypervolume_history": {"reference_point": [9, 9]}}
PLOTS = [name for name in vis.__all__ if name.startswith("plot_")]
TAG = "<a href='x'>tag</a>"


def awkward(trial):
    """Logs, choices, a branch, a constraint, markup, and every way to end."""
    loss = (math.log10(trial.suggest_float("rate", 1e-5, 1, log=True)) + 3) ** 2 / 4
    if trial.suggest_categorical("kind", [TAG, None, 1, "1"]) is None:
        loss += trial.suggest_int("depth", 1, 8) / 4
    loss += 2 * (trial.suggest_float("drop", 0, 1) - 0.4) ** 2
    trial.set_constraint("c", trial.params["drop"] - 0.8)
    several = len(trial.study.directions) > 1
    for step in range(4):
        trial.report([loss + 1 / (1 + step)] * (1 + several), step)
    if trial.number % 9 == 8:
        raise upswing.TrialPruned
    loss = {3: math.nan, 5: math.inf}.get(trial.number, loss)
    return (loss, 1 - trial.params["drop"]) if several else loss


def figures(count, objective=awkward):
    one, two = (run(objective, count, directions=["minimize"] * k) for k in (1, 2))
    return {
        n: getattr(vis, n)(two if n in FOR_SEVERAL else one, **FOR_SEVERAL.get(n, {}))
        for n in PLOTS
    }


@pytest.mark.parametrize(
    ("count", "empty"),
    [
        (0, PLOTS),
        (1, ["plot_acquisition", "plot_leave_one_out", "plot_param_importances"]),
        (4, []),
    ],
)
def test_a_study_with_few_trials_draws(count, empty):
    """Only the figures of nothing but a model need more than one trial."""
    drawn = figures(count)
    assert [name for name in PLOTS if "Too few trials" in drawn[name].to_json()] == empty
    assert all(drawn[name].data for name in PLOTS if name not in empty)


def test_a_browser_draws_every_figure_and_keeps_text_as_text(page, tmp_path):
    parts = [
        f.to_html(full_html=False, include_plotlyjs=not k)
        for k, f in enumerate(figures(30).values())
    ]
    (path := tmp_path / "all.html").write_text("".join(parts))
    page.goto(path.as_uri())
    page.wait_for_function(f"document.querySelectorAll('.gtitle').length == {len(PLOTS)}")
    assert "Too few" not in page.locator(".main-svg").first.text_content()
    assert page.locator(".main-svg a").count() == 0
    assert page.locator("svg text", has_text="<a h").count() > 0


def test_the_history_counts_only_feasible_trials_as_best():
    study = upswing.create_study(direction="maximize")
    for value, miss in ((1, 0), (9, 1), (2, 0), (None, 0)):
        study.tell(study.ask(), value, constraints=[miss])
    dots, best, failed = vis.plot_optimization_history(study).data
    assert (list(dots.y), list(best.y), list(failed.x)) == ([1, 9, 2], [1, 1, 2], [3])
    spread = vis.plot_optimization_history([study, study], error_bar=True).data[1]
    assert (list(spread.y), list(spread.error_y.array)) == ([1, 1, 2], [0, 0, 0])


def test_the_front_and_its_volume():
    study = upswing.create_study(directions=["minimize", "maximize"])
    for values in ((2, 2), (3, 1), (1, 1)):
        study.tell(study.ask(), values)
    assert list(vis.plot_hypervolume_history(study, [4, 0]).data[0].y) == [4, 4, 5]
    assert {each.name: each.x for each in vis.plot_pareto_front(study).data} == {
        "Dominated": (3,),
        "Best": (2, 1),
    }
    with pytest.raises(ValueError, match="pass a target"):
        vis.plot_slice(study)


def test_a_log_parameter_gets_a_log_axis():
    layout = vis.plot_slice(run(awkward, 8), ["rate", "drop"]).layout
    assert (layout.xaxis.type, layout.xaxis2.type) == ("log", None)


def test_the_models_line_follows_the_function():
    study = run(bowl, 40, sampler=upswing.samplers.RandomSampler())
    line = vis.plot_model(study, ["x0"]).data[-1]
    assert np.ptp(line.y - (np.array(line.x) - 0.3) ** 2) < 0.05
