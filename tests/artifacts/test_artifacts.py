"""Files that are kept with a trial or a study."""

import io
import json

import optuna
import pytest
from oracles import opened

import upswing
from upswing.artifacts import (
    FileSystemArtifactStore,
    download_artifact,
    get_all_artifact_meta,
    upload_artifact,
)
from upswing.artifacts.exceptions import ArtifactNotFound
from upswing.exceptions import UpdateFinishedTrialError
from upswing.integration import from_optuna, to_optuna


@pytest.fixture
def store(tmp_path):
    return FileSystemArtifactStore(tmp_path / "store")


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "table.csv.gz").write_bytes(b"\x00content")
    return path


def content(store, artifact_id):
    with store.open_reader(artifact_id) as reader:
        return reader.read()


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_a_rerun_resumes_from_the_checkpoint_of_its_first_attempt(
    executor, sqlite_url, store, file, tmp_path
):
    def cut_short(trial):
        upload_artifact(artifact_store=store, file_path=file, study_or_trial=trial)
        raise KeyboardInterrupt

    def resumed(trial):
        [meta] = get_all_artifact_meta(trial.study.trials[trial.system_attrs["rerun_of"]])
        path = tmp_path / "resumed"
        download_artifact(artifact_store=store, file_path=path, artifact_id=meta.artifact_id)
        upload_artifact(artifact_store=store, file_path=path, study_or_trial=trial)
        return len(get_all_artifact_meta(trial))

    with pytest.raises(KeyboardInterrupt):
        opened(sqlite_url).optimize(cut_short, 1)
    opened(sqlite_url).optimize(resumed, 1, executor=executor)
    best = opened(sqlite_url).best_trial
    [meta] = get_all_artifact_meta(best)
    assert (best.value, meta.filename) == (1, "resumed")
    assert content(store, meta.artifact_id) == b"\x00content"


def test_optuna_records_the_same_and_reads_ours(store, file, tmp_path):
    their_store = optuna.artifacts.FileSystemArtifactStore(tmp_path / "store")
    ours, theirs, storage = (
        upswing.create_study(),
        optuna.create_study(),
        optuna.storages.InMemoryStorage(),
    )
    own = upload_artifact(artifact_store=store, file_path=file, study_or_trial=ours.ask())
    whole = upload_artifact(artifact_store=their_store, file_path=file, study_or_trial=ours)
    other = optuna.artifacts.upload_artifact(
        artifact_store=their_store, file_path=str(file), study_or_trial=theirs.ask()
    )
    expected = json.loads(theirs.trials[0].system_attrs[f"artifacts:{other}"])
    recorded = json.loads(ours.trials[0].system_attrs[f"artifacts:{own}"])
    assert recorded == expected | {"artifact_id": own}
    assert vars(*get_all_artifact_meta(from_optuna(theirs).trials[0])) == expected
    export = to_optuna(ours, storage=storage)
    for owner, artifact_id in [(export, whole), (export.trials[0], own)]:
        [meta] = optuna.artifacts.get_all_artifact_meta(owner, storage=storage)
        assert meta.artifact_id == artifact_id
        assert content(their_store, artifact_id) == b"\x00content"


def test_a_write_that_fails_leaves_what_was_there(store, tmp_path):
    class Breaking(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError("The disk has gone")
            return super().read(3)

    store.write("kept", io.BytesIO(b"old"))
    for artifact_id in ("kept", "new"):
        with pytest.raises(OSError, match="disk has gone"):
            store.write(artifact_id, Breaking(b"newer"))
    assert {p.name: p.read_bytes() for p in (tmp_path / "store").iterdir()} == {"kept": b"old"}


@pytest.mark.parametrize(
    "name", ["../table.csv.gz", "{folder}/table.csv.gz", "..", "", "a\\b", "c:"]
)
def test_an_id_cannot_name_a_file_outside_the_store(store, file, name):
    store.write("kept", io.BytesIO())
    for use in (store.open_reader, store.remove, lambda name: store.write(name, io.BytesIO())):
        with pytest.raises(ValueError, match="plain file name"):
            use(name.format(folder=file.parent))
    assert file.read_bytes() == b"\x00content"


def test_what_cannot_be_done_is_refused_and_leaves_nothing_behind(store, file, tmp_path):
    study = upswing.create_study()
    trial = study.ask()
    with pytest.raises(FileNotFoundError):
        upload_artifact(trial, tmp_path / "absent", store)
    for finished in (study.tell(trial, 1.0), trial):
        with pytest.raises(UpdateFinishedTrialError):
            upload_artifact(finished, file, store)
    with pytest.raises(ArtifactNotFound):
        download_artifact(artifact_store=store, artifact_id="absent", file_path=tmp_path / "copy")
    with pytest.raises(FileExistsError):
        download_artifact(artifact_store=store, artifact_id="absent", file_path=file)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]
    assert get_all_artifact_meta(study.best_trial) == []


def test_an_objective_with_artifacts_runs_on_a_fixed_trial(store, file):
    artifact_id = upload_artifact(trial := upswing.trial.FixedTrial({}), file, store)
    assert [meta.artifact_id for meta in get_all_artifact_meta(trial)] == [artifact_id]


def test_a_download_to_a_missing_folder_names_that_folder(store, file, tmp_path):
    kept = upload_artifact(upswing.create_study(), file, store)
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent to"):
        download_artifact(artifact_store=store, file_path=tmp_path / "absent/a", artifact_id=kept)
