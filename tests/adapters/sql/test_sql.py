import asyncio
import socket
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import tomlkit
from pydantic import ValidationError

from tagcast.adapters.base import wall_time
from tagcast.adapters.polling import client
from tagcast.adapters.sql import database
from tagcast.adapters.sql.driver import DRIVER
from tagcast.config.kinds.sql import SqlConnection
from tagcast.errors import UserError
from tagcast.reasons.connections import TagProblem
from tagcast.store import StoreReader
from tagcast.times import DAY, from_datetime
from tests.support.commands import tagcast
from tests.support.mqtt import running, until, wire
from tests.support.plant import Process
from tests.support.postgres import PASSWORD

NOW = datetime.now(UTC).replace(microsecond=0)


def ago(hours):
    return NOW - timedelta(hours=hours)


def connect(lims, wired=None, **keys):
    wiring, got = wire({"y": {"name": "BASICITY"}, "a": {}}, stamped=frozenset({"y"}), **(wired or {}))
    return DRIVER.open(SqlConnection.model_validate(lims.keys | keys), wiring), got


def results(got):
    return [(round((from_datetime(NOW) - each.time) / 3_600_000), each.value) for each in got if each.tag == "y"]


def test_late_rows_and_corrections_come_once_each(lims):
    lims.add("BASICITY", ago(200), 1.5)  # before look_back
    lims.add("BASICITY", ago(4), 1.9)
    lims.add("BASICITY", ago(3), "null")
    lims.add("BASICITY", ago(2), 7.7, "Rejected")
    connection, got = connect(lims)
    with running(connection):
        assert (rejected := got.pop()).cancelled  # in case it was learned before it was rejected
        assert rejected.value == 7.7
        assert results(got) == [(4, 1.9)]
        lims.add("BASICITY", ago(30), 1.9)
        until(lambda: len(got) == 2)
        lims.execute("update results set result = 2.1 where result is null")
        until(lambda: len(got) == 3)
        lims.execute("update results set result = 2.0 where result = 2.1")
        until(lambda: len(got) == 4)
        lims.add("a", NOW, 9.5)
        until(lambda: got[-1].tag == "a")
    assert results(got) == [(4, 1.9), (30, 1.9), (3, 2.1), (3, 2.0)]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Chicago"])
def test_local_times_with_a_short_look_back(lims, zone):
    lims.add("BASICITY", ago(1).astimezone(ZoneInfo(zone)), 1.9)
    connection, got = connect(lims, timezone=zone, look_back="2h")
    with running(connection):
        assert results(got) == [(1, 1.9)]


def test_times_without_a_zone_are_not_guessed(lims):
    lims.add("BASICITY", ago(1), 1.9)
    connection, got = connect(lims, timezone=None)
    with running(connection, up=False):
        until(lambda: connection.health.has_tried)
        assert "set timezone" in connection.health.detail
    assert not got


def test_heat_report_time_and_a_time_with_its_zone(postgres_lims):
    query = """select 'BASICITY' as "TAG", now() - interval '2 hours' as time, '<0.05' as value, 4711 as heat,
        now() - interval '1 hour' as reported, 192 as quality where now() > :since and 'a%' like 'a%'"""
    connection, got = connect(postgres_lims, query=query, timezone=None, poll="1h")
    with running(connection):
        (sample,) = got
    assert (sample.value, sample.heat, sample.reported - sample.time) == (0.05, "4711", 3_600_000)
    assert abs(wall_time() - sample.time - 7_200_000) < 60_000


def test_a_stop_longer_than_look_back_loses_nothing(sqlite_lims):
    sqlite_lims.add("BASICITY", ago(24 * 12), 1.9)
    connection, got = connect(sqlite_lims, {"stopped_at": wall_time() - 10 * DAY})
    with running(connection):
        assert results(got) == [(24 * 12, 1.9)]


def test_a_database_that_goes_down_and_returns(postgres, postgres_lims):
    postgres_lims.add("BASICITY", ago(2), 1.9)
    postgres_lims.add("a", ago(1), 9.5)
    connection, got = connect(postgres_lims)
    with running(connection):
        postgres.stop()
        until(lambda: not connection.health.up and got[-1].value is None)
        postgres.start()
        postgres_lims.add("BASICITY", ago(1), 1.9)
        until(lambda: len(got) == 5)
    assert results(got) == [(2, 1.9), (1, 1.9)]
    assert [each.value for each in got if each.tag == "a"] == [9.5, None, 9.5]


