"""The trials of a study by state, and which one starts next."""

import math
from collections import Counter, deque
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from upswing.exceptions import UpdateFinishedTrialError
from upswing.history.columns import Column
from upswing.history.trial import FrozenTrial, TrialState


class TrialIndex:
    """A study's trials by number and by state, with its queues."""

    def __init__(self) -> None:
        self.trials: list[FrozenTrial] = []
        self.counts: Counter[TrialState] = Counter()
        self.leases: dict[int, str] = {}
        """Who holds each running trial that `Study.optimize` started."""
        self.lapsed: set[int] = set()
        """The trials that lost their worker, and have had no late result."""
        self.retries: dict[int, None] = {}
        """Those of them that wait to be run again, oldest first."""
        self.reruns: dict[int, int] = {}
        """For each rerun or second chance, the trial that it repeats."""
        self.continued: set[int] = set()
        """The trials that have a rerun."""
        self.attempts: dict[int, int] = {}
        """For the rerun of a lapsed trial, which attempt in a row it is."""
        self.queue: deque[int] = deque()
        self._states = Column()

    def in_state(self, state: TrialState) -> NDArray[np.bool_]:
        """Which trials are in this state. A discarded trial is in none."""
        mask: NDArray[np.bool_] = self._states.head(len(self.trials)) == float(state)
        return mask

    @property
    def discarded(self) -> NDArray[np.bool_]:
        """Which trials were discarded, or failed for a reason unrelated to their parameters."""
        return np.isnan(self._states.head(len(self.trials)))

    def get(self, number: int) -> FrozenTrial:
        if not 0 <= number < len(self.trials):
            raise ValueError(f"The study has no trial {number}.")
        return self.trials[number]

    def select(self, states: Container[TrialState] | None, copied: bool) -> list[FrozenTrial]:
        """The trials in any of these states, or all for None."""
        trials = [trial for trial in self.trials if states is None or trial.state in states]
        return [trial.copy() for trial in trials] if copied else trials

    def is_open(self, number: int) -> bool:
        """Whether the trial can still take parameters and a result."""
        return self.get(number).state is TrialState.RUNNING or number in self.lapsed

    def check_open(self, number: int) -> None:
        if number in self.leases or self.is_open(number):
            return
        if (state := self.trials[number].state) is TrialState.WAITING:
            raise ValueError(f"Trial {number} is still queued; ask() starts it.")
        raise UpdateFinishedTrialError(f"Trial {number} has already finished as {state.name}.")

    def add(self, trial: FrozenTrial) -> FrozenTrial:
        trial.number = len(self.trials)
        self.trials.append(trial)
        self.counts[trial.state] += 1
        self._states[trial.number] = math.nan if trial.discarded else trial.state
        if trial.state is TrialState.WAITING:
            self.queue.append(trial.number)
        return trial

    def move(self, trial: FrozenTrial, state: TrialState) -> None:
        """Change the state of a trial that already has its new observation."""
        self.counts[trial.state] -= 1
        self.counts[state] += 1
        trial.state = state
        self._states[trial.number] = math.nan if trial.discarded else state
        self.leases.pop(trial.number, None)
        if trial.number in self.lapsed:
            self.lapsed.remove(trial.number)
            self.retries.pop(trial.number, None)

    def link(self, trial: FrozenTrial, earlier: FrozenTrial) -> None:
        """Note that a trial continues an earlier one."""
        self.reruns[trial.number] = earlier.number
        self.continued.add(earlier.number)
        trial.chain = (*earlier.chain, earlier)
        trial.system_attrs["rerun_of"] = earlier.number

    def origin(self, number: int) -> int:
        """The first of the trials that this one continues, or else itself."""
        while number in self.reruns:
            number = self.reruns[number]
        return number
