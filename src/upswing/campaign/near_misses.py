"""Showing the lines of a program's output that came closest to a result that was not found."""

import difflib
import re

from upswing.campaign.config import Config
from upswing.campaign.following import last_lines
from upswing.campaign.logs import NUMBER
from upswing.campaign.output import Output

_SHOWN = 5
_WIDTH = 200
_MOST_KINDS = 2000
_LABELLED = re.compile(rf"(?P<label>[a-z][\w/.-]*)(?P<gap>['\"]?[ =:]+){NUMBER}", re.IGNORECASE)


def explanation(config: Config, output: Output, name: str) -> str:
    """What was looked for, the closest lines, and what to change."""
    result = config.measured[name]
    key = config.key_of(name)
    paths = output.paths(name)
    if not paths:
        return f"{key}.file: the program wrote no file {result.file}. Mend that path."
    if result.pattern:
        fault = f"{key}.pattern: '{result.pattern}' finds no number."
    elif result.file:
        fault = f"{key}: no column or JSON key {result.key or name!r} has a number."
    else:
        fault = f"{key}: the output has no JSON key {result.key or name!r}, and ends in no number."
    words = re.findall(r"[a-z][\w/]+", re.sub(r"\\.", " ", f"{result.pattern or ''}").lower())
    wanted = [(result.key or name).lower(), *words]
    # Lines that differ only in their digits are of one kind, for which the last stands.
    lines = (line[:_WIDTH] for path in paths for line in last_lines(path))
    kinds = list({re.sub(r"\d+", "0", line): line for line in lines}.values())[::-1][:_MOST_KINDS]
    closest = sorted(kinds, key=lambda line: -_closeness(line, wanted))[:_SHOWN]
    places = " and ".join(map(str, paths))
    if not closest:
        return f"{fault} Nothing was written to {places}."
    shown = "".join(f"\n    {''.join(filter(str.isprintable, line))}" for line in closest)
    return f"{fault} These lines of {places} came closest:{shown}\n{_advice(closest[0], wanted)}"


def _likeness(word: str, wanted: list[str]) -> float:
    return max(difflib.SequenceMatcher(None, word.lower(), each).ratio() for each in wanted)


def _closeness(line: str, wanted: list[str]) -> float:
    words = set(re.findall(r"[^\W\d][\w/]*", line))
    likeness = max((_likeness(word, wanted) for word in words), default=0.0)
    return likeness + 0.3 * bool(_LABELLED.search(line))


def _advice(line: str, wanted: list[str]) -> str:
    pairs = list(_LABELLED.finditer(line))
    if not pairs:
        return "Say where the result is, with a pattern, a file or a key."
    pair = max(reversed(pairs), key=lambda pair: _likeness(pair["label"], wanted))
    if pair["gap"].startswith('"'):
        return f'If it is {pair["label"]}, write key = "{pair["label"]}".'
    gap = re.sub(" +", r"\\s+", pair["gap"].replace("'", "."))
    return f"If it is {pair['label']}, write pattern = '{pair['label']}{gap}(\\S+)'."
