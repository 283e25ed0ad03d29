"""Clearing away the checkpoints that are no longer needed."""

import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from upswing.history import History, TrialState
from upswing.storages.journal import Journal

_SET_ASIDE = re.compile(r"\d+\.cleared-[0-9a-f]{8}")


def clear(journal: Journal) -> int:
    """Delete the folders that `_unneeded` names, and return how many there were."""
    count = 0
    # Deleting can take long. A folder is first renamed, so that a trial has all of it or none.
    with journal.reading() as history:
        folder = history.checkpoint_folder
        if folder is None or not folder.is_dir():
            return 0
        present = {path.name for path in folder.iterdir()}
        for name in present.intersection(map(str, _unneeded(history))):
            with suppress(FileNotFoundError):  # Another worker may be clearing too.
                (folder / name).rename(folder / f"{name}.cleared-{secrets.token_hex(4)}")
                count += 1
    for path in list(folder.iterdir()):
        if _SET_ASIDE.fullmatch(path.name):
            _delete(path)
    return count


def _unneeded(history: History) -> set[int]:
    """The first trial of each chain in which none is best, unfinished or waiting for a rerun."""
    roster = history.roster
    needed = [
        *history.outcomes.pareto_front(),
        *roster.select([TrialState.RUNNING, TrialState.WAITING], copied=False),
        *map(roster.get, roster.retries),
    ]
    return set(range(len(history.trials))) - {trial.chain_start for trial in needed}


def _delete(path: Path) -> None:
    """Of a link, only the link goes."""
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