def test_a_slow_query_is_reported_and_its_answer_is_still_used(postgres, postgres_lims, monkeypatch):
    monkeypatch.setattr(client, "SLOW_AFTER", 0.1)
    connection, got = connect(postgres_lims)
    with postgres.connect() as blocker:
        blocker.execute("lock table results")
        blocker.execute("insert into results values ('BASICITY', %s, 1.9)", [ago(1).replace(tzinfo=None)])
        with running(connection, up=False):
            until(lambda: "no answer" in connection.health.detail)
            blocker.commit()
            until(lambda: connection.health.up)
    assert results(got) == [(1, 1.9)]


def test_a_server_that_never_answers_is_given_up_and_does_not_hold_up_the_end(postgres_lims, monkeypatch):
    monkeypatch.setattr(client, "SLOW_AFTER", 0.05)
    monkeypatch.setattr(database.Database, "give_up_after", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        connection, _ = connect(postgres_lims, url=f"postgresql://u@127.0.0.1:{mute.getsockname()[1]}/lab")
        with running(connection, up=False):
            attempts = [mute.accept()[0] for _ in range(2)]
            assert "no answer" in connection.health.detail
        for each in attempts:
            each.close()


def test_a_query_changes_nothing(postgres, postgres_lims):
    postgres_lims.add("BASICITY", ago(1), 1.9)
    connection, _ = connect(postgres_lims, query="delete from results returning component tag, sampled time, 1 value")
    with running(connection, up=False):
        until(lambda: connection.health.has_tried)
    with postgres.connect() as session:
        assert session.execute("select count(*) from results").fetchone() == (1,)


def test_what_is_wrong_with_a_tag(sqlite_lims):
    sqlite_lims.add("Basicity", ago(1), 1.9)
    sqlite_lims.execute("insert into results values ('a', '31.12.2099', 1, null)")
    connection, _ = connect(sqlite_lims)
    with running(connection):
        problems = connection.health.problems
    assert [problems[tag].code for tag in "ya"] == [TagProblem.UNREADABLE] * 2
    assert "the nearest is 'Basicity'" in problems["y"].detail
    assert "'31.12.2099'" in problems["a"].detail


def test_too_many_rows(sqlite_lims, monkeypatch):
    monkeypatch.setattr(database, "MAX_ROWS", 1)
    for hours in (1, 2):
        sqlite_lims.add("a", ago(hours), 1)
    with pytest.raises(UserError, match="shorten look_back"):
        database.Database(SqlConnection.model_validate(sqlite_lims.keys)).fetch(0)


def test_history(lims):
    for hours, value in ((300, 1.8), (200, 1.9), (100, "null"), (1, 2.0)):
        lims.add("BASICITY", ago(hours), value)
    wiring, _ = wire({"y": {"name": "BASICITY"}}, stamped=frozenset({"y"}))
    config = SqlConnection.model_validate(lims.keys)
    history = asyncio.run(DRIVER.read_history(config, wiring, from_datetime(ago(400)), from_datetime(ago(50))))
    assert history["y"].values.tolist() == [1.8, 1.9]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:hush@127.0.0.1/lab",
        "postgresql://u:hu/sh@127.0.0.1/lab",
        "postgresql://u@127.0.0.1/lab?password=hush",
        "mssql+pyodbc:///?odbc_connect=UID%3Du%3BPWD%3Dhush",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_repeated(url):
    with pytest.raises(ValidationError, match="does not belong in the URL") as refusal:
        SqlConnection(kind="sql", url=url, query="select 1")
    assert "hu" not in str(refusal.value).partition("[type")[0]


def write_config(folder, lims, **keys):
    plant = {
        "page": {"enabled": False},
        "connections": {"lims": lims.keys | keys},
        "tags": {"a": {"from": "lims"}, "y": {"from": "lims", "name": "BASICITY"}},
        "sensors": {
            "y": {"lab": "y", "lab_stamp": "sampled", "lab_delay": "1h", "inputs": ["a"], "every": "200ms"}
            | {"model": "last-lab"}
        },
    }
    (folder / "plant.toml").write_text(tomlkit.dumps(plant))
    return folder / "plant.toml"


def test_check_and_browse(lims, tmp_path):
    lims.add("a", datetime.now(UTC), 9.5)
    lims.add("BASICITY", ago(2), 1.9)
    lims.add("FeO", ago(2), 8.1)
    checked = tagcast("check", write_config(tmp_path, lims))
    assert checked.status == 0, checked.out + checked.err
    assert "1.9" in checked.out
    assert tagcast("browse", tmp_path / "plant.toml").line("FeO").startswith('FeO = { from = "lims", name = "FeO" }')
    wrong = tagcast("browse", write_config(tmp_path, lims, query="select component, sampled as time from results"))
    assert wrong.status == 2
    assert "no column tag" in wrong.err
    assert "results (component, sampled, result, status)" in wrong.err


def test_a_wrong_password_is_named_and_never_shown(postgres_lims, tmp_path, monkeypatch):
    monkeypatch.setenv("LIMS_PASSWORD", "not" + PASSWORD)
    for command in ("check", "browse"):
        outcome = tagcast(command, write_config(tmp_path, postgres_lims))
        said = " ".join((outcome.out + outcome.err).split())
        assert outcome.status != 0
        assert "password authentication failed" in said
        assert "p@ss" not in said


def test_an_sqlite_file_lies_beside_the_config_and_is_never_created(sqlite_lims, tmp_path):
    sqlite_lims.add("FeO", ago(2), 8.1)
    assert "FeO" in tagcast("browse", write_config(tmp_path, sqlite_lims, url="sqlite:///lims.db")).out
    assert "no database file" in tagcast("browse", write_config(tmp_path, sqlite_lims, url="sqlite:///typo.db")).err
    assert not (tmp_path / "typo.db").exists()


def test_the_service_ticks_through_a_locked_table_and_a_restart_doubles_nothing(postgres, postgres_lims, tmp_path):
    def stored():
        found = store.results("y", "y", 0, 2**60)
        return list(zip(found["sampled"], found["value"], strict=True))

    def ticks():
        return len(store.forecasts("y", 0, 2**60)["time"])

    expected = [(from_datetime(NOW) - seconds * 1000, 1.9) for seconds in (30, 20, 10)]
    for seconds in (30, 20):
        postgres_lims.add("BASICITY", NOW - timedelta(seconds=seconds), 1.9)
    write_config(tmp_path, postgres_lims)
    with Process("run", "plant.toml", "--verbose", cwd=tmp_path) as service:
        service.wait_for("lims: connected")
        store = StoreReader(tmp_path / "state")
        until(lambda: stored() == expected[:2])
        with postgres.connect() as blocker:
            blocker.execute("lock table results")
            before = ticks()
            until(lambda: ticks() > before + 5)
            service.stop()
    postgres_lims.add("BASICITY", NOW - timedelta(seconds=10), 1.9)
    with Process("run", "plant.toml", cwd=tmp_path) as again:
        until(lambda: stored() == expected, 120)
        postgres_lims.execute(f"update results set result = 1.95 where sampled = '{NOW - timedelta(seconds=30):%F %T}'")
        until(lambda: stored() == [(expected[0][0], 1.95), *expected[1:]])
        again.stop()
    assert "p@ss" not in service.log
    assert "Traceback" not in service.log + again.log


def test_a_result_that_the_lims_cancels_stops_counting_also_during_a_stop(sqlite_lims, tmp_path):
    def forecast():
        return store.forecasts("y", 0, 2**60)["value"][-1:]

    def mark(status):
        sqlite_lims.execute(f"update results set status = '{status}' where result = 2.4")

    sqlite_lims.add("a", NOW - timedelta(seconds=60), 9.5)
    write_config(tmp_path, sqlite_lims)
    sqlite_lims.add("BASICITY", NOW - timedelta(seconds=30), 1.9)
    sqlite_lims.add("BASICITY", NOW - timedelta(seconds=20), 2.4)
    with Process("run", "plant.toml", "--verbose", cwd=tmp_path) as service:
        service.wait_for("lims: connected")
        store = StoreReader(tmp_path / "state")
        until(lambda: forecast() == [2.4])
        mark("Cancelled")
        until(lambda: forecast() == [1.9])
        service.wait_for("is rejected: the lab has cancelled it")
        mark("Approved")
        until(lambda: forecast() == [2.4])
        service.stop()
    mark("Cancelled")
    with Process("run", "plant.toml", cwd=tmp_path) as again:
        until(lambda: forecast() == [1.9], 120)
        again.stop()
    assert store.results("y", "y", 0, 2**60)["note"] == ["", "the lab has cancelled it"]
