"""A page that is made to be sent holds no source code and no absolute path."""

import base64
import gzip
import html
import json
import re
import signal
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import pytest
from oracles import bowl, opened, run, succeeded, until

import upswing
from upswing.report import render
from upswing.report.redaction import gist, labels_without_paths, without_paths
from upswing.samplers import RandomSampler


def everything_in(page):
    """A page's or a script's text outside its own code, with its data unpacked."""
    blocks = re.findall(r"H4sI[\w+/=]{40,}", page)
    texts = [gzip.decompress(base64.b64decode(block)).decode() for block in blocks]
    (data,) = (json.loads(text) for text in texts if text.startswith('{"feed"'))
    shown = re.findall(r"<title>.*?</title>|<noscript>.*?</noscript>", page, re.DOTALL)
    return json.dumps(data, ensure_ascii=False) + html.unescape("".join(shown))


def leaky():
    raise ValueError("too hot" if "s3cret" else "")


def quotes_a_workers_traceback():
    try:
        leaky()
    except ValueError:
        raise RuntimeError(f"Caught in a worker. Original {traceback.format_exc()}") from None


def quotes_a_warning():
    text = warnings.formatwarning("overflow", UserWarning, __file__, 1, "key = 's3cret'")
    raise RuntimeError(text)


FAILURES = [
    leaky,
    quotes_a_workers_traceback,
    quotes_a_warning,
    lambda: compile("key = 's3cret' +", __file__, "exec"),
    lambda: subprocess.run([sys.executable, "-c", "exit('s3cret' and 1)"], check=True),
    lambda: Path(__file__).with_name("absent.csv").read_text(),
    lambda: __import__("json", fromlist=["x"]).absent(),
]


@pytest.fixture
def study(sqlite_url, tmp_path):
    store = upswing.artifacts.FileSystemArtifactStore(tmp_path / "kept")
    files = [str(tmp_path / size / "a rather long name.pt") for size in ("small", "large")]

    def objective(trial):
        trial.suggest_categorical("weights", files)
        trial.set_user_attr("paths", {"log": [str(tmp_path / "log.txt")]})
        trial.set_user_attr(str(tmp_path / "key"), 1)
        upswing.artifacts.upload_artifact(trial, __file__, store)
        if trial.number < len(FAILURES):
            try:
                FAILURES[trial.number]()
            except Exception as error:
                trial.set_user_attr("trace", traceback.format_exc())
                trial.set_user_attr("stack", traceback.format_tb(error.__traceback__))
                trial.set_user_attr("error", [repr(error), str(error)])
                raise
        return bowl(trial)

    earlier = run(lambda t: len(t.suggest_categorical("weights", files)) + bowl(t), 5)
    study = opened(sqlite_url, sampler=None, related={str(tmp_path / "old.db"): earlier})
    study.set_user_attr("database", "postgresql://ada:s3cret@db.internal/runs?password=s3cret")
    study.set_user_attr("command", ["train", "--token", "s3cret"])
    study.set_user_attr("script", Path(__file__).read_text())
    study.optimize(objective, len(FAILURES) + 4, catch=Exception)
    return study


def check(page, tmp_path):
    text = everything_in(page)
    for private in ("s3cret", "db.internal", "raise ", tmp_path.parent.name, "/tests/report"):
        assert private not in text
    assert not re.search(r"(?<![\w…<])/\w+[/…]", text)
    for kept in ("too hot", "SyntaxError", "Caught in a worker", "…/old.db", "name.pt (large)"):
        assert kept in text


def test_a_report_a_watch_and_a_notebook_hold_no_code_and_no_path(study, cli, command, tmp_path):
    report = render(study, title=str(tmp_path / "title"))
    check(report, tmp_path)
    check(html.unescape(report._repr_html_()), tmp_path)
    cli("report", tmp_path / "study.db")
    check((tmp_path / "report.html").read_text(), tmp_path)
    watcher = command("report", tmp_path / "study.db", "--watch", "-o", "live.html")
    script = tmp_path / "live.html.all.js"
    until(lambda: script.exists() and '"trust"' in everything_in(script.read_text()))
    check(script.read_text(), tmp_path)
    watcher.send_signal(signal.SIGTERM)
    succeeded(watcher)
    check((tmp_path / "live.html").read_text(), tmp_path)


def test_a_programs_command_folder_and_source_stay_out_of_its_report(cli, tmp_path):
    (tmp_path / "c.toml").write_text('objectives.y = "minimize"\nparameters.x = {low=0, high=1}')
    (tmp_path / "train.py").write_text(
        "import os, warnings\n"
        "number = int(os.environ['UPSWING_TRIAL'])\n"
        "if number == 1: warnings.warn('odd' or 's3cret'); exit(1)\n"
        "if number == 2: open(os.path.abspath('absent.csv'))\n"
        "print(number)\n"
    )
    program = [sys.executable, tmp_path / "train.py", "{x}", "--token=s3cret"]
    cli("run", tmp_path / "c.toml", "--trials", 4, "--", *program)
    cli("report", tmp_path / "c.toml")
    text = everything_in((tmp_path / "report.html").read_text())
    for private in ("s3cret", tmp_path.parent.name, sys.executable):
        assert private not in text
    assert "No such file or directory" in text


def test_the_best_of_choices_that_are_paths_can_still_be_told():
    def objective(trial):
        return len(trial.suggest_categorical("data", ["/srv/v1/x.csv", "/srv/v22/x.csv"]))

    text = everything_in(render(run(objective, 6, sampler=RandomSampler())))
    assert "data = …/x.csv (v1)" in text
    assert labels_without_paths(["db://a:1@h/x", "db://a:2@h/x"]) == ["…/x (1)", "…/x (2)"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ada/run 3/out", "…/out"),
        ("copy /a/b.txt to /c/d/e.txt", "copy …/b.txt to …/e.txt"),
        ("['/a/b', '/Users/Ada O'Neil/lr=0.1,bs=2/c']", "['…/b', '…/c']"),
        ("cc -I/usr/include", "cc -I…/include"),
        ("--out=/srv/x", "--out=…/x"),
        (r"C:\Users\Ada Byron\new\x.csv", "…/x.csv"),
        (repr(r"C:\Users\ada\x.csv"), "'…/x.csv'"),
        ("d:/work/x.csv", "…/x.csv"),
        (r"\\lab-server\share\x.xlsx", "…/x.xlsx"),
        (repr("in\n/home/ada/x"), r"'in\n…/x'"),
        ("sqlite:////home/ada/My Runs/s.db", "…/s.db"),
        ("file:///home/ada/s.db", "…/s.db"),
        ("postgresql+psycopg://ada:p/w'@x@db:5432/runs?password=pw", "…/runs"),
        ("at redis://ada:pw@db:6379 now", "at …/ now"),
        ("s3://bucket/runs/model.pt", "…/model.pt"),
        ("https://ada:pw@example.org/runs/7?tab=1", "https://example.org/runs/7?tab=1"),
    ],
)
def test_a_location_keeps_only_its_last_part(text, expected):
    assert without_paths(text) == expected
    assert without_paths(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "mg/L/h",
        "a / b / c <= (x + y)/2/z",
        "train/val/loss",
        "../data/x.csv",
        "1/2/2027 +/- 3",
        r"C(/F)=C/F.[H]/C=C\C",
        "</b><a>x</a>",
        "https://example.org/@ada/runs",
    ],
)
def test_other_text_with_slashes_is_left_as_it_is(text):
    assert without_paths(text) == gist(text) == text
