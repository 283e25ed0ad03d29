"""Write the tables of the README and the docs, from the saved results.

    python -m benchmarks.publish [--check]

A table follows a line ``<!-- figures: NAME -->``. It is worked out from runs if its name is in
``FROM_RUNS``, and is otherwise as a benchmark has measured it.
"""

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import budget, records, related, search
from benchmarks.duels import Duels, shares_won
from benchmarks.markdown import Row, cell, table
from benchmarks.paper import report
from benchmarks.paper.experiments import EXPERIMENTS
from benchmarks.suite.runs import BASELINES, RELEASE, Series

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^(<!-- figures: (\S+) -->\n\n)(?:\|.*\n)*", re.MULTILINE)


def headline() -> list[Row]:
    """On the real tasks: against each peer, and from each baseline. Then with pruning."""
    rows = [
        _on_real_tasks("Optuna's `GPSampler`", "optuna-gp"),
        _on_real_tasks("Optuna's `TPESampler`", "optuna-tpe"),
        _on_real_tasks("Ax", "ax"),
        _on_real_tasks("Upswing 0.2.0", RELEASE),
        _on_real_tasks("Upswing 0.2.0, both from a good baseline", RELEASE, "good"),
        _on_real_tasks("Upswing 0.2.0, both from a random baseline", RELEASE, "random"),
    ]
    for by, way in (("steps", "by steps"), ("seconds", "by seconds with costs given")):
        peer = f"Optuna's defaults with pruning, {way}"
        rows.append(_headline_row(peer, None, None, budget.duels("optuna", by)))
    return rows


def _on_real_tasks(title: str, peer: str, baseline: str | None = None) -> Row:
    ours = Series("upswing", baseline=baseline)
    theirs = Series(peer, baseline=baseline)
    real = search.matching("real")
    stages = [search.duels(real, theirs, ours, trials=n) for n in search.STAGES.values()]
    return _headline_row(title, *stages)


def _headline_row(title: str, *stages: Duels | None) -> Row:
    """The stages are after 10 trials, after 20 and at the end."""
    heads = ("After 10 trials", "After 20", "At the full budget")
    return {"Share of runs won against": title} | shares_won(dict(zip(heads, stages, strict=True)))


def from_baselines() -> list[Row]:
    rows = []
    for baseline in BASELINES:
        theirs = Series(RELEASE, baseline=baseline)
        ours = Series("upswing", baseline=baseline)
        won = search.won_by_stage(search.matching("real"), theirs, ours)
        rows.append({"Baseline": baseline.title()} | won)
    return rows


def good_baseline_beaten() -> list[Row]:
    each = [Series(optimiser, baseline="good") for optimiser in ("upswing", RELEASE)]
    return search.baseline_beaten(search.matching("real"), each)


def headline_speed() -> list[Row]:
    rows = []
    for case, name, time, ratio in (
        ("10 to 30 trials", "speed-early", "Trials 11 to 30, ms", "Ratio"),
        ("200 trials with learning curves", "budget-speed", "A suggestion, ms", "Ratio"),
    ):
        heads = {"CPU ms a suggestion": time, "Times faster than Optuna's `GPSampler`": ratio}
        rows.append({"With": case} | {head: _span(name, column) for head, column in heads.items()})
    return rows


def _span(name: str, column: str) -> str:
    values = [row[column] for row in records.measured(name)]
    return " to ".join(dict.fromkeys([cell(min(values)), cell(max(values))]))


def _experiment(name: str) -> list[Row]:
    return report.rows(list(EXPERIMENTS[name](Path())), report.saved(name))


FROM_RUNS: dict[str, Callable[[], list[Row]]] = {
    "headline": headline,
    "headline-speed": headline_speed,
    "search-real": lambda: search.by_peer(search.matching("real")),
    "search-all": lambda: search.by_peer(search.matching("all")),
    "search-release": partial(search.by_kind, Series(RELEASE)),
    "search-gp": partial(search.by_kind, Series("optuna-gp")),
    "search-tpe": partial(search.by_kind, Series("optuna-tpe")),
    "search-baselines": from_baselines,
    "search-baseline-beaten": good_baseline_beaten,
    "search-losses": search.losses,
    "budget": budget.by_peer,
    "budget-trials": budget.in_trials,
    "budget-misleading": budget.misleading,
    "related": related.by_family,
    "related-botorch": related.against_botorch,
} | {f"paper-{name}": partial(_experiment, name) for name in EXPERIMENTS}


def _filled(block: re.Match[str]) -> str:
    marker, name = block.groups()
    if not (rows := FROM_RUNS[name]() if name in FROM_RUNS else records.measured(name)):
        raise SystemExit(f"No results are saved for the table {name}.")
    return marker + table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="fail if a page would change")
    check = parser.parse_args().check
    for page in PAGES:
        if (new := _BLOCK.sub(_filled, old := page.read_text("utf-8"))) != old:
            if check:
                raise SystemExit(f"{page.name} differs from the saved results.")
            page.write_text(new, "utf-8")


if __name__ == "__main__":
    main()
