"""Tables and plots of recorded curves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks import records
from benchmarks.markdown import Row
from benchmarks.paper.experiments import Curve, Series

Runs = Mapping[tuple[str, str, int], Curve]
"""By panel, label and seed."""


def saved(experiment: str) -> Runs:
    return {
        (p, label, seed): curve for p, label, seed, curve in records.read(f"paper/{experiment}")
    }


def rows(series: Sequence[Series], runs: Runs) -> list[Row]:
    """The median and the range of the last figure, with a row for each panel."""
    ends = [(each, last) for each in series if len(last := _filled(each, runs)[:, -1])]
    counts: dict[str, set[int]] = {}
    for each, last in ends:
        counts.setdefault(each.label, set()).add(len(last))
    panels: dict[str, Row] = {}
    for each, last in ends:
        digits = 5 if each.optimum else 3  # Enough to show the gap to the optimum.
        middle, low, high = (f"{v:.{digits}g}" for v in (np.median(last), last.min(), last.max()))
        head, cell = each.label, f"{middle} ({low} to {high})" if len(last) > 1 else middle
        if len(counts[each.label]) > 1:
            cell += _runs(len(last))
        else:
            head += _runs(len(last))
        panels.setdefault(each.panel, {"Problem": each.panel})[head] = cell
    return list(panels.values())


def _runs(count: int) -> str:
    return f", {count} run" + "s" * (count > 1)


def plot(series: Sequence[Series], runs: Runs, path: Path) -> None:
    """The median of each series, with a band between the quartiles."""
    from matplotlib.figure import Figure

    panels = list(dict.fromkeys(each.panel for each in series))
    labels = list(dict.fromkeys(each.label for each in series if each.label != "Random"))
    columns = 4 if len(panels) % 4 == 0 else min(len(panels), 3)
    height = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(3 * columns + 1.9, 2.5 * height + 0.3), layout="constrained")
    axes = dict(zip(panels, figure.subplots(height, columns, squeeze=False).flat, strict=False))
    lines = {}
    for each in series:
        if not len(curves := _filled(each, runs)):
            continue
        ax, colour = (
            axes[each.panel],
            "grey" if each.label == "Random" else f"C{labels.index(each.label)}",
        )
        ax.set_title(each.panel, fontsize=10)
        if each.optimum is not None:
            curves = np.abs(curves - each.optimum)
            ax.set_yscale("log")
        quartiles = np.quantile(curves, [0.25, 0.5, 0.75], axis=0, method="nearest")
        quartiles[1] = np.median(curves, axis=0)
        low, middle, high = np.where(np.isfinite(quartiles), quartiles, np.nan)
        steps = np.arange(1, each.budget + 1)
        (lines[each.label],) = ax.plot(steps, middle, color=colour)
        ax.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.supxlabel("Evaluations", fontsize=10)
    measure = series[0].measure if series[0].optimum is None else "Gap to the optimum"
    figure.supylabel(measure, fontsize=10)
    figure.savefig(path, dpi=80)


def _filled(series: Series, runs: Runs) -> np.ndarray:
    """The figure after each evaluation; infinite before there is one. (runs, budget)"""
    keys = ((series.panel, series.label, seed) for seed in range(series.seeds))
    curves = [runs[key] for key in keys if key in runs]
    filled = np.full((len(curves), series.budget), np.inf)
    for row, curve in zip(filled, curves, strict=True):
        for count, value in curve:
            row[count - 1 :] = value
    return filled
