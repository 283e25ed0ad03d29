"""Remote procedure calls from an objective in another process to its trial and study.

The worker calls `work`, which gives the objective a proxy, and the study's process calls `serve`.
"""

import pickle
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from upswing.distributions import BaseDistribution, CategoricalDistribution
from upswing.distributions.categorical import detached
from upswing.executors.awaiting import awaited
from upswing.executors.base import Lost, ObjectiveFunc, RunningTrial, plain_result
from upswing.executors.errors import portable
from upswing.history import BaseTrial
from upswing.history.base_trial import FidelityRange

_METHOD = "a method"

# A message is one of these marks, and then a pickle.
_STARTED = b"S"
_ASKS = b"?"
_RETURNED = b"="
_RAISED = b"!"


class Channel(Protocol):
    """One end of a two-way connection that carries whole messages."""

    def send(self, message: bytes) -> None: ...

    def receive(self, timeout: float | None = None) -> bytes:
        """Raises ``TimeoutError``, or `Lost` if the other end has gone."""


def packed(objective: ObjectiveFunc) -> bytes:
    """The objective as a pickle, with any function or class that cannot be imported."""
    try:
        return bytes(cloudpickle.dumps(objective))
    except Exception as error:
        raise TypeError(f"The objective cannot be sent to another process: {error}") from error


def serve(trial: RunningTrial, channel: Channel, timeout: float | None = None) -> Any:
    """Answer the objective's calls, and return or raise what it does.

    ``timeout`` counts only the objective's own time: not loading it, and not answering it.
    """
    left = None
    while True:
        asked = time.monotonic()
        try:
            message = channel.receive(left)
        except TimeoutError:
            raise Lost(f"It ran past its trial_timeout of {timeout:g} s.") from None
        left = timeout if left is None else max(left - (time.monotonic() - asked), 0)
        if is_last(message):
            return _opened(message)
        if message.startswith(_ASKS):
            channel.send(_outcome(_answer, trial, message))


def is_last(message: bytes) -> bool:
    """Whether the message holds the objective's result or exception."""
    return message.startswith((_RETURNED, _RAISED))


def work(load: Callable[[], ObjectiveFunc], number: int, channel: Channel) -> None:
    """Run the objective on a trial that `serve` answers for."""

    def run() -> Any:
        objective = load()
        channel.send(_STARTED)
        result = awaited(objective(RemoteTrial(number, channel)))
        try:
            return plain_result(result)
        except ValueError as error:
            raise Lost(str(error)) from None

    channel.send(_outcome(run))


class _Proxy:
    """Stands for the trial or the study: its public attributes and methods are the real one's."""

    def __init__(self, target: str, channel: Channel, lock: "threading.Lock") -> None:
        self._target = target
        self._channel = channel
        self._lock = lock

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = self._ask(name)
        if isinstance(value, str) and value == _METHOD:
            return lambda *args, **kwargs: self._ask(name, args, kwargs)
        return value

    def _ask(self, name: str, args: Any = None, kwargs: Any = None) -> Any:
        """Get an attribute or, with ``args``, call a method."""
        with self._lock:
            self._channel.send(_ASKS + cloudpickle.dumps((self._target, name, args, kwargs or {})))
            return _opened(self._channel.receive())


class _RemoteStudy(_Proxy):
    """A proxy for a `Study`, with the private names of Optuna's that other libraries use."""

    _storage = None

    def _is_multi_objective(self) -> bool:
        return len(self.directions) > 1


class RemoteTrial(_Proxy, BaseTrial):
    """A proxy with the methods and attributes of a `Trial`."""

    def __init__(self, number: int, channel: Channel) -> None:
        super().__init__("trial", channel, threading.Lock())
        self.number = number
        self.study = _RemoteStudy("study", channel, self._lock)

    @property
    def checkpoint_dir(self) -> Path:
        folder: Path = self._ask("checkpoint_dir")
        folder.mkdir(parents=True, exist_ok=True)  # This machine may not share the study's disk.
        return folder

    @property
    def device(self) -> Any:
        return self._ask("device")

    def set_user_attr(self, key: str, value: Any) -> None:
        self._ask("set_user_attr", (key, value))

    def suggest_all(self, space: Mapping[str, BaseDistribution]) -> dict[str, Any]:
        return {
            name: value if index is None else detached(space[name].to_external_repr(index))
            for name, (index, value) in self._ask("suggest_all", (dict(space),)).items()
        }

    def should_prune(self) -> bool:
        return bool(self._ask("should_prune", ()))

    def _suggest_fidelity(self, name: str, distribution: FidelityRange) -> Any:
        return self._ask("suggest_fidelity", (name, distribution.low, distribution.high))

    def _report(self, step: int, values: tuple[float, ...]) -> None:
        self._ask("report", (values, step))

    def _set_cost(self, cost: float) -> None:
        self._ask("set_cost", (cost,))

    def _set_standard_error(self, errors: list[float | None]) -> None:
        self._ask("set_standard_error", (errors,))

    def _set_constraint(self, key: str, value: float) -> None:
        self._ask("set_constraint", (key, value))

    def suggest(self, name: str, distribution: BaseDistribution) -> Any:
        values = self.suggest_all({name: distribution})
        return values[name] if values else self._ask("suggest", (name, distribution))


def _answer(trial: RunningTrial, question: bytes) -> Any:
    target, name, args, kwargs = _opened(question)
    if (target, name) == ("trial", "suggest_all"):
        [space] = args
        return {key: _indexed(space[key], value) for key, value in trial.suggest_all(space).items()}
    attribute = getattr(trial if target == "trial" else getattr(trial, target), name)
    if args is None:
        return _METHOD if callable(attribute) else attribute
    return attribute(*args, **kwargs)


def _indexed(distribution: BaseDistribution, value: Any) -> tuple[float | None, Any]:
    """A choice goes back by its index, so that the objective gets its own object and no copy."""
    if isinstance(distribution, CategoricalDistribution) and distribution.contains(value):
        return distribution.to_internal_repr(value), None
    return None, value


def _outcome(function: Callable[..., Any], *args: Any) -> bytes:
    """What the function returned or raised, in a form that is sure to load."""
    try:
        return _RETURNED + bytes(cloudpickle.dumps(function(*args)))
    except BaseException as error:
        return _RAISED + bytes(cloudpickle.dumps(portable(error)))


def _opened(message: bytes) -> Any:
    content = pickle.loads(message[1:])
    if message.startswith(_RAISED):
        raise content
    return content
