"""Putting the page together."""

import html
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from numbers import Real
from string import Template
from typing import Any

from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from upswing.analysis.cross_validation import leave_one_out
from upswing.analysis.sensitivity import total_effects
from upswing.analysis.slices import Slices
from upswing.importance import objective_target, ordered_shares
from upswing.report.summary import trial_records
from upswing.study import Snapshot, Study
from upswing.visualization import plot_pareto_front
from upswing.visualization.common import Quantity, styled
from upswing.visualization.model import leave_one_out_figure, model_figure
from upswing.visualization.parameters import importance_bars
from upswing.visualization.progress import draw_history

_MOST_ROWS = 5000
_MOST_PANELS = 12
_STATES = {
    "RUNNING": "pending",
    "FAIL": "failed",
    "WAITING": "queued",
    "PARTIAL": "partly measured",
}


def render(study: Study | Snapshot, title: str | None = None, reload: bool = False) -> str:
    """The page. With ``reload``, a browser fetches it again every few seconds."""
    records = trial_records(study := study.snapshot())
    counts = Counter(_STATES.get(row["state"], row["state"].lower()) for row in records)
    sections = [*_best(study)]
    for k, name in enumerate(study.objective_names):
        sections += _objective(study, k, name)
    cut = f"<p>The latest {_MOST_ROWS:,} are shown.</p>" * (len(records) > _MOST_ROWS)
    sections += ["<h2>Trials</h2>", cut, _table(records[-_MOST_ROWS:], "trials")]
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(title or study.study_name),
        counts=", ".join(f"{count:,} {state}" for state, count in counts.items())
        or "No trials yet",
        sections="\n".join(sections),
        plotly=get_plotlyjs(),
        reload=str(reload).lower(),
    )


def _best(study: Snapshot) -> Iterator[str]:
    names = study.objective_names
    yield "<h2>Best settings</h2>"
    if not (front := study.pareto_front(reachable=True)):
        yield "<p>No complete trial lies within the ranges and meets every constraint yet.</p>"
        return
    front = front if len(names) > 1 else front[:1]
    yield f"<h3>{'The Pareto front, as' if len(names) > 1 else 'The best that was'} measured</h3>"
    yield _table([_row(names, t.values or (), t.params) for t in front], "best")
    rows = []
    for each in study.recommendations():
        texts = [f"{v.estimate:.4g} ({v.low:.4g} to {v.high:.4g})" for v in each.values]
        rows.append(_row(names, texts, each.params))
    yield "<h3>What the model recommends, with 95% intervals</h3>" + _table(rows, "recommended")
    if len(names) in (2, 3):
        yield _card("Pareto front", plot_pareto_front(study, target_names=names))


def _row(names: list[str], values: Sequence[Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """The results come first, where a narrow screen shows them."""
    settings = {f"param {name}" if name in names else name: v for name, v in params.items()}
    return dict(zip(names, values, strict=True)) | settings


def _objective(study: Snapshot, index: int, name: str) -> Iterator[str]:
    quantity = Quantity.of(study, objective_target(index), name, objective=index)
    draw_history(progress := Figure(), study, quantity, with_best=True)
    legend = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}
    styled(progress, "", xaxis_title="Trial", yaxis_title=quantity.name, legend=legend)
    yield f"<h2>{html.escape(name)} <small>{study.directions[index]}</small></h2>"
    hollow = "A hollow dot misses a limit, or was not measured against it."
    yield _card("Progress", progress, "" if all(quantity.feasible) else hollow)
    if (model := study.model()) is None:
        return
    shares = dict([*ordered_shares(total_effects(model, index)).items()][:_MOST_PANELS])
    validation = leave_one_out(model, index)
    yield '<div class="cards">' + _card("Importances", importance_bars({name: shares}))
    yield _card(
        "How well the model predicts", leave_one_out_figure(validation, quantity), str(validation)
    )
    yield "</div><h3>The model along each parameter, with the others at their best</h3>"
    yield '<div class="cards small">'
    yield from (
        _card("", model_figure(study, Slices(model, index), quantity, [each])) for each in shares
    )
    yield "</div>"


def _card(heading: str, figure: Figure, caption: str = "") -> str:
    figure.update_layout(title=None, height=None, margin={"l": 50, "r": 36, "t": 10, "b": 45})
    parts = [
        f"<h3>{heading}</h3>" * bool(heading),
        f'<div class="plot" data-figure="{html.escape(figure.to_json())}"></div>',
    ]
    return f"<figure>{''.join(parts)}<figcaption>{html.escape(caption)}</figcaption></figure>"


def _table(records: Sequence[Mapping[str, Any]], identifier: str) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, Real) and not isinstance(value, bool):
            shown = f"{value:.5g}" if isinstance(value, float) else value
            return f'<td class="number" title="{value}">{shown}</td>'
        return f"<td>{'' if value is None else html.escape(str(value)[:500])}</td>"

    names = list({name: None for record in records for name in record})
    head = "".join(f"<th><button>{html.escape(name)}</button></th>" for name in names)
    body = "\n".join(f"<tr>{''.join(cell(row.get(n)) for n in names)}</tr>" for row in records)
    table = f'<table id="{identifier}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    return f'<div class="scroll">{table}</div>'
