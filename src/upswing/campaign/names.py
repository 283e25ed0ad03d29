"""Matching names as people type them."""

import difflib
import unicodedata
from collections.abc import Iterable


def normalise(text: object) -> str:
    """A key for comparing names: no letter case, invisible characters, spaces or underscores."""
    visible = (
        c for c in unicodedata.normalize("NFKC", str(text)) if unicodedata.category(c) != "Cf"
    )
    return "".join("".join(visible).casefold().replace("_", " ").split())


def hint(word: object, options: Iterable[str]) -> str:
    """A question that names the nearest option, if one is near."""
    by_key = {normalise(option): option for option in options}
    near = difflib.get_close_matches(normalise(word)[:200], by_key, n=1)
    return f" Did you mean {by_key[near[0]]!r}?" if near else ""


def escape_formula(text: str) -> str:
    """The text with a quote in front, if a spreadsheet would run it as a formula."""
    is_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
