"""Drawing charts in a Plotly figure, with its words: headings, caveats and hover labels."""

import html
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from upswing.analysis.chains import earlier_trials, is_below_the_top
from upswing.history import FrozenTrial, Measurement, Metric
from upswing.numerics.usual_range import usual_range
from upswing.study import Snapshot
from upswing.visualization import labels
from upswing.visualization.chart import Chart, Json
from upswing.visualization.labels import number_text
from upswing.visualization.quantity import Quantity

_ON_PAPER = {"xref": "paper", "yref": "paper", "showarrow": False}
_ACROSS = 3
_MOST_IN_HOVER = 12
"""Plotly shows no hover label at all if it is taller than the figure."""


def draw(chart: Chart, studies: Sequence[Snapshot], figure: Figure, **place: int) -> Figure:
    """Add a chart of these studies to a figure, or to one of its `panels`."""
    named = set()
    for trace in chart.traces.values():
        trace = {key: _as_lists(value) for key, value in trace.items()}
        meta = trace.pop("meta", {})
        study = studies[meta.get("study", 0)]
        trials = study.history.trials
        if "customdata" in trace:
            trace |= hovering(study, [trials[number] for number in trace["customdata"]])
        if "trial" in meta:
            [description] = descriptions(study, [trials[meta["trial"]]])
            trace |= {"hovertext": description, "hoverinfo": "text"}
        if "edge" in meta:
            edge = _view(chart.y, 0.5)[meta["edge"]]
            trace["y"] = [y if math.isfinite(y) else edge for y in trace["y"]]
        if name := trace.get("name"):
            trace |= {"name": text(name), "legendgroup": text(name)}
            trace["showlegend"] = name not in named
            named.add(name)
        figure.add_trace({"type": "scatter"} | trace, **place)
    figure.update_xaxes(**axis_options(chart.x), **place)
    figure.update_yaxes(**axis_options(chart.y), **place)
    for axis, add in ((chart.x, figure.add_vline), (chart.y, figure.add_hline)):
        for at, _, colour in axis.get("levels", ()):
            add(at, line={"color": colour, "dash": "dash", "width": 1}, **place)
    return figure


def axis_options(axis: Json) -> Json:
    """Plotly's options for an axis of a chart. One of values is linear, and has no wild ones."""
    options: Json = {"zeroline": False}
    if "title" in axis:
        options["title"] = title(axis["title"])
    if "all" in axis:
        return options | {"range": _view(axis)}
    if "ticks" in axis:
        options["tickvals"] = [at for at, _ in axis["ticks"]]
        options["ticktext"] = [text(label) for _, label in axis["ticks"]]
    if axis.get("choices"):
        options |= {"range": axis["range"], "autotickangles": [0, 90]}
    return options | ({"type": "log"} if axis.get("log") else {})


def _view(axis: Json, share: float = 1) -> list[float]:
    """An axis's range, with this share of its margin."""
    low, high = axis["range"]
    margin = share * ((high - low) * axis["margin"] or abs(low) / 10 or 1)
    return [low - margin, high + margin]


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim == 1 else value


def caveats_of(quantity: Quantity) -> str:
    """Lines for a figure's heading, on bounds, impossible results and lower fidelities."""
    lines = caveats(quantity.study, [quantity.metric]) if quantity.metric else ""
    if not quantity.study.history.outcomes.at_the_top()[quantity.numbers].all():
        lines += "<br><sup>Some trials are below the top fidelity. Their dots are squares.</sup>"
    return lines


def caveats(study: Snapshot, metrics: Iterable[Metric]) -> str:
    """Lines for a figure's heading, which name these metrics' bounds and impossible results."""
    outcomes = study.history.outcomes
    lines = ""
    for name in (metric.name for metric in metrics):
        kinds = {
            "is only a bound": outcomes.measured(name).bounds,
            "is impossible, and left out": outcomes.impossible(name),
        }
        for kind, mask in kinds.items():
            trials = [study.history.trials[number] for number in np.flatnonzero(mask)]
            if trials:
                named = [
                    f"{_result_text(t.measurements[name])} in trial {t.number}" for t in trials
                ]
                lines += f"<br><sup>{text(name)} {kind}: {text(_first_few(named))}</sup>"
    return lines


