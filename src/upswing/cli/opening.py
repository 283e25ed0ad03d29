"""Opening the stored study of a campaign, for `run`, `ask` and `tell`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from upswing.campaign import Campaign, related
from upswing.cli.logins import url_or_file
from upswing.cli.studies import STORAGE_VARIABLE, storage_of
from upswing.exceptions import DuplicatedStudyError
from upswing.history import Problem
from upswing.samplers import GPSampler
from upswing.storages import BaseStorage
from upswing.study import Study, create_study

StorageOption = Annotated[
    str | None,
    Option(
        help="A file or URL.  [default: CAMPAIGN.db]", envvar=STORAGE_VARIABLE, callback=url_or_file
    ),
]
Seed = Annotated[int | None, Option(min=0, help="The sampler's seed.")]


def database_of(campaign_file: Path, storage: str | None, must_exist: bool = False) -> BaseStorage:
    return storage_of(storage or str(campaign_file.with_suffix(".db")), must_exist)


def open_study(
    campaign: Campaign, storage: BaseStorage, name: str, seed: int | None
) -> tuple[Study, dict[str, Any]]:
    """The study, and its related ones. A study that exists is not changed until `declare`."""
    stored = Study(name, storage).snapshot() if name in storage.study_ids() else None
    sources = related.read(campaign.config, campaign.folder, stored)
    with suppress(DuplicatedStudyError):
        problem = Problem(metrics=[replace(m, formula=None) for m in campaign.problem.metrics])
        create_study(storage=storage, study_name=name, problem=problem)
    return Study(name, storage, GPSampler(seed=seed)), sources


def declare(campaign: Campaign, study: Study, sources: dict[str, Any]) -> None:
    """Give a study today's problem and related studies. All but the objectives may have changed."""
    config = campaign.config
    problem = replace(campaign.problem, cost="time" if config.cost == "time" else None)
    study.declare(problem, retired=config.retired)
    study.set_related(sources)
