"""From the text of a constraint to a formula. Nothing here is handed to Python to run."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from upswing.constraints.expression import (
    FUNCTIONS,
    NEGATE,
    OPERATORS,
    Among,
    Amount,
    Expression,
    Step,
    Switch,
    as_number,
    match_key,
)
from upswing.constraints.formula import Comparison, Formula, indicates, joined
from upswing.constraints.spelling import unknown_name
from upswing.distributions import BaseDistribution, CategoricalDistribution

MAX_LENGTH = 20_000
MAX_DEPTH = 50
MAX_COMPARISONS = 2_000
"""In all of a study's constraints that have logic, and in what one text expands to."""

_SIGNS = ("<=", ">=", "==", "!=", "<", ">")
_WORDS = {"true": True, "false": False, "none": None}
_TOKEN = re.compile(
    r"""(?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? )
      | (?P<name> [^\W\d][\w.]* | `[^`]+` )
      | (?P<text> '[^']*' | "[^"]*" )
      | (?P<symbol> \*\* | [<>=!]= | \S )""",
    re.VERBOSE,
)
_HINTS = {
    "=": "equality is written ==",
    "&|!~": "logic is written with and, or and not",
    "'\"": "its closing quote is missing",
    "\u2018\u2019\u201c\u201d\u201e": "use straight quotes, not curly ones",
}


@dataclass(frozen=True)
class _Choice:
    """Text in quotes, true, false or none."""

    value: Any


_Part = list[Step] | _Choice | Formula
"""What stands between two operators, or in brackets."""


