"""Ending a long command in good order."""

import signal


def treat_signals_as_ctrl_c() -> None:
    """Raise ``KeyboardInterrupt`` on any request to end, unless it is ignored as under nohup."""
    for number in signal.Signals:
        asks_to_end = number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
        if asks_to_end and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
