"""A campaign's related tables and databases."""

import io

import numpy as np
import optuna
import pandas as pd
import pytest

import upswing
from upswing.campaign import Campaign
from upswing.exceptions import CampaignError

PARAMETERS = {
    "x": {"low": 0, "high": 1},
    "solvent": {"choices": ["THF", "DMF"]},
    "loading": {"choices": [1, 2, 5]},
}
OLD = "x,solvent,y\n0.1,THF,1.5\n1.4,water,2.5\n0.8,DMF,9\n0.5,water,failed\n"


def campaign_with(folder, *related, **sections):
    sections = {"parameters": PARAMETERS, "objectives": {"y": "maximize"}} | sections
    return Campaign(folder, related=list(related), **sections)


def source_in(folder, text, **sections):
    (folder / "old.csv").write_text(text)
    [source] = campaign_with(folder, "old.csv", **sections).study().snapshot().history.sources
    return source


def hill(x):
    return 50 - 100 * (x - 0.8) ** 2


@pytest.mark.parametrize(
    "text",
    [
        OLD,
        "Last year\n\n" + OLD.replace(",", ";").replace(".", ",").replace("x;", "X ;"),
        OLD.replace("y\n", "y,loading,notes\nmM,,g,,\n").replace("0.5,water", "0.5,Water "),
        OLD + "0.3,DMF,\n0.4,,7\n,,\nmean,,\n",
    ],
)
def test_an_untidy_table_with_other_ranges_and_choices_gives_its_results(text, tmp_path):
    source = source_in(tmp_path, text)
    settings = [(0.1, "THF"), (1.4, "water"), (0.8, "DMF"), (0.5, "water")]
    assert [tuple(each.values()) for each in source.settings] == settings
    assert [each.values for each in source.observations] == [(1.5,), (2.5,), (9,), None]


def test_what_a_table_loses_is_named(tmp_path, log):
    source_in(tmp_path, OLD.replace("y\n", "y,loadings\n") + "0.4,,7\n")
    assert "no column 'loading'. Did you mean 'loadings'?" in log.text
    assert "old.csv: Row 6 is left out, as its solvent is empty" in log.text


def test_results_are_matched_by_name_and_measured_against_the_present_limits(tmp_path):
    objectives = {"cost": "minimize", "y": {"direction": "maximize", "error": "sd"}}
    text, outcomes = "loading,mass,y,sd\n3,60,4,0.5\n2,,5,\n", {"mass": {"max": 55}}
    source = source_in(tmp_path, text, objectives=objectives, outcomes=outcomes)
    assert (source.problem.metric_names, source.settings) == (
        ("y",),
        ({"loading": 3}, {"loading": 2}),
    )
    assert [dict(each.constraints) for each in source.observations] == [{"mass <= 55.0": 5}, {}]
    assert [each.standard_errors for each in source.observations] == [(0.5,), None]


def test_a_table_leads_the_first_suggestion_and_is_never_best(tmp_path):
    x = np.linspace(0, 1.5, 16)
    campaign = campaign_with(tmp_path, pd.DataFrame({"x": x, "y": 1000 + hill(x)}))
    assert campaign.suggest().x[0] == pytest.approx(0.8, abs=0.05)
    own = pd.DataFrame({"x": [0.2], "solvent": "THF", "loading": 1, "y": 14})
    assert campaign.best(own)[["x", "y measured"]].to_numpy().tolist() == [[0.2, 14]]


def test_a_table_of_outcomes_helps_to_meet_limits(tmp_path):
    x, sections = np.linspace(0, 1, 16), {"objectives": {}, "outcomes": {"y": {"min": 49.5}}}
    old = pd.DataFrame({"x": x, "y": hill(x)})
    campaign = campaign_with(tmp_path, old, parameters={"x": PARAMETERS["x"]}, **sections)
    assert hill(campaign.suggest().x[0]) >= 49.5
    assert campaign.study(old[::2]).trust()["table (1)"] > 0.8


