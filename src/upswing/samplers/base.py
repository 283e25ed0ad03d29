"""The contract between a study and its sampler."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from upswing.distributions import BaseDistribution
from upswing.history import FrozenTrial, History, Setting
from upswing.missing import OWN_SAMPLER, refuse

ConstraintsFunc = Callable[[FrozenTrial], Sequence[float]]
Space = Mapping[str, BaseDistribution]


@dataclass(frozen=True)
class Request:
    """What a trial asks for now, and what it cannot change any more."""

    number: int
    wanted: Space
    pinned: Mapping[str, Setting]
    """Values already handed out, or queued by the user."""
    companions: Sequence[Mapping[str, Any]] = ()
    """The parameters of queued trials in the same batch, which count towards its sums."""
    candidates: Sequence[Mapping[str, Any]] = ()
    """If there are any, the only settings to choose from."""

    @property
    def asked(self) -> dict[str, BaseDistribution]:
        """The distributions of what is pinned, and of what is wanted."""
        return {name: each.distribution for name, each in self.pinned.items()} | dict(self.wanted)


@dataclass(frozen=True)
class Plan:
    """A sampler's answer to a `Request`: the values for one trial."""

    settings: dict[str, Setting]
    """All that was wanted, and whatever else the sampler expects the objective to ask for."""
    memos: dict[str, Any] = field(default_factory=dict)
    """Plain JSON data, which later calls find in ``history.memos``."""
    system_attrs: dict[str, Any] = field(default_factory=dict)
    """Notes for the user, kept with the trial."""


class BaseSampler(ABC):
    """Chooses parameters from a study's history.

    A sampler keeps no state: its randomness comes from `rng`, and its memory from the memos. So a
    resumed study goes on exactly as an uninterrupted one would.
    """

    honours_parameter_constraints = False
    takes_candidates = False
    plans_batches = False
    """Whether `plan_batch` chooses its plans together. If not, each is logged before the next."""
    most_objectives: float = float("inf")
    minds_running_trials = False
    """If so, it plans again when another process has planned much the same at the same moment."""
    fits_gps = False
    """If so, it learns from related studies, and its default pruner is `GPPruner`."""
    constraints_func: ConstraintsFunc | None = None
    """The study calls it on each complete trial, and stores the results as constraints."""
    fixed_params: Mapping[str, Any] = MappingProxyType({})
    """The values that it gives every trial."""
    model_options: Mapping[str, bool] = MappingProxyType({})
    """The `ModelOptions` that predictions, plots and importances follow."""

    def __init__(
        self, seed: int | None = None, *, constraints_func: ConstraintsFunc | None = None
    ) -> None:
        self.seed = checked_seed(seed)
        self.constraints_func = constraints_func

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "sample_relative") and cls.plan is BaseSampler.plan:
            raise TypeError(f"{cls.__name__} has Optuna's sample_relative. {OWN_SAMPLER}.")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            refuse("A sampler", name)

    @abstractmethod
    def plan(self, history: History, request: Request) -> Plan:
        """Answer a request. It is called again only if the objective leaves the plan."""

    def plan_batch(self, history: History, requests: Sequence[Request]) -> list[Plan]:
        """Answer requests that differ only in their trial's number."""
        return [self.plan(history, request) for request in requests]

    def is_exhausted(self, history: History, /) -> bool:
        """Whether nothing is left to try, which ends `Study.optimize`."""
        return False

    def seed_for(self, history: History) -> int:
        """The sampler's own seed, or else the study's."""
        return history.seed if self.seed is None else self.seed

    def rng(self, history: History, request: Request) -> "np.random.Generator":
        """A generator that depends only on the seed, the trial's number and the names wanted."""
        key = repr((self.seed_for(history), request.number, list(request.wanted)))
        return np.random.default_rng(np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4"))


def history_of(study: Any) -> History:
    """The history itself, or a study's as it is now."""
    history: History = study if isinstance(study, History) else study.snapshot().history
    return history


def at_random(space: Space, rng: "np.random.Generator") -> dict[str, Setting]:
    """An independent draw of each parameter."""
    return {name: Setting(d.quantile(rng.random()), d) for name, d in space.items()}


def unsupported(owner: object, **options: object) -> None:
    """Refuse any of these options of Optuna's that is set."""
    for name, value in options.items():
        if value:
            raise ValueError(
                f"{type(owner).__name__} does not support {name}; docs/optuna.md says why."
            )


def checked_seed(seed: int | None) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise ValueError(f"seed must be None or an integer from 0 up, not {seed!r}.")
    return int(seed)
