"""The code in the README, the docs and the examples runs."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if python_blocks(p)], ids=lambda p: p.name)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/lab", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join(python_blocks(page)), "utf-8")
    values = runpy.run_path(str(script), run_name="__main__").values()
    origins = [getattr(value, key, "") for value in values for key in ("__name__", "__module__")]
    assert any(str(origin).startswith("upswing") for origin in origins)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_example_tunes_xgboost(capsys):
    study = runpy.run_path(str(ROOT / "examples/tune_xgboost.py"), run_name="__main__")["study"]
    printed = capsys.readouterr()
    assert "40/40 trials" in printed.err
    assert f"max_depth = {study.best_params['max_depth']}" in printed.out
    assert study.best_value < min(trial.value for trial in study.trials[:10])


def test_the_example_prunes_a_training_loop():
    study = runpy.run_path(str(ROOT / "examples/training_loop.py"), run_name="__main__")["study"]
    assert any(trial.state.name == "PRUNED" for trial in study.trials)
    assert study.best_value > 0.9


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(
        r"^pip install .* && pytest$", PAGES[0].read_text("utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci/run").read_text()
