"""The commands that plan experiments from a table."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upswing.campaign import Campaign, sheets, writing
from upswing.campaign.infer import infer_config
from upswing.cli.output import emit, remark, show
from upswing.exceptions import CampaignError
from upswing.study import Study
from upswing.study.asking import MAX_BATCH

CampaignFile = Annotated[Path, Argument(help="The campaign file.", metavar="CAMPAIGN.toml")]
SheetName = Annotated[str | None, Option(help="The worksheet, if several have the table.")]

_WORDS = {
    "COMPLETE": "measured",
    "PRUNED": "partly measured",
    "RUNNING": "pending",
    "FAIL": "failed",
}


def init(
    table: Annotated[Path, Argument(help="A CSV, TSV or xlsx file of results.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="[default: campaign.toml]")
    ] = None,
    objective: Annotated[list[str] | None, Option(help="A column of results. Repeatable.")] = None,
    sheet: SheetName = None,
) -> None:
    """Draft a campaign file from a table, and print it. No file is overwritten."""
    readings = sheets.readings(table.name, sheets.content_of(table), sheet)
    emit(text := infer_config(readings, table.name, objective or ()))
    target = output or Path("campaign.toml")
    if not target.exists():
        writing.replace(target, text.encode())
        remark(f"Wrote {target}. Check it, and then run: upswing suggest {target} {table}")
    elif output or sys.stdout.isatty():
        raise CampaignError(f"{target} exists, and was left as it is. Name another with -o.")
    else:
        remark(f"{target} exists, so the draft was only printed.")


def suggest(
    campaign_file: CampaignFile,
    table: Annotated[Path | None, Argument(help="The results so far, if there are any.")] = None,
    n: Annotated[int, Option("-n", min=1, max=MAX_BATCH, help="How many experiments.")] = 1,
    seed: Annotated[int, Option(min=0, help="The same seed and table give the same batch.")] = 0,
    append: Annotated[bool, Option("--append", help="Add the batch to the table.")] = False,
    candidates: Annotated[Path | None, Option(help="A table of settings to choose from.")] = None,
    sheet: SheetName = None,
) -> None:
    """Give the next experiments, with what is predicted for each."""
    campaign = Campaign.load(campaign_file)
    if append and table is None:
        raise CampaignError("--append needs the name of a table, which it will create.")
    content = sheets.content_of(table) if table is not None and table.exists() else b""
    found = (
        campaign.table_in(content, table.name, sheet=sheet) if table and content.strip() else None
    )
    study = campaign.study(found, seed)
    remark(
        census(study)
        if found
        else f"{table or 'The table'} is missing or empty, so this is a start-up design."
    )
    batch = campaign.next_batch(study, n, candidates)
    settings = [{name: record[name] for name in campaign.space} for record in batch]
    if append and table is not None:
        if found is None:
            writing.create(written := table, [*campaign.space, *campaign.measured], settings)
        else:
            written = writing.append(table, content, found, settings)
        if written == table:
            remark(f"Added {len(batch)} rows to {table}.")
        else:
            remark(f"{table} has formulas, charts or the like. Paste the rows from {written}.")
    show(batch)


def census(study: Study) -> str:
    counts = Counter(_WORDS[trial.state.name] for trial in study.get_trials(deepcopy=False))
    return f"Rows: {', '.join(f'{count} {word}' for word, count in counts.items()) or 'none'}."
