"""Every combination of some listed values."""

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from upswing.history import History, Setting
from upswing.history.base_trial import given_value
from upswing.logging import get_logger
from upswing.samplers.base import BaseSampler, Plan, Request, history_of

_logger = get_logger(__name__)


class GridSampler(BaseSampler):
    """Grid search: each combination once, in a shuffled order. Then `Study.optimize` ends."""

    minds_running_trials = True

    def __init__(self, search_space: Mapping[str, Iterable[Any]], seed: int | None = None) -> None:
        super().__init__(seed)
        self._values = {name: list(search_space[name]) for name in sorted(search_space)}
        self._size = math.prod(map(len, self._values.values()))
        if not self._size:
            raise ValueError("Every parameter of a grid needs at least one value.")
        self._key = f"grid {zlib.crc32(repr(self._values).encode()):08x}"

    def plan(self, history: History, request: Request) -> Plan:
        cell = self._cell_of(history, request.number)
        if cell is None or not request.pinned:
            cell = self._untaken(history, request.number)
        values = {}
        rest = cell
        for name, options in self._values.items():
            rest, index = divmod(rest, len(options))
            values[name] = options[index]
        if missing := request.wanted.keys() - values.keys():
            raise ValueError(f"The grid has no values for {sorted(missing)}.")
        settings = {n: Setting(given_value(n, d, values), d) for n, d in request.wanted.items()}
        # A queued trial need not lie on the grid, so it uses up no combination.
        is_queued = _is_queued(history, request.number)
        return Plan(settings, system_attrs={} if is_queued else {self._key: cell})

    def is_exhausted(self, study: Any) -> bool:
        """Whether every combination is taken in a study, or in its history."""
        history = history_of(study)
        undecided = [
            number
            for number in history.roster.leases
            if self._cell_of(history, number) is None and not _is_queued(history, number)
        ]
        return len(self._taken(history)) + len(undecided) >= self._size

    def _cell_of(self, history: History, number: int) -> Any:
        """The index of the trial's combination. A rerun has that of the trial that it repeats."""
        cell = history.trials[number].system_attrs.get(self._key)
        if cell is None and number in history.roster.reruns:
            return self._cell_of(history, history.roster.reruns[number])
        return cell

    def _taken(self, history: History, own: int = -1) -> set[int | None]:
        """The combinations of all trials but this one."""
        cells = {t.system_attrs.get(self._key) for t in history.trials if t.number != own}
        return cells - {None}

    def _untaken(self, history: History, number: int) -> int:
        """The first in an order that strides through the grid, and so needs no list of it."""
        taken = self._taken(history, number)
        size = self._size
        stride = round(size * (math.sqrt(5) - 1) / 2)
        while math.gcd(stride, size) != 1:
            stride += 1
        first = zlib.crc32(str(self.seed_for(history)).encode())
        for k in range(size):
            cell = (first + k * stride) % size
            if cell not in taken:
                return cell
        _logger.warning("The grid is exhausted, so trial %d repeats a combination.", number)
        return (first + number * stride) % size


def _is_queued(history: History, number: int) -> bool:
    """Whether the trial came with any values but its measured conditions and its fidelity."""
    return bool(history.trials[number].fixed_params.keys() - history.problem.unchosen)
