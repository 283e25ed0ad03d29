"""What the benchmarks keep in ``results/``: a file of JSON lines for each name."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.markdown import Row, table

RESULTS = Path(__file__).parent / "results"


def read(name: str) -> list[Any]:
    """The records of this name, if there are any."""
    path = _path(name)
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append(name: str, record: Any) -> None:
    with _path(name).open("a") as file:
        file.write(_line(record))


def drop(name: str, is_stale: Callable[[Any], bool]) -> None:
    _write(name, [record for record in read(name) if not is_stale(record)])


def keep(name: str, rows: Iterable[Row]) -> None:
    """Print a measured table, and save it in place of its rows that start with the same cell."""
    print(table(rows := list(rows)), flush=True)
    fresh = {_first_cell(row) for row in rows}
    kept = [row for row in measured(name) if _first_cell(row) not in fresh]
    _write(f"measured/{name}", kept + rows)


def measured(name: str) -> list[Row]:
    """The rows that `keep` has saved."""
    return read(f"measured/{name}")


def _first_cell(row: Row) -> Any:
    return next(iter(row.values()))


def _write(name: str, records: list[Any]) -> None:
    _path(name).write_text("".join(map(_line, records)))


def _path(name: str) -> Path:
    return RESULTS / f"{name}.jsonl"


def _line(record: Any) -> str:
    return json.dumps(record, separators=(",", ":"), default=lambda number: number.item()) + "\n"
