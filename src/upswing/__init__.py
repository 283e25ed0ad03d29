"""Bayesian optimisation with define-by-run studies and a fast GP + LogEI default."""

from upswing import distributions, exceptions, logging, samplers, storages, study, trial
from upswing.exceptions import TrialPruned
from upswing.study import Study, create_study
from upswing.trial import Trial, create_trial

__version__ = "0.1.0"

__all__ = [
    "Study",
    "Trial",
    "TrialPruned",
    "__version__",
    "create_study",
    "create_trial",
    "distributions",
    "exceptions",
    "logging",
    "samplers",
    "storages",
    "study",
    "trial",
]
