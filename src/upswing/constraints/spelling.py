"""Messages for a name or a choice that a space does not have."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from upswing.constraints.expression import Among, match_key
from upswing.distributions import BaseDistribution

_MOST_LISTED = 20


def unknown_name(
    name: str, space: Mapping[str, BaseDistribution], compared_with: str | None = None
) -> str:
    """A word that is compared with a parameter may be one of its choices, without the quotes."""
    choices = getattr(space.get(compared_with or ""), "choices", ())
    if near := _nearest(name, [choice for choice in choices if isinstance(choice, str)]):
        return f"{name} is no parameter. A choice goes in quotes, as in {near[0]!r}"
    return f"{name!r} is not in the declared space, which has {_options(name, list(space))}"


def check_choices(mention: Among, offered: Sequence[Any], retired: Iterable[Any]) -> None:
    """Raise ``ValueError`` for a choice that the parameter neither has nor once had."""
    unknown = mention.keys - set(map(match_key, [*offered, *retired]))
    if unknown and mention.is_written:
        kind, choice = min(unknown, key=repr)
        written = choice if kind == "other" else repr(choice).removesuffix(".0")
        raise ValueError(
            f"{written} is not a choice of {mention.name!r}, "
            f"which has {_options(written.strip(chr(39)), offered)}"
        )


def _options(word: str, options: Sequence[Any]) -> str:
    listed = ", ".join(map(repr, options[:_MOST_LISTED])) + ", ..." * (len(options) > _MOST_LISTED)
    return f"[{listed}]" + "".join(f". Did you mean {near!r}?" for near in _nearest(word, options))


def _nearest(word: str, options: Sequence[Any]) -> list[Any]:
    by_text = {str(option).casefold(): option for option in options}
    return [by_text[text] for text in difflib.get_close_matches(word[:200].casefold(), by_text, 1)]
