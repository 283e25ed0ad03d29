"""A study in a real Jupyter kernel."""

import pytest
from bs4 import BeautifulSoup
from jupyter_client.manager import start_new_kernel

import upswing
from upswing.study.summary import summary_html

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and returns its outputs. The kernel cannot import ipywidgets."""
    folder = str(tmp_path_factory.mktemp("kernel"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        manager, client = start_new_kernel(kernel_name="python3", cwd=folder)

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [m for m in messages if m["msg_type"] not in ("status", "execute_input")]

    try:
        run("import sys, upswing; sys.modules['ipywidgets'] = None")
        run("upswing.logging.set_verbosity(30)")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_progress_bar_is_one_output_that_is_updated(cell):
    first, *updates = cell("""
study = upswing.create_study(sampler=upswing.samplers.RandomSampler())
study.optimize(lambda trial: -trial.number, 300, show_progress_bar=True)
""")
    assert first["msg_type"] == "display_data"
    assert {m["msg_type"] for m in updates} == {"update_display_data"}
    assert all(m["content"]["transient"] == first["content"]["transient"] for m in updates)
    assert 2 <= len(updates) < 100
    last = BeautifulSoup(updates[-1]["content"]["data"]["text/html"], "html.parser")
    assert float(last.progress["value"]) == 1
    assert "300/300 trials, best -299 (trial 299)" in last.text


def test_a_summary_shows_the_best_trials_and_keeps_text_as_text():
    study = upswing.create_study(study_name=MARKUP, directions=["minimize", upswing.Target(0)])
    assert "No trial is complete" in summary_html(study.snapshot())
    study.set_metric_names([MARKUP, "pH"])
    for k in range(9):
        (trial := study.ask()).suggest_categorical(MARKUP, [MARKUP])
        study.tell(trial, [k, 9 - k])
    study.ask()
    page = BeautifulSoup(summary_html(study.snapshot()), "html.parser")
    rows = [[cell.text for cell in row] for row in page.find_all("tr")]
    assert rows[0] == ["5 of 9 on the Pareto front", *(f"Trial {k}" for k in (0, 2, 4, 6, 8))]
    assert rows[1:] == [[MARKUP, *"02468"], ["pH", *"97531"], [MARKUP] * 6]
    assert "1 RUNNING, 9 COMPLETE" in page.text
    assert page.img is None


def test_a_summary_spells_out_a_lone_surrogate():
    study = upswing.create_study()
    (trial := study.ask()).suggest_categorical("file", ["r\udce9sultats.csv"])
    study.tell(trial, 1)
    assert rb"r\udce9sultats.csv" in summary_html(study.snapshot()).encode()


def test_a_study_displays_its_summary(cell):
    [output] = cell("s = upswing.create_study(study_name='<b>'); s.tell(s.ask(), 2.5); s")
    page = BeautifulSoup(output["content"]["data"]["text/html"], "html.parser")
    assert page.b.text == "Study <b>"
    assert [cell.text for cell in page.find_all("th")] == ["Best", "Trial 0", "value", "2.5"]


def test_a_cell_that_is_run_again_gets_its_new_enum_members(cell):
    for _ in range(2):
        cell("""
import enum
Size = enum.Enum("Size", ["SMALL"])
space = {"size": upswing.distributions.CategoricalDistribution(Size)}
options = {"storage": "sqlite:///study.db", "study_name": "s", "load_if_exists": True}
assert upswing.create_study(space=space, **options).ask().params["size"] is Size.SMALL
""")
