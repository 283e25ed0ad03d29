"""Putting the page together: its markup, style, script and data in one file."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from string import Template

from plotly.offline import get_plotlyjs

from upswing.report.contents import Json, compact_json
from upswing.report.feed import Feed
from upswing.study import Snapshot, Study

_SCRIPTS = ("dom", "format", "plot", "table", "figures", "trial", "sections", "live")
"""In the order in which they build on each other."""


class Report(str):
    """The HTML of a page. In a notebook it displays itself."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<Upswing report: {len(self):,} characters of HTML>"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 820px; border: 0"
        return f'<iframe title="Report" style="{style}" srcdoc="{html.escape(self)}"></iframe>'


def render(study: Study | Snapshot, title: str | None = None) -> Report:
    """A study as one HTML page, which needs no server and no network.

    Args:
        study: A study, or a snapshot of one.
        title: The page's heading; by default the study's name.

    Returns:
        The HTML, as a string that a notebook displays as the page.
    """
    feed = Feed(study.study_name, name="")
    feed.take(study.snapshot())
    feed.set("title", title or study.study_name)
    feed.fit(wait=True)
    return Report(assemble(feed.since()))


def assemble(update: Json, link: Mapping[str, str | float] | None = None, data: str = "") -> str:
    """The page, in ASCII, so that it survives being saved in any encoding.

    Args:
        update: Everything from a `Feed`.
        link: How it stays current: ``poll`` is a URL of updates, and ``script`` the start of the
            names of files that hold them. ``home`` is the URL of a list of studies. A page that
            will not change has the time at which it was ``written``.
        data: The update, if it has been `packed` already.
    """
    link = link or {}
    script, script_hash = _script()
    plotly, plotly_hash = _plotly()
    watched = " 'self' file:" if "script" in link else ""
    is_list = "poll" in link and "home" not in link  # The list of studies draws no plot.
    policy = {
        "default-src": "'none'",
        "script-src": f"{script_hash} {plotly_hash}{watched}",
        "connect-src": "'self'" if "poll" in link else "'none'",
        "style-src": "'unsafe-inline'",
        "img-src": "data:",
        "base-uri": "'none'",
    }
    page = Template(_static("page.html")).substitute(
        policy="; ".join(map(" ".join, policy.items())),
        title=html.escape(update["parts"]["title"]),
        style=_static("page.css"),
        summary=html.escape(_in_words(update)),
        link=html.escape(json.dumps(link)),
        update=data or packed(update),
        plotly="" if is_list else plotly,
        script=script,
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def as_json(update: Json) -> str:
    """An update from a `Feed`, in which each row brings the text that it already has."""
    head = compact_json({key: value for key, value in update.items() if key != "rows"})
    return f'{head[:-1]},"rows":[{",".join(row.text for row in update["rows"])}]}}'


def packed(update: Json) -> str:
    """JSON, gzipped and in base 64. So it is small, and no text in it can end its element."""
    return _packed(as_json(update), level=1)


def _packed(text: str, level: int) -> str:
    return base64.b64encode(gzip.compress(text.encode(), level, mtime=0)).decode()


def _in_words(update: Json) -> str:
    """The gist, for a viewer that runs no script."""
    parts = update["parts"]
    if "layout" not in parts:
        return ""
    layout = parts["layout"]
    counts = parts["totals"]["counts"]
    lines = [", ".join(f"{count:,} {state}" for state, count in counts.items()) or "No trials yet"]
    best = parts["standing"]["best"][:20]
    for row in update["rows"]:
        if row["number"] in best:
            columns = layout["results"] + layout["params"]
            cells = zip_longest(columns, row.get("bounds", ()), row["values"] + row["params"])
            shown = [f"{c['name']} = {sign or ''}{v}" for c, sign, v in cells if v is not None]
            lines.append(f"Best: {layout['unit'].lower()} {row['id']}, with {', '.join(shown)}")
    return "\n".join(lines)


def _static(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


@cache
def _script() -> tuple[str, str]:
    """The page's own script in ASCII, and its hash."""
    joined = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    script = "".join(c if c.isascii() else json.dumps(c)[1:-1] for c in joined)
    return script, _hash(script)


@cache
def _plotly() -> tuple[str, str]:
    """Plotly's script packed, and its hash."""
    script = get_plotlyjs()
    return _packed(script, level=4), _hash(script)


def _hash(script: str) -> str:
    """What allows this script, and no other, in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