def parse(text: str, space: Mapping[str, BaseDistribution]) -> Formula:
    """Raises ``ValueError``. The space says which names are choices, and which words are names."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    return _Parser(text, space).formula()


class _Parser:
    """Recursive descent, with Python's precedence. No word is reserved: `or` may be a name."""

    def __init__(self, text: str, space: Mapping[str, BaseDistribution]) -> None:
        self._tokens, self._space = list(_TOKEN.finditer(text))[::-1], space
        self._depth = self._expanded = 0

    def formula(self) -> Formula:
        formula = self._condition(self._disjunction())
        if self._tokens:
            self._fail("an operator, `and` or `or`")
        return formula

    def _disjunction(self) -> _Part:
        return self._junction("or", lambda: self._junction("and", self._negation))

    def _junction(self, word: str, parse_part: Callable[[], _Part]) -> _Part:
        first = parse_part()
        if self._next.lower() != word:
            return first
        parts = [self._condition(first)]
        while self._take(word):
            parts.append(self._condition(parse_part()))
        return joined(parts, is_any=word == "or")

    def _negation(self) -> _Part:
        after = self._tokens[-2]["symbol"] if len(self._tokens) > 1 else "the end"
        is_name = self._next in self._space and after not in (None, "(")
        if is_name or not self._take("not"):
            return self._chain()
        with self._nested():
            return self._condition(self._negation()).negated()

    def _chain(self) -> _Part:
        """Such as ``0 <= a - b <= 1``, or ``a in [1, 2]``."""
        left, found = self._sum(), []
        if word := self._take("in", "not"):
            if word == "not":
                self._expect("in")
            return self._membership(left) if word == "in" else self._membership(left).negated()
        while sign := self._take(*_SIGNS):
            found.append(self._compared(left, sign, left := self._sum()))
        return joined(found, is_any=False) if found else left

    def _membership(self, left: _Part) -> Formula:
        if (name := _name_of(left)) is None:
            raise ValueError("only a parameter's name can stand before `in`")
        closing = {"[": "]", "(": ")"}[self._take("[", "(") or self._fail("'['")]
        items = [self._sum()]
        while self._take(",") and self._next != closing:
            items.append(self._sum())
        self._expect(closing)
        mentions = [self._mention(name, item) for item in items]
        if self._choices(left) and all(mentions):
            return _among(name, [each.value for each in mentions if each])
        return joined((self._compared(left, "==", item) for item in items), is_any=True)

    def _compared(self, left: _Part, sign: str, right: _Part) -> Formula:
        if sign in ("==", "!=") and (same := self._same_choice(left, right)):
            return same if sign == "==" else same.negated()
        sides = [Expression(tuple(self._arithmetic(side))) for side in (left, right)]
        small, large = sides[::-1] if ">" in sign else sides
        return Comparison(small, sign.replace(">", "<"), large)

    def _same_choice(self, left: _Part, right: _Part) -> Formula | None:
        """That a parameter has a certain choice, or the same as another. None for arithmetic."""
        for one, other in ((left, right), (right, left)):
            if (name := _name_of(one)) and name not in self._space and isinstance(other, _Choice):
                raise ValueError(unknown_name(name, self._space))
            if name and self._choices(one) and (mention := self._mention(name, other)):
                return _among(name, [mention.value])
        names, lists = (
            (_name_of(left), _name_of(right)),
            (self._choices(left), self._choices(right)),
        )
        if not all(lists) or all(math.isfinite(as_number(c)) for each in lists for c in each):
            return None
        theirs = set(map(match_key, lists[1]))
        shared = [choice for choice in lists[0] if match_key(choice) in theirs] or lists[0][:1]
        self._expanded += 2 * len(shared)
        if self._expanded > MAX_COMPARISONS:
            raise ValueError(f"it comes to more than {MAX_COMPARISONS} comparisons")
        pairs = ([_among(str(n), [choice], is_written=False) for n in names] for choice in shared)
        return joined((joined(pair, is_any=False) for pair in pairs), is_any=True)

    def _mention(self, name: str, part: _Part) -> _Choice | None:
        """The choice of this parameter that a part spells out, if it is one."""
        match part:
            case _Choice():
                return part
            case [float(number)]:
                return _Choice(number)
            case [float(number), operation] if operation is NEGATE:
                return _Choice(-number)
            case [Amount(word)] if word not in self._space:
                raise ValueError(unknown_name(word, self._space, compared_with=name))
        return None

    def _choices(self, part: _Part) -> Sequence[Any]:
        distribution = self._space.get(_name_of(part) or "")
        return distribution.choices if isinstance(distribution, CategoricalDistribution) else ()

    def _condition(self, part: _Part) -> Formula:
        """A part where logic needs one. A choice of true or false is a condition by itself."""
        if isinstance(part, Formula):
            return part
        if {match_key(choice)[0] for choice in self._choices(part)} == {"truth"}:
            return _among(str(_name_of(part)), [True], is_written=False)
        return self._fail(f"an operator or one of {', '.join(_SIGNS)}")

    def _arithmetic(self, part: _Part) -> list[Step]:
        if isinstance(part, _Choice):
            raise ValueError(f"{part.value!r} can only be compared with a choice, by == or !=")
        if isinstance(part, Formula):
            raise ValueError("a comparison is no number; count(a, b) counts amounts above zero")
        return part

    def _sum(self) -> _Part:
        return self._operations(("+", "-"), lambda: self._operations(("*", "/"), self._factor))

    def _operations(self, signs: Sequence[str], parse_part: Callable[[], _Part]) -> _Part:
        part = parse_part()
        while sign := self._take(*signs):
            self._arithmetic(part).extend([*self._arithmetic(parse_part()), OPERATORS[sign]])
        return part

    def _factor(self) -> _Part:
        with self._nested():
            if sign := self._take("+", "-"):
                return self._arithmetic(self._factor()) + ([NEGATE] if sign == "-" else [])
            part = self._atom()
            if self._take("**", "^"):
                return [*self._arithmetic(part), *self._arithmetic(self._factor()), OPERATORS["**"]]
            return part

    def _atom(self) -> _Part:
        if self._take("("):
            part = self._disjunction()
            self._expect(")")
            return part
        if not self._tokens or self._tokens[-1]["symbol"]:
            self._fail("a number or a name")
        if (token := self._tokens.pop())["text"]:
            return _Choice(token[0][1:-1])
        if token["number"]:
            if math.isinf(float(token[0])):
                raise ValueError(f"{token[0]} is too large")
            return [float(token[0])]
        if self._take("("):
            return self._call(token[0])
        if token[0].lower() in _WORDS and token[0] not in self._space:
            return _Choice(_WORDS[token[0].lower()])
        return [Amount(token[0].strip("`"))]

    def _call(self, name: str) -> list[Step]:
        if name not in (known := sorted([*FUNCTIONS, "count"])):
            raise ValueError(f"{name} is not one of the functions {', '.join(known)}")
        function = FUNCTIONS.get(name, OPERATORS["+"])
        arguments = [self._arithmetic(self._chain())]
        while function.arity > 1 and self._take(","):
            arguments.append(self._arithmetic(self._chain()))
        if name == "count":
            arguments = [[_switch(each)] for each in arguments]
        elif len(arguments) < function.arity:
            self._fail("','")
        self._expect(")")
        if function.arity == 1:
            return [*arguments[0], function]
        return arguments[0] + [step for each in arguments[1:] for step in (*each, function)]

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        yield
        self._depth -= 1

    @property
    def _next(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _take(self, *symbols: str) -> str | None:
        return self._tokens.pop()[0].lower() if self._next.lower() in symbols else None

    def _expect(self, symbol: str) -> None:
        if not self._take(symbol):
            self._fail(repr(symbol))

    def _fail(self, expected: str) -> NoReturn:
        if not self._tokens:
            raise ValueError(f"it ends where {expected} should follow")
        token = self._tokens[-1]
        hints = [hint for symbols, hint in _HINTS.items() if token[0] in symbols]
        if token[0].lower() in ("and", "or"):
            hints.append("each side of it needs a comparison of its own")
        elif token["name"]:
            hints.append("a name with spaces goes in `backticks`, and a choice in 'quotes'")
        place = f"{token[0]!r} stands at position {token.start() + 1}, in place of {expected}"
        raise ValueError("; ".join([place, *hints]))


def _name_of(part: _Part) -> str | None:
    match part:
        case [Amount(name)]:
            return name
    return None


def _among(name: str, choices: Sequence[Any], is_written: bool = True) -> Comparison:
    return indicates(Among(name, frozenset(map(match_key, choices)), is_written))


def _switch(argument: Sequence[Step]) -> Switch:
    if not all(isinstance(step, Amount) or step is OPERATORS["+"] for step in argument):
        raise ValueError("count takes parameters or totals of them, as in count(a, b + c)")
    return Switch(tuple(step.name for step in argument if isinstance(step, Amount)))
