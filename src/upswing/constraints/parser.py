"""From the text of a constraint to expressions. Nothing here is handed to Python to run."""

import math
import re
from typing import NoReturn

from upswing.constraints.expression import FUNCTIONS, NEGATE, OPERATORS, Expression, Operation

MAX_LENGTH = 20_000
MAX_DEPTH = 50

_COMPARISONS = ("<=", ">=", "==", "<", ">")
_TOKEN = re.compile(
    r"""(?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? )
      | (?P<name> [^\W\d][\w.]* | `[^`]+` )
      | (?P<symbol> \*\* | [<>=!]= | \S )""",
    re.VERBOSE,
)


def parse(text: str) -> list[tuple[Expression, str, Expression]]:
    """Each comparison in a chain such as ``0 <= a - b <= 1``. Raises ``ValueError``."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    return _Parser(text).comparisons()


class _Parser:
    """Recursive descent, with Python's precedence."""

    def __init__(self, text: str) -> None:
        self._tokens = list(_TOKEN.finditer(text))[::-1]
        self._steps: list[float | str | Operation] = []
        self._depth = 0

    def comparisons(self) -> list[tuple[Expression, str, Expression]]:
        found, left = [], self._side()
        while sign := self._take(*_COMPARISONS):
            found.append((left, sign, left := self._side()))
        if self._tokens or not found:
            self._fail("an operator or one of <=, >=, ==, <, >")
        return found

    def _side(self) -> Expression:
        self._steps = []
        self._sum()
        return Expression(tuple(self._steps))

    def _sum(self) -> None:
        self._product()
        while sign := self._take("+", "-"):
            self._product()
            self._steps.append(OPERATORS[sign])

    def _product(self) -> None:
        self._factor()
        while sign := self._take("*", "/"):
            self._factor()
            self._steps.append(OPERATORS[sign])

    def _factor(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if sign := self._take("+", "-"):
            self._factor()
            self._steps.extend([NEGATE] if sign == "-" else [])
        else:
            self._atom()
            if self._take("**", "^"):
                self._factor()
                self._steps.append(OPERATORS["**"])
        self._depth -= 1

    def _atom(self) -> None:
        if self._take("("):
            self._sum()
            self._expect(")")
        elif not self._tokens or self._tokens[-1]["symbol"]:
            self._fail("a number or a name")
        elif (token := self._tokens.pop())["number"]:
            if math.isinf(float(token[0])):
                raise ValueError(f"{token[0]} is too large")
            self._steps.append(float(token[0]))
        elif self._take("("):
            self._call(token[0])
        else:
            self._steps.append(token[0].strip("`"))

    def _call(self, name: str) -> None:
        if name not in FUNCTIONS:
            raise ValueError(f"{name} is not one of the functions {', '.join(FUNCTIONS)}")
        function = FUNCTIONS[name]
        self._sum()
        if function.arity == 1:
            self._steps.append(function)
        else:
            self._expect(",")
            while True:
                self._sum()
                self._steps.append(function)
                if not self._take(","):
                    break
        self._expect(")")

    def _take(self, *symbols: str) -> str | None:
        if self._tokens and self._tokens[-1]["symbol"] in symbols:
            return self._tokens.pop()[0]
        return None

    def _expect(self, symbol: str) -> None:
        if not self._take(symbol):
            self._fail(repr(symbol))

    def _fail(self, expected: str) -> NoReturn:
        if not self._tokens:
            raise ValueError(f"it ends where {expected} should follow")
        token = self._tokens[-1]
        hint = "; a name with spaces goes in `backticks`" if token["name"] else ""
        raise ValueError(
            f"{token[0]!r} stands at position {token.start() + 1}, in place of {expected}{hint}"
        )
