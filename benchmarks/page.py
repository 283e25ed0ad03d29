"""The page of a long study: its size, how soon it opens, and what an update costs.

python -m benchmarks.page

It needs Playwright, and Chromium on the PATH.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

import upswing
from benchmarks import records
from upswing.report.feed import Feed

STUDIES = [(100, 10, 0), (10_000, 10, 0), (10_000, 30, 20)]
"""Trials, parameters, and reports of each trial."""
UPDATES = 8
DRAWN = """async () => {
    while (!document.querySelector(".plot .point")) await new Promise((go) => setTimeout(go, 20));
}"""


def objective(trial: upswing.Trial, parameters: int, reports: int) -> float:
    loss = sum((trial.suggest_float(f"x{k}", 0, 1) - 0.3) ** 2 for k in range(parameters))
    for step in range(reports):
        trial.report(loss + (reports - 1 - step) / (1 + step), step)
    return loss


@contextmanager
def command(folder: str, *arguments: str) -> Iterator["subprocess.Popen[str]"]:
    words = [sys.executable, "-m", "upswing", *arguments]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def opened(browser: Browser, address: str) -> tuple[Page, float]:
    """A new page, and the seconds until it has its table and its first plot."""
    page = browser.new_page()
    page.set_default_timeout(300_000)
    time.sleep(3)  # The browser is still starting the tab.
    began = time.monotonic()
    page.goto(address, wait_until="commit")
    page.evaluate(DRAWN)
    return page, time.monotonic() - began


def longest_lag(page: Page, study: upswing.Study, evaluate: partial[float]) -> float:
    """The most seconds from a trial's end until the page counts it."""
    lags, count = [], len(study.get_trials(deepcopy=False))
    for k in range(1, UPDATES + 1):
        time.sleep(k / 10)  # So that the trials end at different points of the page's cycle.
        study.optimize(evaluate, 1)
        began = time.monotonic()
        while f"{count + k:,} complete" not in page.inner_text(".tally"):
            time.sleep(0.05)
        lags.append(time.monotonic() - began)
    return max(lags)


def measure(browser: Browser, folder: str, trials: int, *shape: int) -> dict[str, float]:
    evaluate = partial(objective, parameters=shape[0], reports=shape[1])
    memory, url = upswing.storages.InMemoryStorage(), f"sqlite:///{folder}/s.db"
    sampler, figures = upswing.samplers.RandomSampler(0), {}
    upswing.create_study(storage=memory, study_name="s", sampler=sampler).optimize(evaluate, trials)
    upswing.copy_study(from_study_name="s", from_storage=memory, to_storage=url)
    study, path = upswing.load_study(storage=url, sampler=sampler), Path(folder, "report.html")

    began = time.monotonic()
    with command(folder, "report", "s.db") as process:
        process.wait()
    figures["`report` writes the file, s"] = time.monotonic() - began
    figures["The file, MB"] = path.stat().st_size / 1e6
    page, figures["The file opens, s"] = opened(browser, path.as_uri())
    page.close()

    began = time.monotonic()
    with command(folder, "dashboard", "s.db", "--port", "0") as server:
        address = re.findall(r"http://\S+/", server.stderr.readline())[0]
        figures["`dashboard` starts, s"] = time.monotonic() - began
        page, figures["Its page first opens, s"] = opened(browser, address)
        updates = []
        page.on("response", updates.append)
        figures["A new trial shows there within, s"] = longest_lag(page, study, evaluate)
        news = [each for each in updates if each.json()["rows"]]
        figures["An update with a trial, kB"] = median(len(each.body()) for each in news) / 1e3
        page.close()

    feed, seconds = Feed(""), []
    for _ in range(UPDATES):
        study.optimize(evaluate, 1)
        began = time.process_time()
        feed.take(study.snapshot())
        seconds.append(time.process_time() - began)
    figures["Making that update, ms of CPU"] = 1000 * median(seconds)

    path.unlink()
    with command(folder, "report", "s.db", "--watch"):
        while not path.exists():
            time.sleep(0.1)
        page, _ = opened(browser, path.as_uri())
        figures["With `--watch`, it shows within, s"] = longest_lag(page, study, evaluate)
        page.close()
    return figures


def main() -> None:
    upswing.logging.set_verbosity(upswing.logging.ERROR)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        columns = {}
        for study in STUDIES:
            with tempfile.TemporaryDirectory() as folder:
                columns["{:,}; {}; {}".format(*study)] = figures = measure(browser, folder, *study)
    rows = (
        {"Trials; parameters; reports of each": label}
        | {head: column[label] for head, column in columns.items()}
        for label in figures
    )
    records.keep("page", rows)


if __name__ == "__main__":
    main()
