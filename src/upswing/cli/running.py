"""The command that tunes another program."""

from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Exit, Option

from upswing.campaign import Campaign, related
from upswing.campaign.command import Command
from upswing.campaign.fidelity import lack_of_a_top
from upswing.campaign.program import Program
from upswing.cli.logins import url_or_file
from upswing.cli.output import plain_remarks, remark
from upswing.cli.signals import treat_signals_as_ctrl_c
from upswing.cli.studies import (
    STORAGE_VARIABLE,
    StudyName,
    remark_on_trust,
    show_best,
    storage_of,
)
from upswing.cli.tables import CampaignFile, Given
from upswing.exceptions import CampaignError
from upswing.history import FrozenTrial, Problem, TrialState
from upswing.samplers import GPSampler
from upswing.storages import BaseStorage
from upswing.study import Study, create_study

_HOPELESS = 10
"""If this many trials fail and none has ever worked, the command is probably wrong."""
_FINGERPRINT = "command fingerprint"
_ENDED = [state for state in TrialState if state.is_finished()]


@plain_remarks()
def run(
    campaign_file: CampaignFile,
    command: Annotated[list[str], Argument(help='After --, with "{name}" for each parameter.')],
    trials: Annotated[int, Option(min=1, help="How many in all, earlier runs included.")] = 50,
    jobs: Annotated[int, Option(min=1, help="How many at once.")] = 1,
    timeout: Annotated[float | None, Option(min=1e-3, help="Seconds for each trial.")] = None,
    max_cost: Annotated[
        float | None, Option(min=0, help="Stop at this total of the campaign's cost.")
    ] = None,
    storage: Annotated[
        str | None,
        Option(
            help="A file or URL.  [default: CAMPAIGN.db]",
            envvar=STORAGE_VARIABLE,
            callback=url_or_file,
        ),
    ] = None,
    given: Given = None,
    study: StudyName = None,
    same_job: Annotated[
        bool, Option("--same-job", help="The command has changed, but measures the same thing.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, help="The sampler's seed.")] = None,
) -> None:
    """Tune a program, whose last line of output is a number or a JSON object of results.

    The same command carries on after Ctrl-C.
    """
    campaign = Campaign.load(campaign_file)
    name = study or campaign_file.stem
    conditions = campaign.conditions(given)
    campaign.check_batch(min(jobs, trials) if campaign.problem.shared else 1, conditions)
    if max_cost is not None and campaign.config.cost is None:
        raise CampaignError('--max-cost needs a line such as cost = "time" in the campaign file.')
    folder = campaign_file.with_suffix(".runs") / quote(name, safe=" ").replace(".", "%2E")
    template = Command(command, campaign.space, optional=campaign.config.context)
    program = Program(campaign, template, folder, timeout)
    database = storage_of(storage or str(campaign_file.with_suffix(".db")), must_exist=False)
    opened, sources = _open(campaign, database, name, seed)
    opened.optimize(program, 0)  # Notices the trials that an earlier run left behind.
    _take_up(opened, template, same_job, "DATABASE" if storage else f"{campaign_file.stem}.db")
    campaign.declare(opened)
    opened.set_related(sources)
    hopeless = opened.count_trials([TrialState.FAIL]) + _HOPELESS

    def is_done() -> bool:
        is_spent = max_cost is not None and opened.total_cost >= max_cost
        is_hopeless = not _has_worked(opened) and opened.count_trials([TrialState.FAIL]) >= hopeless
        return is_spent or is_hopeless or opened.n_counted >= trials

    def judge(study: Study, trial: FrozenTrial) -> None:
        if is_done():
            study.stop()

    treat_signals_as_ctrl_c()
    try:
        with closing(program):
            # A trial that is stopped from outside does not count, so one pass may fall short.
            ended = None
            while not is_done() and ended != opened.count_trials(_ENDED):
                ended = opened.count_trials(_ENDED)
                opened.optimize(
                    program,
                    trials - opened.n_counted,
                    n_jobs=jobs,
                    callbacks=[judge],
                    max_cost=max_cost,
                    given=conditions,
                )
    except KeyboardInterrupt:
        remark("Stopped. Every finished trial is stored, and the same command carries on.")
        raise Exit(130) from None
    if not _has_worked(opened):
        raise CampaignError(f"No trial gave a result. Their output is in {folder}.")
    snapshot = opened.snapshot()
    if snapshot.pareto_front(reachable=True):
        show_best(snapshot, conditions)
    else:
        trial = "trial at the top fidelity" if campaign.problem.fidelity else "trial"
        unmet = f"No {trial} within the ranges and choices has met every limit yet."
        remark(lack_of_a_top(snapshot, "trial") or unmet)
    remark_on_trust(snapshot)


def _open(
    campaign: Campaign, storage: BaseStorage, name: str, seed: int | None
) -> tuple[Study, dict[str, Any]]:
    """The study, and its related ones. All but the objectives may change between runs."""
    stored = Study(name, storage).snapshot() if name in storage.study_ids() else None
    sources = related.read(campaign.config, campaign.folder, stored)
    problem = stored.history.problem if stored else Problem(metrics=campaign.problem.metrics)
    study = create_study(
        storage=storage,
        study_name=name,
        load_if_exists=True,
        problem=replace(problem, cost="time" if campaign.config.cost == "time" else None),
        sampler=GPSampler(seed=seed),
    )
    return study, sources


def _take_up(study: Study, command: Command, same_job: bool, database: str) -> None:
    """Note the command with the study, unless another command's results are in it."""
    former = study.system_attrs.get(_FINGERPRINT)
    fingerprint = command.fingerprint(former)
    if fingerprint == former:
        return
    if former is not None and not same_job:
        if study.count_trials([TrialState.COMPLETE, TrialState.RUNNING]):
            source = f'{{ source = "{database}", study = "{study.study_name}" }}'
            raise CampaignError(
                f"The trials of the study {study.study_name!r} come from another command. If this "
                "one measures the same thing, add --same-job. Otherwise start a new study with "
                f"--study NAME. It learns from this one if the campaign has related = [{source}]."
            )
        # The former command never worked, which says nothing about the settings.
        for trial in study.get_trials(states=[TrialState.FAIL]):
            if not trial.discarded:
                study.discard_trial(trial, "It ran another command.")
    study.set_system_attr(_FINGERPRINT, fingerprint)


def _has_worked(study: Study) -> bool:
    return study.count_trials([TrialState.COMPLETE]) > 0
