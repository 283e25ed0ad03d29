"""Redaction: what a page that is made to be sent leaves out of a study's text.

Source code may have a secret on any line. An absolute path or a database's address tells where
things are, and whose they are.
"""

import re
from collections.abc import Sequence
from typing import Any

from upswing.visualization.labels import look_alikes, numbered

_LOCATION = re.compile(
    r"""
    (?P<web> https?:// ) (?: [^\s/]*@ )? (?P<link> [^\s'"]* )  # A link, with any login;
    |
    \b[a-z][a-z0-9+]*:// (?: [^\s"]*@ )? [^\s'"/?]*      # another URL's login and host,
    (?: /+ (?: [^/'"\n?]+ (?<!\ ) /+ )* )?               # its folders,
    (?P<last> [^\s'"?]* ) (?: \?[^\s'"]* )?              # and its last part and query;
    |
    (?: (?<![\w.~…)\]/\\]) | (?<=\\[nt]) | (?<=\s-\w) )  # or a path that nothing leads into:
    (?: [A-Za-z]:[/\\]+                                  # on a drive,
      | (?:/+|\\\\+) [\w.@$][\w.@$+ -]*(?<!\ )[/\\]+     # or in a folder of the root or a server.
    )
    (?: (?: [^/\\'"\n] | '(?=\w) )+ (?<!\ ) [/\\]+ )*    # A folder's name may hold spaces.
    """,
    re.VERBOSE,
)

_LISTING = re.compile(r"""(\n|\\n)([ \t]|\\t)|File \\*"[^"]*", line \d""")
"""An indented line or a traceback's frame, also inside a ``repr``."""

_COMMAND = re.compile(r"(?<![a-z])(command|cmd|cmdline|argv)(?![a-z])", re.IGNORECASE)
"""The name of an attribute that holds a command line."""

_QUOTING_ERROR = re.compile(
    r"""(SyntaxError|IndentationError|TabError|CalledProcessError|TimeoutExpired)(?=\()
    | Command(?=\ '.*'\ (returned|timed|died))""",
    re.VERBOSE | re.DOTALL,
)
"""An exception whose text goes on with a line of source, or a whole command."""

_END_OF_GIST = re.compile(
    r"""(?= \n | (?<!\\)\\n | \ \[\.\.\.\] | File\ \\*" )  # A line ends, or a traceback starts,
    | with\ code\ -?\d+ (?=:\ .) (?!:\ .[\w.]*(Error|Exception)\b)  # or a program is quoted.
    """,
    re.VERBOSE,
)


def without_paths(data: Any) -> Any:
    """Text, or plain data that holds some, with each path or address cut to its last part.

    Examples:
        >>> without_paths(["No file '/home/ada/My Data/x.csv'", "postgresql://ada:pw@db/runs"])
        ["No file '…/x.csv'", '…/runs']
    """
    if isinstance(data, str):
        return _LOCATION.sub(_shortened, data) if "/" in data or "\\" in data else data
    if isinstance(data, dict):
        # A chart's traces are long, and are only numbers and styles.
        return {key: v if key == "traces" else without_paths(v) for key, v in data.items()}
    if isinstance(data, list | tuple):
        return list(map(without_paths, data))
    return data


def labels_without_paths(labels: Sequence[str]) -> list[str]:
    """The labels of choices, which must still differ. Files of one name are told apart by folder.

    Examples:
        >>> labels_without_paths(["/models/small/weights.pt", "/models/large/weights.pt"])
        ['…/weights.pt (small)', '…/weights.pt (large)']
    """
    shown: list[str] = without_paths(labels)
    for group in look_alikes(shown):
        for k in group:
            folders = re.findall(r"[/\\]([\w. -]+)(?=[/\\])", labels[k].partition("?")[0])
            own = [name for name in folders if not all(name in labels[j] for j in group)]
            if own:
                shown[k] += f" ({own[-1]})"
    return numbered(shown)


def attribute(name: str, value: Any) -> Any:
    """An attribute's name and value. A command, a traceback or a listing is left out whole."""
    if isinstance(value, str):
        is_code = _LISTING.search(value) or _COMMAND.search(name)
        value = (
            "(left out, since it may hold source code)" if is_code else _cut(value, _QUOTING_ERROR)
        )
    return without_paths([name, value])


def gist(reason: str) -> Any:
    """The first line of why a trial failed. Libraries often go on to quote the code at fault.

    A program's last line may be any line of its source, so it stays only if it names an exception.
    """
    return without_paths(_cut(_cut(reason, _END_OF_GIST), _QUOTING_ERROR))


def _cut(text: str, end: re.Pattern[str]) -> str:
    found = end.search(text)
    return f"{text[: found.end()]}…" if found else text


def _shortened(location: re.Match[str]) -> str:
    """A link to a web page is kept, less any login."""
    if location["web"]:
        return location["web"] + location["link"]
    return f"…/{location['last'] or ''}"
