"""What chooses each trial's parameters. `GPSampler` is the default."""

from typing import TYPE_CHECKING

from upswing.missing import refusing
from upswing.samplers.base import BaseSampler, Plan, Request
from upswing.samplers.brute import BruteForceSampler
from upswing.samplers.cmaes import CmaEsSampler
from upswing.samplers.gp import GPSampler
from upswing.samplers.grid import GridSampler
from upswing.samplers.nsga import NSGAIISampler
from upswing.samplers.partial import PartialFixedSampler
from upswing.samplers.qmc import QMCSampler
from upswing.samplers.random import RandomSampler
from upswing.samplers.tpe import MOTPESampler, TPESampler

__all__ = [
    "BaseSampler",
    "BruteForceSampler",
    "CmaEsSampler",
    "GPSampler",
    "GridSampler",
    "MOTPESampler",
    "NSGAIISampler",
    "PartialFixedSampler",
    "Plan",
    "QMCSampler",
    "RandomSampler",
    "Request",
    "TPESampler",
]

if not TYPE_CHECKING:
    __getattr__ = refusing(__name__)
