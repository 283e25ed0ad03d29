"""How the default sampler answers a request, or a batch of them: by the first step that applies."""

import logging
from collections.abc import Sequence

import numpy as np

from upswing.history import History, Setting
from upswing.logging import get_logger
from upswing.numerics import Array
from upswing.numerics.threads import one_blas_thread
from upswing.samplers.base import Plan, Request
from upswing.samplers.gp import failures, start, steps
from upswing.samplers.gp.options import GPOptions
from upswing.samplers.gp.turn import Turn

_logger = get_logger(__name__)


def plans(options: GPOptions, history: History, requests: Sequence[Request]) -> list[Plan]:
    """A plan for each request. The first carries the memos."""
    turn = Turn(options, history, requests)
    request = requests[0]
    notes = {}
    with one_blas_thread:
        try:
            points = _choose(turn)
        except np.linalg.LinAlgError as error:
            _logger.warning("Trial %d falls back to a Sobol point. %s", request.number, error)
            points = start.initial_design(turn, by_models=False)
            notes["fallback"] = str(error)
    is_free = len(request.pinned) == len(turn.encoder.context)
    if is_free and turn.encoder.tried.is_repeated_by(points):
        line = "Every setting has been tried, so trials now repeat earlier ones."
        turn.say_once("exhausted", logging.WARNING, line)
    first, *rest = (_decode(turn, request, point) for point in points)
    return [Plan(first, turn.memos, notes), *(Plan(each, {}, notes) for each in rest)]


def _choose(turn: Turn) -> Array:
    if turn.data is not None:
        _notice_failures(turn)
    proposals = (step.propose(turn) for step in steps.STEPS if step.applies(turn))
    return next(points for points in proposals if points is not None)


def _decode(turn: Turn, request: Request, point: Array) -> dict[str, Setting]:
    """A candidate keeps its own values, to the last digit."""
    pool = turn.search.pool
    if pool is None:
        return turn.encoder.decode(point)
    chosen = request.candidates[int(np.argmax((pool == point).all(axis=1)))]
    return {name: Setting(chosen[name], each) for name, each in turn.encoder.free.items()}


def _notice_failures(turn: Turn) -> None:
    """Say once which region is being avoided."""
    region = failures.AvoidedRegion.of(turn.model)
    if region is None:
        return
    numbers = region.failures.numbers.tolist()
    said = turn.history.memos.get("avoided", [])
    if len(numbers) > 1 and set(said).isdisjoint(numbers):
        line = "Trials %s %s. The search avoids that, and retries it ever more rarely."
        are_outliers = np.isin(numbers, turn.model.data.outliers.numbers).all()
        _logger.warning(line, "do very badly" if are_outliers else "fail", region.description())
        turn.memos["avoided"] = [*said, *numbers]