@pytest.mark.parametrize("library", [upswing, optuna])
def test_a_study_is_read_from_a_database_that_stays_as_it_was(library, tmp_path):
    path = tmp_path / "old runs.db"
    storage = library.storages.RDBStorage(f"sqlite:///{path}")
    for name, count in (("May", 3), ("June", 2)):
        study = library.create_study(storage=storage, study_name=name)
        study.optimize(lambda trial: trial.suggest_float("x", 0, 2), count)
    before = path.read_bytes()
    for source in ("old runs.db", "sqlite:///old runs.db"):
        campaign = campaign_with(tmp_path, {"source": source, "study": "June"})
        [read] = campaign.study().snapshot().history.sources
        assert list(read.settings) == [trial.params for trial in study.trials]
    with pytest.raises(CampaignError, match="holds the studies .*'May'.* study ="):
        campaign_with(tmp_path, "old runs.db").study()
    with pytest.raises(CampaignError, match="Did you mean 'June'"):
        campaign_with(tmp_path, {"source": "old runs.db", "study": "june"}).study()
    assert path.read_bytes() == before
    if library is optuna:
        storage.engine.dispose()


@pytest.mark.parametrize(
    ("related", "text", "cause"),
    [
        (["old.db"], OLD, "related.1: There is no file .*old.db"),
        (["sqlite:///old.db"], OLD, "related.1: There is no file .*old.db"),
        (["old.cvs"], OLD, "Did you mean 'old.csv'"),
        (["old.csv", "old.csv"], OLD, "related.2: old.csv is listed twice"),
        (["old.csv"], OLD.replace(",y", ",yy"), "no result to learn from.*Did you mean 'yy'"),
        (["old.csv"], "a,y\n1,2\n", "no parameter to learn from"),
        (["old.csv"], "x,y\n1,failed\n", "no result to learn from"),
        (["old.csv"], OLD.replace("2.5", "lots"), "old.csv, row 3, column 'y'"),
        ([{"source": "old.csv", "studdy": "a"}], OLD, "Did you mean 'study'"),
        (["old.csv"] * 51, OLD, "related: the limit is 50"),
        (["me:s3cret@localhost/lab"], OLD, "looks like a server's login"),
        (["postgresql:/me:s3cret@localhost/lab"], OLD, "looks like a server's login"),
        (["mysql://me:s3cret@localhost/lab"], OLD, "not mysql"),
    ],
)
def test_a_bad_source_is_named_and_nothing_is_created(related, text, cause, tmp_path):
    (tmp_path / "old.csv").write_text(text)
    with pytest.raises(CampaignError, match=cause) as error:
        campaign_with(tmp_path, *related).suggest()
    assert "s3cret" not in str(error.value)
    assert [path.name for path in tmp_path.iterdir()] == ["old.csv"]


def test_the_table_of_results_is_no_source(tmp_path):
    table = pd.read_csv(io.StringIO("x,solvent,loading,y\n0.1,THF,1,2\n"))
    with pytest.raises(CampaignError, match="the campaign's own results"):
        campaign_with(tmp_path, table).suggest(table)


def test_a_choice_in_another_case_is_the_campaigns_own(tmp_path, log):
    text = OLD.replace("water", "DMF")
    clean = source_in(tmp_path, text)
    assert source_in(tmp_path, text.replace("THF", "thf").replace("8,DMF", "8,D M F")) == clean
    assert "lacks" not in log.text


def test_a_choice_that_the_campaign_lacks_is_named_until_it_is_retired(tmp_path, log):
    source_in(tmp_path, OLD.replace("DMF", "DMFF"))
    assert "lacks: 'DMFF' (in row 4; did you mean 'DMF'?), 'water'. " in log.text
    log.clear()
    solvent = {"solvent": {"choices": ["THF", "DMF"], "retired": ["water"]}}
    assert (
        source_in(tmp_path, OLD, parameters=PARAMETERS | solvent).settings[1]["solvent"] == "water"
    )
    assert "lacks" not in log.text


def test_other_levels_are_read_as_numbers_or_refused_as_in_the_main_table(tmp_path):
    source = source_in(tmp_path, "loading,y\n2.01,1\n2.05,2\n5,3\n")
    assert [each["loading"] for each in source.settings] == [2.01, 2.05, 5]
    with pytest.raises(CampaignError, match="row 3, column 'loading': '3%' is ambiguous"):
        source_in(tmp_path, "loading,y\n2,1\n3%,2\n")


def test_the_errors_of_a_result_that_a_table_lacks_are_ignored(tmp_path):
    objectives = {"y": "maximize", "z": {"direction": "maximize", "error": "sd"}}
    source = source_in(tmp_path, "x,y,sd\n0.1,1,n.d.\n0.2,2,0.5\n", objectives=objectives)
    assert [each.values for each in source.observations] == [(1,), (2,)]
