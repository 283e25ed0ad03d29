"""An objective's exceptions: which of them prune, their tracebacks, and their trip by pickle."""

import pickle
import sys
import traceback

from upswing.exceptions import TrialPruned

_ELSEWHERE = "In the other process:\n"
_MOST_CHARACTERS = 16_000
_MOST_PER_PART = 2_000
"""For one message or one frame, so that a huge message leaves room for the frames."""


def is_pruning(error: BaseException) -> bool:
    """Whether it is our `TrialPruned` or Optuna's, which only a loaded Optuna can have raised."""
    theirs = getattr(sys.modules.get("optuna.exceptions"), "TrialPruned", TrialPruned)
    return isinstance(error, (TrialPruned, theirs))


def traceback_of(error: BaseException) -> str | None:
    """The traceback from the objective's frame on, in any process. None if it has no such frame."""
    entry = error.__traceback__
    while entry and str(entry.tb_frame.f_globals.get("__name__")).startswith("upswing."):
        entry = entry.tb_next
    if entry is not None:
        parts = traceback.format_exception(type(error), error, entry)
        return shortened("".join(map(shortened, parts)).rstrip(), _MOST_CHARACTERS)
    notes = [note for note in getattr(error, "__notes__", ()) if str(note).startswith(_ELSEWHERE)]
    return notes[-1].removeprefix(_ELSEWHERE) if notes else None


def shortened(text: str, most: int = _MOST_PER_PART) -> str:
    """At most this many characters, from both ends."""
    gap = " [...] "
    half = (most - len(gap)) // 2
    return text if len(text) <= most else text[:half] + gap + text[-half:]


def portable(error: BaseException) -> BaseException:
    """The error or, if it does not survive pickling, one of its nearest base class that does.

    A pickle drops the traceback, so that goes along as a note.
    """
    import cloudpickle

    if is_pruning(error):
        return TrialPruned(str(error))
    text = traceback_of(error)
    for kind in type(error).__mro__:
        try:
            original = error if kind is type(error) else kind(repr(error))
            copy: BaseException = pickle.loads(cloudpickle.dumps(original))
            # Dask teaches pickle to keep these, which would show every frame twice.
            copy.__traceback__ = None
            copy.__cause__ = None
            copy.__context__ = None
            if text is not None and _ELSEWHERE + text not in getattr(copy, "__notes__", ()):
                copy.add_note(_ELSEWHERE + text)
        except Exception:
            continue
        return copy
    raise AssertionError("BaseException itself can be pickled.")
