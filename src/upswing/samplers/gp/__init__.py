"""The default sampler."""

from upswing.samplers.gp.sampler import GPSampler

__all__ = ["GPSampler"]
