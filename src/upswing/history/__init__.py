"""A study as an ordered log of events, and the state that the log folds into."""

from upswing.history.history import History
from upswing.history.records import FrozenTrial, Setting, StudyDirection, TrialState
from upswing.history.suggest import BaseTrial

__all__ = ["BaseTrial", "FrozenTrial", "History", "Setting", "StudyDirection", "TrialState"]
