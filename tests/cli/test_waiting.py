import io
import sys
import threading
from contextlib import redirect_stderr

from upswing.cli import waiting
from upswing.numerics import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_steps = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "Planning, 3 of 96" in text:
            self.has_steps.set()
        return super().write(text)


def test_slow_work_shows_its_progress_and_keeps_its_remarks(monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    with redirect_stderr(Terminal()) as terminal:
        with waiting.waiting("Planning"):
            progress.report(3, 96)
            assert terminal.has_steps.wait(30)
            print("Row [b] 7 is left out.", file=sys.stderr)
        assert sys.stderr is terminal
    assert "Row [b] 7 is left out.\n" in terminal.getvalue()


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE", 600)
    with redirect_stderr(Terminal()) as terminal, waiting.waiting("Planning"):
        progress.report(3, 96)
    assert not terminal.getvalue()
