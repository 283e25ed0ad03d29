"""What chooses each trial's parameters. `GPSampler` is the default."""

from upswing.samplers.base import BaseSampler, Plan, Request
from upswing.samplers.gp import GPSampler
from upswing.samplers.qmc import QMCSampler
from upswing.samplers.random import RandomSampler

__all__ = ["BaseSampler", "GPSampler", "Plan", "QMCSampler", "RandomSampler", "Request"]
