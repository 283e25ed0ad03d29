"""Putting the page together: its markup, style, script and data in one file."""

import base64
import gzip
import hashlib
import html
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any, NamedTuple

from plotly.offline import get_plotlyjs

from upswing.report.contents import Json, compact_json
from upswing.report.feed import Feed
from upswing.study import Snapshot, Study

_SCRIPTS = ("view", "format", "plot", "table", "trial", "sections", "live")
"""In the order in which they build on each other."""


class Extension(NamedTuple):
    """The scripts and the style that make a page, after those of a study's sections."""

    package: str
    """It has them in its folder ``static``."""
    scripts: Sequence[str]
    style: str | None = None


_REPORT = Extension(__package__, ("report",))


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


def assemble(
    update: Json,
    link: Mapping[str, Any] | None = None,
    data: str = "",
    extension: Extension = _REPORT,
) -> str:
    """The page, in ASCII, so that it survives being saved in any encoding.

    Args:
        update: Everything from a `Feed`.
        link: How it stays current: ``poll`` is a URL of updates, and ``script`` the start of the
            names of files that hold them. ``home`` is the URL of a list of studies. A page that
            will not change has the time at which it was ``written``. ``plotly`` is a URL of
            that library, in place of a copy in the page.
        data: The update, if it has been `packed` already.
        extension: What the page is.
    """
    link = link or {}
    script, script_hash = _script(extension)
    vue, vue_hash = _vue()
    is_list = "poll" in link and "home" not in link  # It draws no plot, or fetches Plotly itself.
    plotly, plotly_hash = ("", "") if is_list else _plotly()
    fetched = " 'self' file:" if "script" in link else " 'self'" if "plotly" in link else ""
    own_style = _static(extension.style, extension.package) if extension.style else ""
    policy = {
        "default-src": "'none'",
        "script-src": f"{script_hash} {vue_hash} {plotly_hash}{fetched}",
        "connect-src": "'self'" if "poll" in link else "'none'",
        "style-src": "'unsafe-inline'",
        "img-src": "data:",
        "base-uri": "'none'",
    }
    page = Template(_static("page.html")).substitute(
        policy="; ".join(map(" ".join, policy.items())),
        title=html.escape(update["parts"]["title"]),
        style=_static("page.css") + own_style,
        summary=html.escape(_in_words(update)),
        link=html.escape(json.dumps(link)),
        update=data or packed(update),
        plotly=plotly,
        vue=vue,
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


def _static(name: str, package: str = __package__) -> str:
    return files(package).joinpath("static", name).read_text("utf-8")


@cache
def _script(extension: Extension) -> tuple[str, str]:
    """The page's own script, and its hash."""
    shared = (_static(f"{name}.js") for name in _SCRIPTS)
    own = (_static(f"{name}.js", extension.package) for name in extension.scripts)
    return _inline("\n".join([*shared, *own]))


@cache
def _vue() -> tuple[str, str]:
    """Vue's script, and its hash. Kitware's trame-client is what brings it to Python."""
    return _inline(
        files("trame_client").joinpath("module/vue3-www/vue.global.js").read_text("utf-8")
    )


def _inline(script: str) -> tuple[str, str]:
    """A script in ASCII, and its hash."""
    script = re.sub(r"[^\x00-\x7f]", lambda found: json.dumps(found[0])[1:-1], script)
    return script, _hash(script)


@cache
def _plotly() -> tuple[str, str]:
    """Plotly's script packed, and its hash."""
    script = get_plotlyjs()
    return _packed(script, level=4), _hash(script)


def _hash(script: str) -> str:
    """What allows this script, and no other, in a content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
