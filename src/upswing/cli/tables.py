"""The commands that plan experiments from a table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from upswing.campaign import Campaign, sheets, writing
from upswing.campaign.campaign import MOST_PENDING, Batch, count_rows, is_same_table
from upswing.campaign.table import Table
from upswing.cli.logins import no_login
from upswing.cli.output import plain_remarks, remark, show
from upswing.constraints.spelling import normalise
from upswing.exceptions import CampaignError
from upswing.study import Study
from upswing.study.ask import MAX_BATCH

CampaignFile = Annotated[
    Path, Argument(help="The campaign file.", metavar="CAMPAIGN.toml", callback=no_login)
]
SheetName = Annotated[str | None, Option(help="The worksheet, if several have the table.")]
Given = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="A measured condition, such as humidity=41. Repeatable."),
]

_ATTEMPTS = 5
"""How often a batch is planned afresh, if the table keeps changing before it can be added."""


@plain_remarks()
def suggest(
    campaign_file: CampaignFile,
    table: Annotated[
        Path | None, Argument(help="The results so far, if there are any.", callback=no_login)
    ] = None,
    n: Annotated[int, Option("-n", min=1, max=MAX_BATCH, help="How many experiments.")] = 1,
    seed: Annotated[int, Option(min=0, help="The same seed and table give the same batch.")] = 0,
    append: Annotated[bool, Option("--append", help="Add the batch to the table.")] = False,
    candidates: Annotated[
        Path | None, Option(help="A table of settings to choose from.", callback=no_login)
    ] = None,
    given: Given = None,
    sheet: SheetName = None,
) -> None:
    """Give the next experiments, with what is predicted for each."""
    campaign = Campaign.load(campaign_file)
    conditions = campaign.conditions(given)
    if append:
        if table is None:
            raise CampaignError("--append needs the name of a table, which it will create.")
        check_folder(table)
    is_pool = is_same_table(table, candidates)
    if append and is_pool:
        raise CampaignError("The candidates are rows of the table already, so leave out --append.")
    for attempts_left in reversed(range(_ATTEMPTS)):
        content = sheets.content_of(table) if table is not None and table.exists() else b""
        found = None
        if table is not None and content.strip():
            found = campaign.table_in(content, table.name, sheet=sheet)
        study = campaign.study(found, seed, review=True, pending=not is_pool)
        basis = ", led by the related results" * bool(campaign.config.related)
        start = f"{table or 'The table'} is missing or empty, so this is a start-up design{basis}."
        remark(census(study) if found else start)
        if append and (pending := count_rows(study)["pending"]) <= MOST_PENDING < pending + n:
            raise CampaignError(
                f"{pending:,} rows are pending, and {n} more would pass the limit of "
                f"{MOST_PENDING:,}, so nothing was added. Fill in or remove some first."
            )
        pool = found if is_pool else None
        if candidates and not is_pool:  # The sheet is the table's if that is a workbook too.
            pool = campaign.table(candidates, False, None if sheets.is_workbook(content) else sheet)
        batch = campaign.next_batch(study, n, pool, conditions)
        try:
            if append and table is not None:
                _append(table, content, found, batch)
            break
        except writing.TableChanged:
            if not attempts_left:
                raise
            remark(f"{table} changed meanwhile, so the batch is planned again.")
    show(batch.records)


def check_folder(path: Path) -> None:
    """Refuse a file that is to be written, if it has no folder."""
    if not path.parent.is_dir():
        raise CampaignError(f"There is no folder {path.parent}.")


def census(study: Study) -> str:
    """A sentence that counts the rows of a table by their state."""
    counts = count_rows(study)
    return f"Rows: {', '.join(f'{count} {word}' for word, count in counts.items()) or 'none'}."


def _append(path: Path, content: bytes, table: Table | None, batch: Batch) -> None:
    written = writing.append(path, content, table, batch.rows)
    if written.obstacle is None:
        remark(f"Added {len(batch.rows)} row{'s' * (len(batch.rows) > 1)} to {path}.")
    else:
        remark(f"{path} {written.obstacle}. Paste the rows from {written.path}.")
    if table is not None:
        known = {normalise(name) for name in [*table.header[1], *table.columns]}
        if lacking := [name for name in batch.rows[0] if normalise(name) not in known]:
            remark(f"To have the candidates' {lacking} copied too, add such columns to {path}.")
