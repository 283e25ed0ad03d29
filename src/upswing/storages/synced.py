"""Recognising a folder that a service such as OneDrive copies to other computers."""

import re
from pathlib import Path

_ROOT = re.compile(
    r"(OneDrive|Dropbox|Google ?Drive|My Drive|Shared drives|iCloud ?Drive|Nextcloud|ownCloud"
    r"|Box(?: Sync|(?=-Box))|CloudStorage|Mobile Documents)( ?-.+| \(.+\))?"
)
"""What these services call the top folder, as in "OneDrive - Acme" and "Dropbox (Personal)"."""
_ONEDRIVE_MARKER = ".849C9593-D756-4E56-8D6E-42412F2A707B"
"""A hidden file in the top folder of OneDrive, and of a SharePoint library of any name."""


def sync_service(path: Path) -> str | None:
    """The name of the service that syncs a file's folder, or None if none seems to.

    Such a service copies neither locks nor the lock files of spreadsheet programs.
    """
    for folder in path.resolve().parents:
        if found := _ROOT.fullmatch(folder.name):
            return found[1]
        if (folder / _ONEDRIVE_MARKER).exists():
            return "OneDrive"
    return None
