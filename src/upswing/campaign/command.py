"""The command that `upswing run` repeats, with a placeholder for each parameter."""

import hashlib
import json
import os
import re
import shutil
from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from upswing.constraints.spelling import hint
from upswing.exceptions import CampaignError

_LIKE_A_PLACEHOLDER = r"(?<!\$)\{ ?(?P<unknown>[^\W\d][\w. -]*)(:[\d.,<>^+]*[defgs%])?\}"
"""Such as ``{slot}`` or ``{rate:.3f}``, but not JSON, a block of code or a shell's ``${HOME}``."""
_SALT_BYTES = 16


class Command:
    """A program and its arguments, in which ``{name}`` stands for a parameter's value.

    In an argument that has ``{{``, each ``{{`` or ``}}`` stands for one brace.

    Args:
        words: The program, and then its arguments.
        names: The parameters.
        optional: Those of them that the command need not use.

    Raises:
        CampaignError: A placeholder is missing or unknown, or there is no such program.
    """

    def __init__(self, words: Sequence[str], names: Collection[str], optional: Collection[str]):
        self._words = list(words)
        known = "|".join(map(re.escape, names))
        self._marks = re.compile(rf"\{{\{{|\}}\}}|\{{(?P<name>{known})\}}|{_LIKE_A_PLACEHOLDER}")
        self._check_not_rewritten(names)
        used = set(optional)
        for mark in (mark for word in words for mark in self._marks.finditer(word)):
            used.add(mark["name"])
            if mark["unknown"]:
                raise CampaignError(
                    f"The command has {mark[0]}, which is no parameter's placeholder."
                    f"{hint(mark['unknown'], names)} To pass it on as it is, write {{{mark[0]}}}. "
                    "The variable UPSWING_TRIAL holds each trial's number."
                )
        if unused := [f"{{{name}}}" for name in names if name not in used]:
            raise CampaignError(f"The command does not use {', '.join(unused)}. Put each in it.")
        if not self._marks.search(words[0]) and not shutil.which(words[0]):
            raise CampaignError(f"There is no program {words[0]!r}, or it is not executable.")

    def filled_in(self, params: Mapping[str, Any]) -> list[str]:
        """The words to run for these values."""

        def replacement(mark: re.Match[str]) -> str:
            if mark["name"] is None:
                # JSON can end in two braces, but never has two that open.
                return mark[0][0] if "{{" in mark.string else mark[0]
            value = params[mark["name"]]
            return str(value).lower() if isinstance(value, bool) else str(value)

        return [self._marks.sub(replacement, word) for word in self._words]

    def fingerprint(self, former: str | None = None) -> str:
        """A text that equals a ``former`` fingerprint only if that was this command's.

        A command may hold a secret, so it is hashed as a password is: slowly, and with a salt.
        """
        salt = bytes.fromhex(former)[:_SALT_BYTES] if former else os.urandom(_SALT_BYTES)
        digest = hashlib.pbkdf2_hmac("sha256", json.dumps(self._words).encode(), salt, 200_000)
        return (salt + digest).hex()

    def _check_not_rewritten(self, names: Collection[str]) -> None:
        """To PowerShell, braces hold a script, which it passes on in base 64."""
        for name in names if "-encodedCommand" in self._words else ():
            if b64encode(name.encode("utf-16-le")).decode() in self._words:
                raise CampaignError(
                    f"PowerShell has rewritten {{{name}}}. "
                    f'Put each argument that has braces in double quotes, as in "{{{name}}}".'
                )
