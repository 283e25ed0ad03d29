"""Placeholders such as ``{rate}``, and the ways to write a value so that it reads back the same."""

import json
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from upswing.constraints.spelling import hint
from upswing.exceptions import CampaignError

OWN_NAMES = ("trial", "checkpoint_dir")
"""The placeholders that are no parameter's. A parameter of such a name takes its place."""

_LIKE_A_PLACEHOLDER = r"\{ ?(?P<unknown>[^\W\d][\w. -]*)(:[\d.,<>^+]*[defgs%])?\}"
"""Such as ``{slot}`` or ``{rate:.3f}``, but not JSON or a block of code."""
_BARE_IN_HYDRA = re.compile(r"(?!(true|false|null|inf|nan)$)[a-z/][\w/.-]*", re.I | re.ASCII)

Mark = re.Match[str]
"""A placeholder with its ``name`` and ``form``, an ``unknown`` one, or a doubled brace."""


class Placeholders:
    """Finds ``{name}`` and ``{name:form}`` in a text, but not a shell's or Hydra's ``${name}``.

    In a text that has ``{{``, each ``{{`` or ``}}`` stands for one brace.
    """

    def __init__(self, names: Collection[str]) -> None:
        self.names = list(dict.fromkeys([*names, *OWN_NAMES]))
        known = "|".join(map(re.escape, self.names))
        placeholder = rf"\{{(?P<name>{known})(:(?P<form>[a-z]{{2,}}|--?[^\s{{}}]+))?\}}"
        self._marks = re.compile(rf"\{{\{{|\}}\}}|(?<!\$)({placeholder}|{_LIKE_A_PLACEHOLDER})")

    def known(self, text: str) -> list[Mark]:
        return [mark for mark in self._marks.finditer(text) if mark["name"]]

    def unknown(self, text: str) -> list[Mark]:
        return [mark for mark in self._marks.finditer(text) if mark["unknown"]]

    def whole(self, text: str) -> Mark | None:
        """The placeholder that is all of the text, if there is one."""
        mark = self._marks.fullmatch(text)
        return mark if mark and mark["name"] else None

    def refusal(self, mark: Mark, where: str) -> CampaignError:
        """The error for an `unknown` placeholder."""
        return CampaignError(
            f"{where} has {mark[0]}, which is no parameter's placeholder."
            f"{hint(mark['unknown'], self.names)} To pass it on as it is, write {{{mark[0]}}}. "
            "Each trial also has {trial} and {checkpoint_dir}."
        )

    def fill(self, text: str, write: Callable[[Mark], str]) -> str:
        """The text with each known placeholder replaced."""

        def replacement(mark: Mark) -> str:
            if mark["name"]:
                return write(mark)
            # JSON can end in two braces, but never has two that open.
            return mark[0][0] if not mark["unknown"] and "{{" in text else mark[0]

        return self._marks.sub(replacement, text)


def as_text(value: Any) -> str:
    """A value as an argument: text as it is, ``true`` or ``false``, and a list as JSON."""
    if isinstance(value, bool | list):
        return as_literal(value)
    if isinstance(value, float) and -1 < value < 0:
        return format(Decimal(str(value)), "f")  # To argparse, -1e-05 looks like an option.
    return str(value)


def as_literal(value: Any) -> str:
    """A value in the form that JSON, TOML and YAML share."""
    if isinstance(value, list):
        return f"[{','.join(map(as_literal, value))}]"
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", str(value))  # To PyYAML, 1e-05 is text.
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def as_override(value: Any) -> str:
    """A value in Hydra's grammar, in which text that could be anything else needs quotes."""
    if isinstance(value, list):
        return f"[{','.join(map(as_override, value))}]"
    if not isinstance(value, str) or _BARE_IN_HYDRA.fullmatch(value):
        return as_text(value)
    # A backslash is special only before what it could escape, first to OmegaConf and then to Hydra.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    text = re.sub(r"(\\*)'", r"\1\1\\'", text)
    return "'" + re.sub(r"(\\+)\Z", r"\1\1", text) + "'"
