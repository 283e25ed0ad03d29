"""Distributions as JSON text, in Optuna's layout."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from upswing.distributions.base import BaseDistribution
from upswing.distributions.categorical import CategoricalDistribution
from upswing.distributions.normal import NormalDistribution
from upswing.distributions.numeric import FloatDistribution, IntDistribution

CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (FloatDistribution, IntDistribution, NormalDistribution, CategoricalDistribution)
}


def distribution_to_json(dist: BaseDistribution) -> str:
    """The distribution as ``{"name": ..., "attributes": {...}}``. A gap is ``null``."""
    name = type(dist).__name__
    attributes = {field.name: getattr(dist, field.name) for field in fields(CLASSES[name])}
    table = attributes.pop("descriptors", None)
    if table is not None:
        attributes["descriptors"] = np.where(np.isnan(table), np.array(None), table).tolist()
    return json.dumps({"name": name, "attributes": attributes})


def json_to_distribution(json_str: str) -> BaseDistribution:
    """The inverse of `distribution_to_json`."""
    match json.loads(json_str):
        case {"name": str(name), "attributes": dict(attributes)} if name in CLASSES:
            distribution: BaseDistribution = CLASSES[name](**attributes)
            return distribution
    raise ValueError(f"This JSON describes none of {', '.join(CLASSES)}: {json_str}")
