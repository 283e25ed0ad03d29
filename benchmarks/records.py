"""What the benchmarks keep in ``results/``: a file of JSON lines for each name."""

import json
import sys
import time
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from benchmarks.markdown import Row, table

RESULTS = Path(__file__).parent / "results"


def read(name: str) -> list[Any]:
    """The records of this name, if there are any."""
    path = _path(name)
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append(name: str, record: Any) -> None:
    _path(name).parent.mkdir(exist_ok=True)
    with _path(name).open("a") as file:
        file.write(_line(record))


def drop(name: str, is_stale: Callable[[Any], bool]) -> None:
    _write(name, [record for record in read(name) if not is_stale(record)])


@dataclass(frozen=True)
class Runs:
    """A file of one optimiser's runs. Each record has a curve, and the fields of its key."""

    name: str
    fields: tuple[str, ...]

    def curves(self) -> dict[tuple, Any]:
        return {key: record["curve"] for key, record in self.records().items()}

    def records(self) -> dict[tuple, dict]:
        return {self._key(record): record for record in read(self.name)}

    def drop(self, keys: Container[tuple]) -> None:
        if any(key in keys for key in self.records()):
            drop(self.name, lambda record: self._key(record) in keys)

    def record_missing(
        self, makers: Mapping[tuple, Callable[[], dict]], again: bool, jobs: int = 1
    ) -> None:
        """Make the runs of these keys that are not saved, and save each as it ends."""
        if again:
            self.drop(makers)
        done = self.curves()
        calls = (delayed(_timed)(make) for key, make in makers.items() if key not in done)
        for record, seconds in Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls):
            append(self.name, record)
            facts = (f"{field} {value}" for field, value in record.items() if field != "curve")
            print(self.name, *facts, f"{seconds:.2f} s of CPU", sep="; ", file=sys.stderr)

    def _key(self, record: dict) -> tuple:
        return tuple(record[field] for field in self.fields)


def keep(name: str, rows: Iterable[Row]) -> None:
    """Print a measured table, and save it in place of its rows that start with the same cell."""
    print(table(rows := list(rows)), flush=True)
    fresh = {_first_cell(row) for row in rows}
    kept = [row for row in measured(name) if _first_cell(row) not in fresh]
    _write(f"measured/{name}", kept + rows)


def measured(name: str) -> list[Row]:
    """The rows that `keep` has saved."""
    return read(f"measured/{name}")


def _timed(make: Callable[[], dict]) -> tuple[dict, float]:
    began = time.process_time()
    return make(), time.process_time() - began


def _first_cell(row: Row) -> Any:
    return next(iter(row.values()))


def _write(name: str, records: list[Any]) -> None:
    _path(name).write_text("".join(map(_line, records)))


def _path(name: str) -> Path:
    return RESULTS / f"{name}.jsonl"


def _line(record: Any) -> str:
    return json.dumps(record, separators=(",", ":"), default=lambda number: number.item()) + "\n"
