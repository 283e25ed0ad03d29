"""Which folders count as synced."""

import pytest

from upswing.storages.synced import sync_service


@pytest.mark.parametrize(
    ("folder", "service"),
    [
        ("OneDrive - Acme/lab", "OneDrive"),
        ("Library/CloudStorage/GoogleDrive-lab/results", "GoogleDrive"),
        ("Dropbox (Personal)", "Dropbox"),
        ("Glove Box", None),
        ("Box", None),
        ("Dropboxes", None),
    ],
)
def test_a_synced_folder_is_known_by_its_name(folder, service, tmp_path):
    assert sync_service(tmp_path / folder / "t.xlsx") == service


def test_a_library_of_any_name_is_known_by_its_marker_and_through_a_link(tmp_path):
    library = tmp_path / "Acme" / "Lab - Documents"
    library.mkdir(parents=True)
    (library / ".849C9593-D756-4E56-8D6E-42412F2A707B").touch()
    (tmp_path / "link").symlink_to(library)
    assert sync_service(tmp_path / "link" / "t.xlsx") == "OneDrive"
