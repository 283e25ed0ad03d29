"""Declared activation rules, such as ``"optimiser == 'sgd'"``: when a parameter applies."""

import graphlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from upswing.constraints.expression import Expression
from upswing.constraints.formula import Formula, Junction, indicator, joined
from upswing.constraints.known import Constraint, check_spelling, parse_constraints
from upswing.distributions import BaseDistribution

Test = Callable[[Mapping[str, Any]], bool]


class ActivationRules:
    """The rules of a space, in the language of known constraints.

    A comparison is false if it names a parameter that does not apply, so rules can be nested.

    Args:
        texts: The rule of each parameter that has one.

    Raises:
        ValueError: A text is no rule in this space, or the rules form a circle.
    """

    def __init__(self, texts: Mapping[str, str], space: Mapping[str, BaseDistribution]) -> None:
        self._space = space
        self._parts = {name: _parsed(name, text, space) for name, text in texts.items()}
        self.parents = {
            name: {parent for part in parts for parent in part.names}
            for name, parts in self._parts.items()
        }
        """By the name of each parameter that has a rule, the names in that rule."""
        try:
            order = list(graphlib.TopologicalSorter(self.parents).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            cause = f"it depends on itself, by way of {' -> '.join(circle)}"
            raise ValueError(f"{circle[0]}.when: {cause}. Remove one of those rules.") from None
        self.names = [name for name in order if name in texts]
        """The parameters that have a rule, each after those that its rule names."""
        self._tests = {
            name: [_test_of(part.formula) for part in parts] for name, parts in self._parts.items()
        }

    def applies(self, name: str, values: Mapping[str, Any]) -> bool:
        """Whether a parameter applies, beside these values of parameters that do."""
        return all(test(values) for test in self._tests.get(name, ()))

    def inactive(self, values: Mapping[str, Any]) -> set[str]:
        """The parameters that do not apply, given the values of the others."""
        active = dict(values)
        found = set()
        for name in self.names:
            if not self.applies(name, active):
                found.add(name)
                active.pop(name, None)
        return found

    def applicable(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values without those of the parameters that do not apply."""
        inactive = self.inactive(values)
        return {name: value for name, value in values.items() if name not in inactive}

    def lacking(self, values: Mapping[str, Any]) -> set[str]:
        """The parameters of the space that apply, and have no value."""
        return self._space.keys() - values.keys() - self.inactive(values)

    def filled(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values, and a middle one for each parameter that has a rule and lacks a value."""
        lacking = [name for name in self.names if name not in values]
        return {**values, **{name: self._space[name].quantile(0.5) for name in lacking}}

    def indicators(self) -> dict[str, Expression]:
        """For each parameter that has a rule, what is 1 where it applies and else 0."""
        found: dict[str, Expression] = {}
        for name in self.names:
            rule = joined((part.formula for part in self._parts[name]), is_any=False)
            found[name] = indicator(rule, found)
        return found

    def check_spelling(self, retired: Mapping[str, Iterable[Any]]) -> None:
        """Raise ``ValueError`` for a choice that is neither in the space nor retired from it."""
        for name, parts in self._parts.items():
            try:
                check_spelling(parts, self._space, retired)
            except ValueError as error:
                raise _about(name, error) from None


def _test_of(formula: Formula) -> Test:
    if isinstance(formula, Junction):
        return partial(_joined, any if formula.is_any else all, list(map(_test_of, formula.parts)))
    return Constraint("", formula).allows


def _joined(
    join: Callable[[Iterable[bool]], bool], tests: list[Test], values: Mapping[str, Any]
) -> bool:
    return join(test(values) for test in tests)


def _parsed(name: str, text: str, space: Mapping[str, BaseDistribution]) -> tuple[Constraint, ...]:
    try:
        parts = parse_constraints([text], space)
    except ValueError as error:
        raise _about(name, error) from None
    if any(part.sums for part in parts):
        raise ValueError(f"{name}.when: it is about one setting, so it cannot have sum(...).")
    return parts


def _about(name: str, error: ValueError) -> ValueError:
    return ValueError(f"{name}.when: in {str(error).removeprefix('Constraint ')}")
