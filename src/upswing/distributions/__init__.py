"""The values that a parameter may take."""

from typing import TYPE_CHECKING

from upswing.distributions.base import BaseDistribution, check_distribution_compatibility
from upswing.distributions.categorical import CategoricalChoiceType, CategoricalDistribution
from upswing.distributions.normal import NormalDistribution
from upswing.distributions.numeric import FloatDistribution, IntDistribution, NumericDistribution
from upswing.distributions.serial import distribution_to_json, json_to_distribution
from upswing.missing import refusing

__all__ = [
    "BaseDistribution",
    "CategoricalChoiceType",
    "CategoricalDistribution",
    "FloatDistribution",
    "IntDistribution",
    "NormalDistribution",
    "NumericDistribution",
    "check_distribution_compatibility",
    "distribution_to_json",
    "json_to_distribution",
]

if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)
