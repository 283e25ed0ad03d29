"""From the text of a constraint to a formula. Nothing here is handed to Python to run."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from upswing.constraints.expression import (
    Among,
    Amount,
    Expression,
    Switch,
    apply,
    as_number,
    batch_sum,
    greatest,
    least,
    match_key,
    names_in,
    product,
    single,
    total,
)
from upswing.constraints.formula import Comparison, Formula, indicates, indicator, joined
from upswing.constraints.spelling import unknown_name
from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution

MAX_LENGTH = 20_000
MAX_DEPTH = 50
MAX_COMPARISONS = 2_000
"""In all of a study's constraints that have logic, and in what one text expands to."""

_SIGNS = ("<=", ">=", "==", "!=", "<", ">")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "max": greatest,
    "min": least,
    "sqrt": np.sqrt,
    "sum": batch_sum,
}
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


_Part = float | Amount | _Choice | Expression | Formula
"""What stands between two operators, or in brackets. A lone number or name is kept as it is."""


def parse(text: str, space: Mapping[str, BaseDistribution]) -> Formula:
    """Raises ``ValueError``. The space says which names are choices, and which words are names."""
    return _Parser(text, space).formula()


def parse_number(
    text: str, space: Mapping[str, BaseDistribution], applies: Mapping[str, Expression]
) -> Expression:
    """The same for arithmetic, in which a comparison counts as 1 or 0.

    A parameter is multiplied by its indicator in ``applies``, if it has one there.
    """
    return _Parser(text, space, applies).number()


