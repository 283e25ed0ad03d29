"""A trial in another process, whose every call is answered by the real one."""

import pickle
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Protocol, cast

import cloudpickle

from upswing.distributions import BaseDistribution, CategoricalDistribution
from upswing.exceptions import TrialPruned
from upswing.executors.base import Lost, Objective
from upswing.history import BaseTrial
from upswing.history.reported import as_values
from upswing.trial import Trial

_METHOD = "a method"
_STARTED, _ASKS, _RETURNED, _RAISED = b"S", b"?", b"=", b"!"
"""A message is one of these, and then a pickle."""


class Channel(Protocol):
    def send(self, message: bytes) -> None: ...

    def receive(self, timeout: float | None = None) -> bytes:
        """Raises ``TimeoutError``, or `Lost` if the other end has gone."""


def packed(objective: Objective) -> bytes:
    try:
        return bytes(cloudpickle.dumps(objective))
    except Exception as error:
        raise TypeError(f"The objective cannot be sent to another process: {error}") from error


def serve(trial: Trial, channel: Channel, timeout: float | None = None) -> Any:
    """Answer the objective until it ends. Loading it and answering it take none of its time."""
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
    """Whether it says how the objective ended."""
    return message.startswith((_RETURNED, _RAISED))


def work(load: Callable[[], Objective], number: int, channel: Channel) -> None:
    """Run the objective on a trial that `serve` answers for."""

    def run() -> list[float]:
        objective = load()
        channel.send(_STARTED)
        result = objective(cast(Trial, RemoteTrial(number, channel)))
        try:
            return as_values(result)
        except ValueError as error:
            raise Lost(str(error)) from None

    channel.send(_outcome(run))


class RemoteTrial(BaseTrial):
    """It has the methods and attributes of a `Trial`."""

    params: dict[str, Any]
    distributions: dict[str, BaseDistribution]
    user_attrs: dict[str, Any]
    system_attrs: dict[str, Any]
    datetime_start: datetime | None

    def __init__(self, number: int, channel: Channel) -> None:
        self.number, self.study = number, _RemoteStudy(self)
        self._channel, self._lock = channel, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._ask("trial", name)

    def set_user_attr(self, key: str, value: Any) -> None:
        self._ask("trial", "set_user_attr", (key, value))

    def suggest_all(self, space: Mapping[str, BaseDistribution]) -> dict[str, Any]:
        return dict(self._ask("trial", "suggest_all", (dict(space),)))

    def should_prune(self) -> bool:
        return bool(self._ask("trial", "should_prune", ()))

    def _report(self, step: int, values: tuple[float, ...]) -> None:
        self._ask("trial", "_report", (step, values))

    def _set_constraint(self, key: str, value: float) -> None:
        self._ask("trial", "_set_constraint", (key, value))

    def _suggest(self, name: str, distribution: BaseDistribution) -> Any:
        index, value = self._ask("choice", name, (distribution,))
        return value if index is None else distribution.to_external_repr(index)

    def _ask(self, target: str, name: str, args: Any = None, kwargs: Any = None) -> Any:
        with self._lock:
            self._channel.send(_ASKS + cloudpickle.dumps((target, name, args, kwargs or {})))
            return _opened(self._channel.receive())


class _RemoteStudy:
    def __init__(self, trial: RemoteTrial) -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = self._trial._ask("study", name)
        if isinstance(value, str) and value == _METHOD:
            return lambda *args, **kwargs: self._trial._ask("study", name, args, kwargs)
        return value


def _answer(trial: Trial, question: bytes) -> Any:
    target, name, args, kwargs = _opened(question)
    if target == "choice":
        # A choice goes back by its place, so that the objective gets its own object and no copy.
        value, distribution = trial._suggest(name, *args), args[0]
        is_listed = isinstance(distribution, CategoricalDistribution) and distribution.contains(
            value
        )
        return (distribution.to_internal_repr(value), None) if is_listed else (None, value)
    attribute = getattr(trial.study if target == "study" else trial, name)
    if args is None:
        return _METHOD if callable(attribute) else attribute
    return attribute(*args, **kwargs)


def _outcome(function: Callable[..., Any], *args: Any) -> bytes:
    """What the function returned or raised, in a form that is sure to load."""
    try:
        return _RETURNED + bytes(cloudpickle.dumps(function(*args)))
    except BaseException as error:
        return _RAISED + bytes(cloudpickle.dumps(_portable(error)))


def _opened(message: bytes) -> Any:
    content = pickle.loads(message[1:])
    if message.startswith(_RAISED):
        raise content
    return content


def _portable(error: BaseException) -> BaseException:
    """The error or, if it does not survive pickling, one of its nearest base class that does."""
    if isinstance(error, TrialPruned):
        return TrialPruned(str(error))
    note = "In the other process:\n" + "".join(traceback.format_exception(error))
    for kind in type(error).__mro__:
        try:
            original = error if kind is type(error) else kind(repr(error))
            copy: BaseException = pickle.loads(cloudpickle.dumps(original))
            copy.add_note(note)
        except Exception:
            continue
        return copy
    raise AssertionError("BaseException itself can be pickled.")
