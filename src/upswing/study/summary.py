"""The summary of a study that a notebook displays."""

from collections.abc import Iterable
from html import escape

from upswing.history import FrozenTrial, Metric, TrialState
from upswing.study.snapshot import Snapshot

_MOST_TRIALS = 5
_MOST_PARAMETERS = 30
_MOST_CHARACTERS = 120


def summary_html(study: Snapshot) -> str:
    """Its objectives, its trials by state, and the best of them. It fits no model."""
    history = study.history
    counts = history.roster.counts
    states = [f"{counts[state]:,} {state.name}" for state in TrialState if counts[state]]
    facts = [f"Trials: {', '.join(states) or 'none'}"]
    facts += [f"{each.name}: {each.goal}" for each in history.problem.objectives]
    if history.costs.count:
        facts.append(f"Cost: {history.costs.spent:.4g}")
    # These classes keep a notebook from taking text between dollar signs for mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>Study {_text(study.study_name)}</b>'
        f"<p>{'<br>'.join(map(_text, facts))}</p>{_best(study)}</div>"
    )


def _best(study: Snapshot) -> str:
    """A table with a column for the best trial, or for some that spread over the Pareto front."""
    front = sorted(study.pareto_front(), key=lambda trial: trial.values or [])
    if not front:
        return "<p>No trial is complete and feasible yet.</p>"
    shown = _spread(front) if len(study.objectives) > 1 else [min(front)]
    title = f"{len(shown)} of {len(front)} on the Pareto front" if len(shown) > 1 else "Best"
    rows = [_row("th", title, (f"Trial {trial.number}" for trial in shown))]
    for metric in study.history.problem.metrics:
        if not metric.is_constraint:
            rows.append(_row("th", metric.name, (_result(trial, metric) for trial in shown)))
    names = list({name: None for trial in shown for name in trial.params})
    for name in names[:_MOST_PARAMETERS]:
        rows.append(_row("td", name, (trial.params.get(name, "") for trial in shown)))
    table = f"<table>{''.join(rows)}</table>"
    if len(names) > _MOST_PARAMETERS:
        return f"{table}<p>And {len(names) - _MOST_PARAMETERS} more parameters.</p>"
    return table


def _result(trial: FrozenTrial, metric: Metric) -> str:
    each = trial.measurements.get(metric.name)
    return "" if each is None else f"{each.bound or ''} {each.value:.6g}".strip()


def _spread(front: list[FrozenTrial]) -> list[FrozenTrial]:
    last = len(front) - 1
    places = {round(k * last / (_MOST_TRIALS - 1)) for k in range(_MOST_TRIALS)}
    return [front[place] for place in sorted(places)]


def _row(tag: str, label: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in (label, *cells))}</tr>"


def _text(value: object) -> str:
    text = f"{value:.6g}" if type(value) is float else str(value)
    text = text.encode(errors="backslashreplace").decode()  # A notebook sends no lone surrogate.
    return escape(text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…")