class _Parser:
    """Recursive descent, with Python's precedence. No word is reserved: `or` may be a name."""

    def __init__(
        self,
        text: str,
        space: Mapping[str, BaseDistribution],
        applies: Mapping[str, Expression] | None = None,
    ) -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH} characters")
        self._applies = applies
        """Only for `number`."""
        self._tokens = list(_TOKEN.finditer(text))[::-1]
        """Those that are left, with the next one last."""
        self._space = space
        self._depth = 0
        self._expanded = 0

    def formula(self) -> Formula:
        formula = self._logical(self._disjunction())
        if self._tokens:
            self._fail("an operator, `and` or `or`")
        return formula

    def number(self) -> Expression:
        expression = self._arithmetic(self._disjunction())
        if self._tokens:
            self._fail("an operator")
        return expression

    def _disjunction(self) -> _Part:
        return self._junction("or", lambda: self._junction("and", self._negation))

    def _junction(self, word: str, parse_part: Callable[[], _Part]) -> _Part:
        first = parse_part()
        if self._next.lower() != word:
            return first
        parts = [self._logical(first)]
        while self._take(word):
            parts.append(self._logical(parse_part()))
        return joined(parts, is_any=word == "or")

    def _negation(self) -> _Part:
        after = self._tokens[-2]["symbol"] if len(self._tokens) > 1 else "the end"
        is_name = self._next in self._space and after not in (None, "(")
        if is_name or not self._take("not"):
            return self._chain()
        with self._nested():
            return self._logical(self._negation()).negated()

    def _chain(self) -> _Part:
        """Such as ``0 <= a - b <= 1``, or ``a in [1, 2]``."""
        left = self._sum()
        if self._take("in"):
            return self._membership(left)
        if self._take("not"):
            self._expect("in")
            return self._membership(left).negated()
        found = []
        while sign := self._take(*_SIGNS):
            right = self._sum()
            found.append(self._compared(left, sign, right))
            left = right
        return joined(found, is_any=False) if found else left

    def _membership(self, left: _Part) -> Formula:
        if not isinstance(left, Amount):
            raise ValueError("only a parameter's name can stand before `in`")
        opening = self._take("[", "(") or self._fail("'['")
        closing = "]" if opening == "[" else ")"
        items = [self._sum()]
        while self._take(",") and self._next != closing:
            items.append(self._sum())
        self._expect(closing)
        return self._mention(left, items) or joined(
            (self._compared(left, "==", item) for item in items), is_any=True
        )

    def _compared(self, left: _Part, sign: str, right: _Part) -> Formula:
        if sign in ("==", "!="):
            same = self._mention(left, [right]) or self._mention(right, [left])
            same = same or self._same_choice(left, right)
            if same:
                return same if sign == "==" else same.negated()
        if ">" in sign:
            left, right = right, left
        excess = relative_excess(self._arithmetic(left), self._arithmetic(right), self._space)
        return Comparison(excess, sign.replace(">", "<"))

    def _mention(self, parameter: _Part, items: Sequence[_Part]) -> Formula | None:
        """That a categorical parameter has one of these choices. None if it is arithmetic."""
        if not isinstance(parameter, Amount):
            return None
        if parameter.name not in self._space and isinstance(items[0], _Choice):
            raise ValueError(unknown_name(parameter.name, self._space))
        if not self._choices(parameter):
            return None
        choices = []
        for item in items:
            if isinstance(item, Amount) and item.name not in self._space:
                raise ValueError(unknown_name(item.name, self._space, parameter.name))
            if not isinstance(item, _Choice | float):
                return None
            choices.append(item.value if isinstance(item, _Choice) else item)
        return _among(parameter, choices)

    def _same_choice(self, left: _Part, right: _Part) -> Formula | None:
        """That two categorical parameters have the same choice. None if it is arithmetic."""
        ours = self._choices(left)
        theirs = self._choices(right)
        if not ours or not theirs or all(math.isfinite(as_number(c)) for c in [*ours, *theirs]):
            return None
        keys = set(map(match_key, theirs))
        # If the lists share nothing, any choice gives a formula that never holds.
        shared = [choice for choice in ours if match_key(choice) in keys] or ours[:1]
        self._expanded += 2 * len(shared)
        if self._expanded > MAX_COMPARISONS:
            raise ValueError(f"it comes to more than {MAX_COMPARISONS} comparisons")
        pairs = ([_among(side, [c], is_written=False) for side in (left, right)] for c in shared)
        return joined((joined(pair, is_any=False) for pair in pairs), is_any=True)

    def _choices(self, part: _Part) -> Sequence[Any]:
        """The choices, if the part is the name of a categorical parameter."""
        distribution = self._space.get(part.name) if isinstance(part, Amount) else None
        return distribution.choices if isinstance(distribution, CategoricalDistribution) else ()

    def _logical(self, part: _Part) -> Formula:
        """A part where logic needs a formula. A choice of true or false is one by itself."""
        if isinstance(part, Formula):
            return part
        if {match_key(choice)[0] for choice in self._choices(part)} == {"truth"}:
            return _among(part, [True], is_written=False)
        return self._fail(f"an operator or one of {', '.join(_SIGNS)}")

    def _arithmetic(self, part: _Part) -> Expression:
        """A part where arithmetic needs an expression."""
        if isinstance(part, _Choice):
            raise ValueError(f"{part.value!r} can only be compared with a choice, by == or !=")
        if isinstance(part, Formula):
            if self._applies is None:
                raise ValueError("a comparison is no number; count(a, b) counts amounts above zero")
            return indicator(part, self._applies)
        if isinstance(part, Amount) and self._applies and part.name in self._applies:
            return apply(product, single(part), self._applies[part.name])
        if isinstance(part, Amount):
            return single(part)
        return part if isinstance(part, Expression) else Expression(part)

    def _sum(self) -> _Part:
        first = self._product()
        rest = []
        while sign := self._take("+", "-"):
            summand = self._arithmetic(self._product())
            rest.append(summand if sign == "+" else summand * -1.0)
        return total([self._arithmetic(first), *rest]) if rest else first

    def _product(self) -> _Part:
        first = self._factor()
        rest = []
        while sign := self._take("*", "/"):
            factor = self._arithmetic(self._factor())
            rest.append(factor if sign == "*" else apply(np.reciprocal, factor))
        return apply(product, self._arithmetic(first), *rest) if rest else first

    def _factor(self) -> _Part:
        with self._nested():
            if self._take("+"):
                return self._factor()
            if self._take("-"):
                part = self._factor()
                return -part if isinstance(part, float) else self._arithmetic(part) * -1.0
            part = self._atom()
            if self._take("**", "^"):
                return apply(np.power, self._arithmetic(part), self._arithmetic(self._factor()))
            return part

    def _atom(self) -> _Part:
        if self._take("("):
            part = self._disjunction()
            self._expect(")")
            return part
        if not self._tokens or self._tokens[-1]["symbol"]:
            self._fail("a number or a name")
        token = self._tokens.pop()
        if token["text"]:
            return _Choice(token[0][1:-1])
        if token["number"]:
            if math.isinf(float(token[0])):
                raise ValueError(f"{token[0]} is too large")
            return float(token[0])
        if self._take("("):
            return self._call(token[0])
        if token[0].lower() in _WORDS and token[0] not in self._space:
            return _Choice(_WORDS[token[0].lower()])
        return Amount(token[0].strip("`"))

    def _call(self, name: str) -> Expression:
        known = sorted([*_FUNCTIONS, "count"])
        if name not in known:
            raise ValueError(f"{name} is not one of the functions {', '.join(known)}")
        arguments = [self._arithmetic(self._chain())]
        while name in ("count", "max", "min") and self._take(","):
            arguments.append(self._arithmetic(self._chain()))
        if name in ("max", "min") and len(arguments) == 1:
            self._fail("','")
        self._expect(")")
        if name == "count":
            return total(map(_switch, arguments))
        return apply(_FUNCTIONS[name], *arguments)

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


