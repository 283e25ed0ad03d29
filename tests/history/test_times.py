"""Durations and order do not depend on the local clock."""

import json
import os
import sqlite3
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from oracles import opened

import upswing

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="The zone cannot be changed.")

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
CHANGE = datetime(2025, 10, 26, 1, tzinfo=UTC)
"""When clocks in Berlin go back from 3:00 to 2:00."""
MINUTE = timedelta(minutes=1)


@contextmanager
def zone(name):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "TZ", name)
            time.tzset()
            yield
    finally:
        time.tzset()


def test_a_trial_that_ends_in_another_zone_takes_the_time_that_it_took(storage):
    before = datetime.now(UTC)
    with zone("EAST-12"):
        opened(storage).ask()
    with zone("WEST+11"):
        opened(storage).tell(0, 1.0)
        (trial,) = opened(storage).trials
        assert abs(trial.datetime_start - datetime.now()) < 5 * MINUTE
    assert before <= trial.started <= trial.finished <= datetime.now(UTC)
    assert trial.duration == trial.finished - trial.started


def test_the_hour_that_comes_twice_keeps_its_order_and_its_length(storage):
    with zone(BERLIN):
        late, early = upswing.create_trial(value=1), upswing.create_trial(value=2)
        early.datetime_start = datetime(2025, 10, 26, 2, 50)
        early.datetime_complete = datetime(2025, 10, 26, 2, 10, fold=1)
        late.started, late.finished = CHANGE + 20 * MINUTE, CHANGE + 30 * MINUTE
        opened(storage).add_trials([late, early])

        study = opened(storage)
        late, early = study.trials
        assert (early.started, early.duration) == (CHANGE - 10 * MINUTE, 20 * MINUTE)
        assert late.datetime_start == datetime(2025, 10, 26, 2, 20)
        assert list(study.trials_dataframe()["duration"]) == [10 * MINUTE, 20 * MINUTE]
        (summary,) = upswing.get_all_study_summaries(storage)
        assert summary.datetime_start == datetime(2025, 10, 26, 2, 50)


def test_every_stored_time_carries_its_zone(sqlite_url, tmp_path):
    with zone(BERLIN):
        study = opened(sqlite_url)
        study.add_trial(study.correct_trial(study.tell(study.ask(), 1.0), 2.0))
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        rows = database.execute("SELECT body FROM upswing_events ORDER BY position").fetchall()
    bodies = {body[0]: body for body in (json.loads(row[0]) for row in rows)}
    times = [bodies["start"][1], bodies["finish"][4], bodies["correct"][4], *bodies["add"][1][2:4]]
    assert {datetime.fromisoformat(text).utcoffset() for text in times} == {timedelta(0)}
