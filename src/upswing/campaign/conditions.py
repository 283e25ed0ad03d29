"""The values of measured conditions, as a person gives them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from upswing.campaign.choices import matching_choices, matching_name, only_match
from upswing.campaign.numbers import Numbers
from upswing.constraints.spelling import hint
from upswing.distributions import BaseDistribution, CategoricalDistribution, NumericDistribution
from upswing.exceptions import CampaignError


def read_conditions(
    given: Mapping[str, Any] | Sequence[str],
    space: Mapping[str, BaseDistribution],
    context: Sequence[str],
) -> dict[str, Any]:
    """A value for each name in the context, from a dict or from texts such as ``humidity=41``."""
    values: dict[str, Any] = {}
    pairs = given.items() if isinstance(given, Mapping) else _pairs(given, space)
    for key, value in pairs:
        name = matching_name(key, space)
        if name is None:
            advice = hint(key, context) or f" The conditions are {list(context) or 'none'}."
            raise CampaignError(f"--given: there is no parameter {key!r}.{advice}")
        if name not in context:
            raise CampaignError(
                f"--given: {name!r} is chosen, not measured. To give it, add context = true to "
                "it in the campaign file."
            )
        if name in values:
            raise CampaignError(f"--given: {name!r} is there twice.")
        try:
            values[name] = _value(name, value, space[name])
        except (TypeError, ValueError) as error:
            stop = "" if str(error).endswith((".", "?")) else "."
            raise CampaignError(f"--given {name}: {error}{stop}") from None
    if missing := [name for name in context if name not in values]:
        flags = " ".join(f"--given {shlex.quote(f'{name}=VALUE')}" for name in missing)
        entries = ", ".join(f"{name!r}: ..." for name in missing)
        raise CampaignError(
            f"{missing[0]!r} is measured, not chosen, so its value is needed. "
            f"Add {flags} or, in Python, given={{{entries}}}."
        )
    return {name: values[name] for name in context}


def _pairs(texts: Sequence[str], space: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Split each NAME=VALUE. Either may hold an equals sign, as a SMILES does."""
    for text in [texts] if isinstance(texts, str) else texts:
        splits = [(text[:k].strip(), text[k + 1 :]) for k, sign in enumerate(text) if sign == "="]
        if not splits:
            raise CampaignError("--given takes NAME=VALUE, as in --given humidity=41.")
        yield next((pair for pair in splits if matching_name(pair[0], space)), splits[0])


def _value(name: str, value: Any, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        if distribution.contains(value):
            return distribution.cast(value)
        choices = list(distribution.choices)
        matches = matching_choices(str(value).strip(), choices)
        return only_match(value, matches, choices, "add it to choices")
    if isinstance(value, str):
        in_percent = {name} if "%" in name else set()
        value = Numbers({name: [value]}, None, in_percent).read(value, name)
    value = distribution.cast(value)
    if isinstance(distribution, NumericDistribution) and not distribution.spans(value):
        ends = f"{distribution.low:g} to {distribution.high:g}"
        raise ValueError(f"{value:g} is not within {ends}. If it is right, widen that range.")
    return value