def _among(parameter: _Part, choices: Sequence[Any], is_written: bool = True) -> Comparison:
    assert isinstance(parameter, Amount)
    return indicates(Among(parameter.name, frozenset(map(match_key, choices)), is_written))


def _switch(argument: Expression) -> Expression:
    is_total = all(isinstance(t, Amount) and slope == 1 for t, slope in argument.slopes.items())
    if argument.constant or not argument.slopes or not is_total:
        raise ValueError("count takes parameters or totals of them, as in count(a, b + c)")
    return single(Switch(tuple(names_in(argument.slopes))))


def relative_excess(
    small: Expression, large: Expression, space: Mapping[str, BaseDistribution]
) -> Expression:
    """``small - large``, as a share of the median size of the two sides over the space."""
    difference = small - large
    inputs = difference.inputs
    if not inputs:
        raise ValueError("it names no parameter")
    rng = np.random.default_rng(0)
    numbers = names_in(term for term in inputs if not isinstance(term, Among))
    amounts = {n: _amounts(n, space, rng.random((65, 1))) for n in numbers}
    # Switches count as on, so that the size of a count is how many amounts it has.
    samples = [amounts[t.name] if isinstance(t, Amount) else np.ones((65, 1)) for t in inputs]
    values = np.stack(samples, axis=-1)
    places = {term: place for place, term in enumerate(inputs)}
    sizes = np.abs(small.at(values, places)) + np.abs(large.at(values, places))
    if difference.is_linear and not np.isfinite(sizes).all():
        raise ValueError("its value is not a finite number")
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    return difference * (1 / float(sizes[len(sizes) // 2])) if len(sizes) else difference


def _amounts(name: str, space: Mapping[str, BaseDistribution], shares: Any) -> Any:
    """A parameter's values at these shares of its range or list."""
    distribution = space.get(name)
    if isinstance(distribution, NumericDistribution):
        return distribution.from_unit(shares)
    if not isinstance(distribution, CategoricalDistribution):
        raise ValueError(unknown_name(name, space))
    for choice in distribution.choices:
        if not math.isfinite(as_number(choice)):
            raise ValueError(
                f"{name!r} is categorical, and its choice {choice!r} is no number, so it has no "
                "arithmetic. Compare it with a choice by ==, != or in [...]"
            )
    return np.array(distribution.choices, float)[(shares * len(distribution.choices)).astype(int)]
