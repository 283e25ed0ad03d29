"""The ``upswing`` command."""

import atexit
import gc
import sys
from contextlib import redirect_stderr
from typing import Any

import typer

from upswing.cli import asking, drafting, pages, running, studies, tables
from upswing.cli.logins import WithoutLogins
from upswing.exceptions import UpswingError

app = typer.Typer(
    help="Find good settings for something expensive to evaluate.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    pages.app,
    drafting.init,
    tables.suggest,
    studies.best,
    studies.predict,
    running.run,
    asking.ask,
    asking.tell,
    pages.report,
    pages.dashboard,
    studies.studies,
    studies.trials,
    studies.import_optuna,
):
    app.command()(command)


def main() -> None:
    """Run the command. Bad input ends it with its cause, status 1 and no traceback."""
    stderr: Any = WithoutLogins(sys.stderr, sys.argv[1:])
    # The libraries' objects live to the end. Searching them for garbage costs a command a second.
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    atexit.register(gc.freeze)
    try:
        with redirect_stderr(stderr):
            # A `*` in the command that `run` is given belongs to that command.
            app(prog_name="upswing", windows_expand_args=False)
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
    except (UpswingError, ValueError, KeyError, ImportError) as error:
        sys.exit(f"Error: {error.args[0] if isinstance(error, KeyError) else error}")
    finally:
        gc.set_threshold(*usual)
