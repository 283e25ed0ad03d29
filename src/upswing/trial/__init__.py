"""Trials: live ones that ask a sampler, fixed ones for testing, and finished records."""

from upswing.history import BaseTrial, FrozenTrial, TrialState
from upswing.trial.create import create_trial, measured_trial
from upswing.trial.fixed import FixedTrial
from upswing.trial.trial import Trial

__all__ = [
    "BaseTrial",
    "FixedTrial",
    "FrozenTrial",
    "Trial",
    "TrialState",
    "create_trial",
    "measured_trial",
]
