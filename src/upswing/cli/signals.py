"""Ending a long command in good order."""

import signal
from collections.abc import Callable


def treat_signals_as_ctrl_c(notice: Callable[[], object] = lambda: None) -> None:
    """Raise ``KeyboardInterrupt`` on any request to end, unless it is ignored as under nohup.

    Args:
        notice: Called first, so that other threads can know of it at once.
    """

    def interrupt(*_: object) -> None:
        notice()
        raise KeyboardInterrupt

    for number in signal.Signals:
        asks_to_end = number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
        if asks_to_end and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
