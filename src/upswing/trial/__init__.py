"""Trials: live ones that ask a sampler, fixed ones for testing, and snapshots."""

from upswing.history import BaseTrial, FrozenTrial, TrialState
from upswing.trial.fixed import FixedTrial
from upswing.trial.live import Trial
from upswing.trial.made import create_trial, measured_trial

__all__ = [
    "BaseTrial",
    "FixedTrial",
    "FrozenTrial",
    "Trial",
    "TrialState",
    "create_trial",
    "measured_trial",
]