def text(content: object) -> str:
    """Users' words for a label. Plotly reads tags, and a notebook cannot send a lone surrogate."""
    return html.escape(str(content), quote=False).encode(errors="backslashreplace").decode()


def title(name: object) -> str:
    """A name as the title of an axis, in lines that fit."""
    return "<br>".join(map(text, textwrap.wrap(str(name), 32, max_lines=3, placeholder="…")))


def hovering(study: Snapshot, trials: Iterable[FrozenTrial]) -> dict[str, Any]:
    """Plotly's options that describe each of these trials under the pointer."""
    return {"hovertext": descriptions(study, trials), "hoverinfo": "text"}


def descriptions(study: Snapshot, trials: Iterable[FrozenTrial]) -> list[str]:
    """Each of these trials in a few lines, with its place in any chain of second chances."""
    links: defaultdict[int, list[str]] = defaultdict(list)
    for later, earlier in sorted(earlier_trials(study.history).items()):
        links[later].append(f"Continues trial {earlier}")
        links[earlier].append(f"Continued by trial {later}")
    return [_describe(study, trial, links[trial.number]) for trial in trials]


def _describe(study: Snapshot, trial: FrozenTrial, links: list[str]) -> str:
    """A trial's number, objectives and parameters. With no objective, it gives every result."""
    names = study.history.problem.objective_names or trial.measurements
    results = [_result_text(trial.measurements[n]) for n in names if n in trial.measurements]
    lines = [f"{_short(name)} = {_short(value)}" for name, value in trial.params.items()]
    if len(lines) > _MOST_IN_HOVER:
        lines[_MOST_IN_HOVER - 1 :] = [f"and {len(lines) - _MOST_IN_HOVER + 1} more"]
    head = f"Trial {trial.number}: {', '.join(results) or trial.state.name.lower()}"
    if is_below_the_top(study.problem, trial):
        head += ", below the top fidelity"
    return "<br>".join(map(text, [head, *links, *lines]))


def _short(value: Any) -> str:
    return number_text(value) if isinstance(value, float) else labels.clipped(str(value), 80)


def _result_text(result: Measurement) -> str:
    return labels.BOUND_SIGNS[result.bound] + number_text(result.value)


def _first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def without_wild(figure: Figure, values: Any, axis: str = "y") -> Figure:
    """Start zoomed in on the usual values if a few would flatten the rest, and say so."""
    low, high = usual_range(values) or (-math.inf, math.inf)
    wild = sorted({v for v in values if math.isfinite(v) and not low <= v <= high})
    if wild:
        margin = (high - low) / 10
        getattr(figure, f"update_{axis}axes")(range=[low - margin, high + margin])
        note = f"Off the scale: {_first_few(list(map(number_text, wild)))}"
        figure.add_annotation(
            text=note, x=1 if axis == "y" else 0, y=1, yanchor="bottom", **_ON_PAPER
        )
    return figure


def styled(figure: Figure, heading: str, lack: str | None = None, **layout: Any) -> Figure:
    """The finished figure. An empty one says what it lacks: by default, trials."""
    figure.update_layout(title=heading, template="plotly_white", **layout)
    if not any(len(getattr(t, "x", getattr(t, "dimensions", None)) or ()) for t in figure.data):
        note = lack or "Too few trials to draw yet"
        figure.add_annotation(text=note, font_size=16, x=0.5, y=0.5, **_ON_PAPER)
        figure.update_xaxes(visible=False).update_yaxes(visible=False)
    return figure


def panels(count: int, shared: bool = True) -> tuple[Figure, list[dict[str, int]]]:
    """A figure with room for so many panels, and the place of each."""
    across = min(max(count, 1), _ACROSS)
    down = max(math.ceil(count / _ACROSS), 1)
    figure = make_subplots(
        down,
        across,
        shared_yaxes=shared and "all",
        vertical_spacing=0.36 / down,
        horizontal_spacing=0.04 if shared else 0.09,
    )
    figure.update_layout(height=160 + 280 * down)
    return figure, [{"row": k // across + 1, "col": k % across + 1} for k in range(count)]
