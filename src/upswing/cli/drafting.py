"""The command that drafts a campaign file."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upswing.campaign import sheets, writing
from upswing.campaign.infer import infer_config
from upswing.cli.logins import no_login
from upswing.cli.output import emit, remark
from upswing.cli.tables import SheetName, check_folder
from upswing.exceptions import CampaignError


def init(
    table: Annotated[Path, Argument(help="A CSV, TSV or xlsx file of results.", callback=no_login)],
    output: Annotated[
        Path | None, Option("--output", "-o", help="[default: campaign.toml]", callback=no_login)
    ] = None,
    objective: Annotated[list[str] | None, Option(help="A column of results. Repeatable.")] = None,
    sheet: SheetName = None,
) -> None:
    """Draft a campaign file from a table, and print it. No file is overwritten."""
    target = output or Path("campaign.toml")
    check_folder(target)
    readings = sheets.readings(table.name, sheets.content_of(table), sheet)
    emit(text := infer_config(readings, table.name, objective or ()))
    if not target.exists():
        writing.replace(target, text.encode())
        words = map(str, [target, table, *(["--sheet", sheet] if sheet else [])])
        # Double quotes work in every shell.
        line = " ".join(
            word if re.fullmatch(r"[\w./\\-]+", word) else f'"{word}"' for word in words
        )
        remark(f"Wrote {target}. Check it, and then run: upswing suggest {line}")
    elif output or sys.stdout.isatty():
        raise CampaignError(f"{target} exists, and was left as it is. Name another with -o.")
    else:
        remark(f"{target} exists, so the draft was only printed.")
