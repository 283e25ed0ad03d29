"""Every setting of a finite space, conditional ones included."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from upswing.distributions import BaseDistribution
from upswing.distributions.categorical import ChoiceKey, choice_key
from upswing.history import History, Setting, TrialState
from upswing.samplers.base import BaseSampler, Plan, Request, history_of

_MOST_VALUES = 1_000_000


class BruteForceSampler(BaseSampler):
    """Exhaustive search: each setting once, in random order. Then `Study.optimize` ends.

    Args:
        avoid_premature_stop: Keep every worker going while a running trial may yet show more
            parameters, at the risk of repeats. Without it, only the last worker is sure to.
    """

    minds_running_trials = True

    def __init__(self, seed: int | None = None, avoid_premature_stop: bool = False) -> None:
        super().__init__(seed)
        self._is_wary = avoid_premature_stop

    def plan(self, history: History, request: Request) -> Plan:
        rng = self.rng(history, request)
        settings = {}
        chosen = _chosen(history, history.trials[request.number].settings)
        node = _tree(history, request.number).descend(chosen)
        for name, distribution in request.wanted.items():
            if distribution.size > _MOST_VALUES:
                raise ValueError(f"Parameter {name!r} has too many values to try; give it a step.")
            values = {choice_key(value): value for value in distribution.levels()}
            children = node.children if node.name == name else {}
            room = np.array([children[k].room() if k in children else 1 for k in values], float)
            # If nothing is known to be left, a branch that a running trial is in may hold more.
            if not room.any():
                room = np.where([children[k].is_busy() for k in values], 1.0, 1e-9)
            value = list(values.values())[rng.choice(len(room), p=room / room.sum())]
            settings[name] = Setting(value, distribution)
            node = node.descend({name: settings[name]})
        return Plan(settings)

    def is_exhausted(self, study: Any) -> bool:
        """Whether every setting is taken in a study, or in its history."""
        history = history_of(study)
        running = (frozenset(history.trials[number].params) for number in history.roster.leases)
        may_grow = any(names not in history.branches for names in running)
        if may_grow and (self._is_wary or not history.branches):
            return False
        return not _tree(history).room()


@dataclass
class _Node:
    """The trials that share some first values, by the value that they asked for next."""

    value: Any = None
    name: str | None = None
    distribution: BaseDistribution | None = None
    children: dict[ChoiceKey, "_Node"] = field(default_factory=dict)
    finished: bool = False
    running: int = 0

    def descend(self, settings: Mapping[str, Setting]) -> "_Node":
        node = self
        for name, (value, distribution) in settings.items():
            if node.name != name:  # If the objective has been edited, the latest trial decides.
                node.name = name
                node.children = {}
            node.distribution = distribution
            key = choice_key(value)
            if key not in node.children:
                node.children[key] = _Node(value)
            node = node.children[key]
        return node

    def room(self) -> float:
        """At least how many settings are left here, once the running trials have taken theirs."""
        if self.distribution is None:
            return 0 if self.finished or self.running else 1
        inside = [c for c in self.children.values() if self.distribution.contains(c.value)]
        left = self.distribution.size - len(inside) + sum(child.room() for child in inside)
        return max(left - self.running, 0)

    def is_busy(self) -> bool:
        return bool(self.running) or any(child.is_busy() for child in self.children.values())


def _tree(history: History, own: int = -1) -> _Node:
    """The tree of every trial that has begun, but this one."""
    root = _Node()
    for trial in history.trials:
        if trial.number != own and trial.state is not TrialState.WAITING and not trial.discarded:
            settings = {**trial.settings, **history.plans.get(trial.number, {})}
            leaf = root.descend(_chosen(history, settings))
            if trial.state is TrialState.RUNNING:
                leaf.running += 1
            # A trial that crashed before it asked for anything says nothing of the space.
            elif leaf is not root or trial.values is not None:
                leaf.finished = True
    return root


def _chosen(history: History, settings: Mapping[str, Setting]) -> dict[str, Setting]:
    """Without the conditions and the fidelity, whose other values the search cannot reach."""
    return {name: each for name, each in settings.items() if name not in history.problem.unchosen}
