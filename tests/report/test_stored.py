import sqlite3
from contextlib import closing

import pytest

from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.report import render_report
from tagcast.report.findings.verdict import judge
from tagcast.report.stored import Learned, stored_report
from tagcast.store import FILE_NAME, StoreReader
from tests.page.site import PRIMED, RECORD, warm_up
from tests.support.plant import at, plant_text, run, tagcast


@pytest.fixture
def plant(tmp_path):
    (tmp_path / "plant.toml").write_text(plant_text())
    return warm_up(load_config(tmp_path / "plant.toml"))


def report_on(plant, start=None, end=None):
    return stored_report(StoreReader(plant.state_dir), plant, (start, end), None, lambda _: Learned())


def change_store(plant, statement, *values):
    with closing(sqlite3.connect(plant.state_dir / FILE_NAME)) as db, db:
        db.execute(statement, values)


def test_the_command_scores_a_period_as_the_replay_did(plant, tmp_path):
    period = ["--from", "2024-03-11 10:00", "--to", "2024-03-11 16:00", "--timezone", "Asia/Shanghai"]
    done = tagcast("report", "plant.toml", *period, "--out", "r.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "r.html").read_text("utf-8")
    verdict = judge(each for each in run(RECORD).results if at(120) <= each.sampled <= at(480))
    assert "2024-03-11 10:00 to 2024-03-11 16:00" in text
    assert f"<dd>{verdict.score.error:#.3g} </dd>" in text
    assert "Over 37 lab results" in text
    assert "What each input does to y" in text


def test_retention_cuts_the_trend_and_not_the_scores(plant):
    whole = report_on(plant)
    change_store(plant, "DELETE FROM forecasts WHERE time < ?", at(300))
    cut = report_on(plant)
    assert judge(cut.sensors[0].results) == judge(whole.sensors[0].results)
    assert (cut.start, cut.end, whole.notes) == (at(0), at(PRIMED - 1), [])
    assert "before 2024-03-11 05:00 the trend shows only" in cut.notes[0]
    assert b"10 lab results could be compared" in render_report(report_on(plant, end=at(100)))  # with no forecast left


def test_a_stop_of_the_service_and_a_reason_without_codes_are_named(plant):
    change_store(plant, "DELETE FROM forecasts WHERE time BETWEEN ? AND ?", at(300), at(399))
    change_store(plant, "UPDATE forecasts SET status = 'uncertain', reason = 'stale: a, b' WHERE time = ?", at(450))
    report = report_on(plant)
    assert report.sensors[0].outages == [(at(299), at(400))]
    assert b"stale: a, b" in render_report(report)


def test_a_period_without_data_is_refused(plant, tmp_path):
    with pytest.raises(UserError, match="holds no lab result and no forecast"):
        report_on(plant, at(9000))
    with pytest.raises(UserError, match="ends before it starts"):
        report_on(plant, at(2), at(1))
    with pytest.raises(UserError, match="no store"):
        report_on(plant.model_copy(update={"state_dir": tmp_path / "none"}))
