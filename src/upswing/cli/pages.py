"""The commands that show a study as a page."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import upswing
from upswing.campaign import Campaign, writing
from upswing.cli.logins import no_login
from upswing.cli.output import plain_remarks, remark
from upswing.cli.studies import Results, Source, StudyName, as_declared, stored_study
from upswing.cli.tables import SheetName
from upswing.exceptions import CampaignError, UpswingError
from upswing.study import Snapshot

_PAUSE = 2.0


@plain_remarks()
def report(
    source: Source,
    table: Results = None,
    output: Annotated[Path, Option("--output", "-o", callback=no_login)] = Path("report.html"),
    watch: Annotated[bool, Option("--watch", help="Keep it current, until Ctrl-C.")] = False,
    study: StudyName = None,
    sheet: SheetName = None,
) -> None:
    """Write one HTML page about a table or a stored study."""
    if output.exists() and output.suffix.lower() not in (".html", ".htm"):
        raise CampaignError(f"{output} exists and is no HTML file, so it was left as it is.")
    current, title = _opener(source, table, study, sheet), table and table.name

    def write(opened: Snapshot, reload: bool) -> None:
        page = upswing.report.render(opened, title, reload)
        writing.replace(output, page.encode(errors="replace"))

    write(shown := current(), watch)
    remark(f"Wrote {output}." + " Watching for changes; Ctrl-C stops." * watch)
    if not watch:
        return
    seen, complaint = upswing.report.trial_records(shown), ""
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_PAUSE)
            try:
                if (records := upswing.report.trial_records(latest := current())) != seen:
                    write(shown := latest, reload=True)
                seen, complaint = records, ""
            except (UpswingError, OSError) as error:  # A table may be half edited.
                if str(error) != complaint:
                    remark(complaint := str(error))
    write(shown, reload=False)


def _opener(
    source: str, table: Path | None, name: str | None, sheet: str | None
) -> Callable[[], Snapshot]:
    """A function that gives the study as it is now."""
    if table is None:
        study = stored_study(source, name)
        return lambda: as_declared(source, study)
    campaign = Campaign.load(no_login(source))
    return lambda: campaign.study(campaign.table(table, sheet=sheet)).snapshot()
