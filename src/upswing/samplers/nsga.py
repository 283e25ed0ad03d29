"""NSGA-II (Deb et al. 2002)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from upswing.history import FrozenTrial, History, Setting, TrialState
from upswing.samplers import selection
from upswing.samplers.base import (
    BaseSampler,
    ConstraintsFunc,
    Plan,
    Request,
    at_random,
    checked_seed,
    unsupported,
)
from upswing.search_space.intersection import intersection_space

_KEY = "nsga-ii"


@dataclass(kw_only=True, eq=False, repr=False)
class NSGAIISampler(BaseSampler):
    """NSGA-II, a multi-objective genetic algorithm for thousands of trials (Deb et al. 2002).

    Args:
        population_size: How many parents there are, and how many children before they are renewed.
        mutation_prob: The chance that a parameter is drawn anew; one in their number by default.
        crossover_prob: The chance that a child has two parents, and not one.
        swapping_prob: The chance that a parameter then comes from the second.
    """

    population_size: int = 50
    mutation: None = None
    mutation_prob: float | None = None
    crossover: None = None
    crossover_prob: float = 0.9
    swapping_prob: float = 0.5
    seed: int | None = None
    constraints_func: ConstraintsFunc | None = None
    elite_population_selection_strategy: None = None
    child_generation_strategy: None = None
    after_trial_strategy: None = None

    def __post_init__(self) -> None:
        self.seed = checked_seed(self.seed)
        strategies = {name: each for name, each in vars(self).items() if name.endswith("_strategy")}
        unsupported(self, mutation=self.mutation, crossover=self.crossover, **strategies)
        if self.population_size < 2:
            raise ValueError(f"population_size must be at least 2, not {self.population_size}.")
        chances = self.mutation_prob or 0, self.crossover_prob, self.swapping_prob
        if not all(0 <= chance <= 1 for chance in chances):
            raise ValueError("mutation_prob, crossover_prob and swapping_prob lie from 0 to 1.")

    def plan(self, history: History, request: Request) -> Plan:
        rng = self.rng(history, request)
        memos = self._renewal(history)
        parents = (memos or history.memos).get(_KEY, {}).get("parents")
        space = intersection_space(history, request.asked)
        settings = at_random(request.wanted, rng)
        if not parents or not request.wanted.keys() & space:
            return Plan(settings, memos)
        first = _tournament(history, parents, rng).params
        second = _tournament(history, parents, rng).params
        swap = self.swapping_prob if rng.random() < self.crossover_prob else 0
        child = {name: (second if rng.random() < swap else first).get(name) for name in space}
        rate = 1 / len(space) if self.mutation_prob is None else self.mutation_prob
        mutated = rng.random(len(space)) < rate
        is_clone = child.items() <= first.items() or child.items() <= second.items()
        if rate and is_clone and not mutated.any():
            mutated[rng.integers(len(space))] = True  # A clone would waste its trial.
        for (name, d), mutates in zip(space.items(), mutated, strict=True):
            if name not in request.pinned:
                inherits = (
                    not mutates and name in first and name in second and d.contains(child[name])
                )
                settings[name] = Setting(child[name] if inherits else d.quantile(rng.random()), d)
        return Plan(settings, memos)

    def _renewal(self, history: History) -> dict[str, Any]:
        """The memo of new parents, once a generation of children is complete.

        They are chosen from the old parents and all trials that were still open or not yet begun.
        """
        last = history.memos.get(_KEY, {"parents": [], "complete": 0, "open": 0})
        roster = history.roster
        count = roster.counts[TrialState.COMPLETE]
        if count - last["complete"] < self.population_size:
            return {}
        eligible = np.arange(len(history.trials)) >= last["open"]
        eligible[last["parents"]] = True
        pool = np.flatnonzero(eligible & history.outcomes.has_results())
        parents = selection.best(history, pool, self.population_size, selection.by_crowding)
        oldest_open = int(np.argmax(roster.in_state(TrialState.RUNNING)))
        return {_KEY: {"parents": parents.tolist(), "complete": count, "open": oldest_open}}


def _tournament(history: History, parents: list[int], rng: np.random.Generator) -> FrozenTrial:
    """One of two random parents. The second wins only if it is nearer to feasible, or dominates."""
    pair = rng.choice(parents, 2)
    misses = history.outcomes.violations()[pair]
    if misses.any():
        return history.trials[int(pair[misses.argmin()])]
    a, b = history.outcomes.scores()[pair]
    dominates = (b >= a).all() and (b > a).any()
    return history.trials[int(pair[1] if dominates else pair[0])]
