"""NSGA-II (Deb et al. 2002)."""

from typing import Any

import numpy as np

from upswing.history import History, Setting, TrialState
from upswing.samplers import selection
from upswing.samplers.base import (
    BaseSampler,
    ConstraintsFunc,
    Plan,
    Request,
    at_random,
    unsupported,
)
from upswing.search_space.intersection import intersection_space

_KEY = "nsga-ii"


class NSGAIISampler(BaseSampler):
    """NSGA-II, a multi-objective genetic algorithm for thousands of trials (Deb et al. 2002).

    Args:
        population_size: How many parents there are, and how many children before they are renewed.
        mutation_prob: The chance that a parameter is drawn anew; one in their number by default.
        crossover_prob: The chance that a child has two parents, and not one.
        swapping_prob: The chance that a parameter then comes from the second.
    """

    def __init__(
        self,
        *,
        population_size: int = 50,
        mutation: None = None,
        mutation_prob: float | None = None,
        crossover: None = None,
        crossover_prob: float = 0.9,
        swapping_prob: float = 0.5,
        seed: int | None = None,
        constraints_func: ConstraintsFunc | None = None,
        elite_population_selection_strategy: None = None,
        child_generation_strategy: None = None,
        after_trial_strategy: None = None,
    ) -> None:
        super().__init__(seed, constraints_func=constraints_func)
        unsupported(
            self,
            mutation=mutation,
            crossover=crossover,
            elite_population_selection_strategy=elite_population_selection_strategy,
            child_generation_strategy=child_generation_strategy,
            after_trial_strategy=after_trial_strategy,
        )
        if population_size < 2:
            raise ValueError(f"population_size must be at least 2, not {population_size}.")
        if not all(0 <= p <= 1 for p in (mutation_prob or 0, crossover_prob, swapping_prob)):
            raise ValueError("mutation_prob, crossover_prob and swapping_prob lie from 0 to 1.")
        self.population_size, self._mutation_prob = population_size, mutation_prob
        self._crossover_prob, self._swapping_prob = crossover_prob, swapping_prob

    def plan(self, history: History, request: Request) -> Plan:
        rng, memos = self.rng(history, request), self._renewal(history)
        parents = (memos or history.memos).get(_KEY, {}).get("parents")
        space = intersection_space(history, request.asked)
        settings = at_random(request.wanted, rng)
        if not parents or not request.wanted.keys() & space:
            return Plan(settings, memos)
        first, second = (history.trials[self._winner(history, parents, rng)] for _ in range(2))
        swap = self._swapping_prob * (rng.random() < self._crossover_prob)
        child = {n: (second if rng.random() < swap else first).params.get(n) for n in space}
        rate = 1 / len(space) if self._mutation_prob is None else self._mutation_prob
        mutated = rng.random(len(space)) < rate
        is_clone = (child.items() <= parent.params.items() for parent in (first, second))
        if rate and not mutated.any() and any(is_clone):
            mutated[rng.integers(len(space))] = True  # A clone would waste its trial.
        for (name, d), mutates in zip(space.items(), mutated, strict=True):
            if name not in request.pinned:
                inherits = not mutates and name in first.params and name in second.params
                keeps = inherits and d.contains(child[name])
                settings[name] = Setting(child[name] if keeps else d.quantile(rng.random()), d)
        return Plan(settings, memos)

    def _renewal(self, history: History) -> dict[str, Any]:
        """New parents, once a generation of children is complete."""
        last = history.memos.get(_KEY, {"parents": [], "complete": 0, "open": 0})
        count, roster = history.roster.counts[TrialState.COMPLETE], history.roster
        if count - last["complete"] < self.population_size:
            return {}
        eligible = np.arange(len(history.trials)) >= last["open"]
        eligible[last["parents"]] = True
        pool = np.flatnonzero(eligible & roster.in_state(TrialState.COMPLETE))
        parents = selection.best(history, pool, self.population_size, selection.by_crowding)
        oldest_open = int(np.argmax(roster.in_state(TrialState.RUNNING)))
        return {_KEY: {"parents": parents.tolist(), "complete": count, "open": oldest_open}}

    def _winner(self, history: History, parents: list[int], rng: np.random.Generator) -> int:
        """A binary tournament. The second wins only if it is nearer to feasible, or dominates."""
        pair = rng.choice(parents, 2)
        misses = history.outcomes.violations()[pair]
        if misses.any():
            return int(pair[np.argmin(misses)])
        a, b = history.outcomes.scores(len(history.trials))[pair]
        return int(pair[int((b >= a).all() and (b > a).any())])
