"""A campaign's related studies, on a PostgreSQL server."""

import optuna
import pytest
import sqlalchemy as sa

import upswing
from upswing.campaign import Campaign
from upswing.exceptions import CampaignError


def sources_of(folder, url):
    sections = {"parameters": {"x": {"low": 0, "high": 1}}, "objectives": {"y": "maximize"}}
    return Campaign(folder, related=[url], **sections).study().snapshot().history.sources


@pytest.mark.parametrize("library", [upswing, optuna])
def test_a_study_is_read_without_a_write_and_named_without_the_password(
    library, postgres_url, tmp_path
):
    url = sa.make_url(postgres_url)
    url = url.set(password=url.password or "s3cret")
    text = url.set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
    storage = library.storages.RDBStorage(text, {"poolclass": sa.NullPool})
    study = library.create_study(storage=storage, sampler=library.samplers.RandomSampler(0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 2), 3)
    options = f"{url.query['options']} -cdefault_transaction_read_only=on"
    read_only = url.update_query_dict({"options": options})
    [source] = sources_of(tmp_path, read_only.render_as_string(hide_password=False))
    assert list(source.settings) == [trial.params for trial in study.trials]
    assert url.password not in source.name


def test_a_server_that_is_empty_or_away_is_named_as_the_cause(postgres_url, closed_port, tmp_path):
    with pytest.raises(CampaignError, match="related.1: The database holds no study"):
        sources_of(tmp_path, postgres_url)
    with pytest.raises(CampaignError, match="related.1: .*cannot be used") as error:
        sources_of(tmp_path, f"postgresql://me:s3cret@127.0.0.1:{closed_port}/old")
    assert "s3cret" not in str(error.value)
