"""Devices, such as GPUs, of which each running trial holds one."""

import queue
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

_CUDA_NAME = re.compile(r"\d+|(GPU|MIG)-[\w/-]+")


class Devices:
    """Lends each entry of a list to one trial at a time. An entry may be there several times."""

    def __init__(self, devices: Iterable[Any]) -> None:
        if isinstance(devices, str) or not isinstance(devices, Iterable):
            raise TypeError(f"devices must be a list such as [0, 1], not {devices!r}.")
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for device in devices:
            self._free.put(device)
        self._count = self._free.qsize()
        if not self._count:
            raise ValueError("devices is empty. Give a list such as [0, 1], or None.")

    def jobs(self, n_jobs: int | None) -> int:
        """How many trials run at once: one for each entry, unless fewer are asked for."""
        if n_jobs is None or n_jobs == -1:
            return self._count
        if n_jobs > self._count:
            raise ValueError(
                f"{n_jobs} jobs need as many devices, but there are {self._count}. To put two "
                "jobs on a device, list it twice."
            )
        return n_jobs

    @contextmanager
    def one(self) -> Iterator[Any]:
        """A block that holds a device."""
        device = self._free.get()
        try:
            yield device
        finally:
            self._free.put(device)


def is_cuda_name(device: Any) -> bool:
    """Whether CUDA knows a GPU by it: an index, or a UUID."""
    return isinstance(device, Integral | str) and bool(_CUDA_NAME.fullmatch(str(device)))


def variables_for(device: Any) -> dict[str, str]:
    """What shows a process only this GPU, or these. A name such as "cuda:1" needs to see all."""
    parts = device.split(",") if isinstance(device, str) else device
    parts = parts if isinstance(parts, list | tuple) else [parts]
    if parts and all(map(is_cuda_name, parts)):
        return {"CUDA_VISIBLE_DEVICES": ",".join(map(str, parts))}
    return {}
