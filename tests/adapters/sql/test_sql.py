import asyncio
import socket
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote_plus
from zoneinfo import ZoneInfo

import pytest
import tomlkit
from pydantic import ValidationError

from tagcast.adapters.base import wall_time
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.polling import client
from tagcast.adapters.sql import database
from tagcast.adapters.sql.driver import DRIVER
from tagcast.config.kinds.sql import SqlConnection
from tagcast.errors import UserError
from tagcast.reasons.connections import TagProblem
from tagcast.store import StoreReader
from tagcast.times import DAY, HOUR, from_datetime
from tests.support.commands import tagcast
from tests.support.mosquitto import need
from tests.support.mqtt import running, until, wire
from tests.support.plant import Process
from tests.support.postgres import PASSWORD

NOW = datetime.now(UTC).replace(microsecond=0)


def ago(hours):
    return NOW - timedelta(hours=hours)


def connect(lims, wired=None, **keys):
    wiring, got = wire({"y": {"name": "BASICITY"}, "a": {}}, stamped=frozenset({"y"}), **(wired or {}))
    return DRIVER.open(SqlConnection.model_validate(lims.keys | keys), wiring), got


def fetch(lims, since=0, **keys):
    source = database.Database(SqlConnection.model_validate(lims.keys | keys), WantedNames(["BASICITY"], ["a"], (), ()))
    return sorted(source.fetch(since), key=lambda row: row.time), source.faults


def results(got):
    return [(round((from_datetime(NOW) - each.time) / 3_600_000), each.value) for each in got if each.tag == "y"]


def test_late_rows_and_corrections_come_once_each(lims):
    lims.add("BASICITY", ago(200), 1.5)  # before look_back
    lims.add("BASICITY", ago(4), 1.9)
    lims.add("BASICITY", ago(3), "null")
    lims.add("BASICITY", ago(2), 7.7, "Rejected")
    connection, got = connect(lims)
    with running(connection):
        assert [got.pop().cancelled for _ in range(2)] == [True, True]  # in case either had been learned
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
        fetch(sqlite_lims)


def union(*rows, columns="value"):
    """A query for results an hour apart, each with these cells."""
    names = columns.split()
    selects = [
        f"select 'BASICITY' as tag, '2024-03-14 {i:02}:00' as time, "
        + ", ".join(f"{cell} as {name}" for cell, name in zip(row, names, strict=True))
        for i, row in enumerate(rows)
    ]
    return " union all ".join(selects)


def verdicts(rows):
    said = [row.as_statement("y") for row in rows]
    return ["cancelled" if each.cancelled else each.quality or "good" for each in said]


@pytest.mark.parametrize(
    ("qualities", "good", "expected"),
    [
        ([0, 133, 1], None, ["good", "good", "cancelled"]),
        ([0, 1, 16], [0, 133], ["good", "1", "16"]),
        ([192, 0, 64], None, ["good", "cancelled", "cancelled"]),
        ([1, 0, "null"], None, ["good", "0", "good"]),
        ([0, 1], None, ["0", "1"]),
        ([1, 0, 0], None, ["1", "0", "0"]),
        ([0] * 5 + [1], None, ["0"] * 5 + ["1"]),
        (["'retracted'", "'Withdrawn'", "'Unapproved'", "'X'"], None, ["cancelled", "cancelled", "Unapproved", "X"]),
        (["'Approved'", "'AUTHORISED'", "'Good'", "'Failed'"], None, ["good", "good", "good", "Failed"]),
        (["'a'", "'Approved'", "'Cancelled'", "null"], ["A"], ["good", "Approved", "cancelled", "empty"]),
        (["x'01'", "x'00'"], None, ["good", "cancelled"]),  # as MariaDB gives a BIT
    ],
)
def test_only_a_quality_that_is_known_to_be_good_is_good(sqlite_lims, qualities, good, expected):
    query = union(*[(1.9, each) for each in qualities], columns="value quality")
    assert verdicts(fetch(sqlite_lims, query=query, good=good)[0]) == expected


def test_an_input_of_unknown_quality_is_bad_and_says_why(sqlite_lims):
    sqlite_lims.add("a", ago(1), 9.5, "A")
    connection, got = connect(sqlite_lims)
    with running(connection):
        assert [each.value for each in got] == [None]
        assert "'A'" in connection.health.problems["a"].detail
        assert "`good`" in connection.health.problems["a"].detail
    connection, got = connect(sqlite_lims, good=["A"])
    with running(connection):
        assert [each.value for each in got] == [9.5]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,91", "1,934", "2,001", ",98"], [1.91, 1.934, 2.001, 0.98]),
        (["1,934"], [1.934]),
        (["101.325", "100", "<0.05"], [101.325, 100, 0.05]),
        (["1,234.5", "1,002", "987"], [1234.5, 1002, 987]),
    ],
)
def test_numbers_in_text_read_as_in_an_export(lims, cells, values):
    rows, faults = fetch(lims, query=union(*[(f"'{cell}'",) for cell in cells]))
    assert ([row.value for row in rows], faults) == (values, {})


def test_a_sample_column_that_names_no_sample_is_not_used(sqlite_lims):
    rows, faults = fetch(sqlite_lims, query=union(*[(i + 0.5, "'Cooler'") for i in range(5)], columns="value sample"))
    assert [row.sample_id for row in rows] == [None] * 5
    assert "`sample`" in faults["BASICITY"]


def test_no_result_is_dropped_without_a_word(sqlite_lims):
    query = union(("'1,234'",), ("'987'",))
    assert 'decimal = "point"' in fetch(sqlite_lims, query=query)[1]["BASICITY"]
    assert [row.value for row in fetch(sqlite_lims, query=query, decimal="point")[0]] == [1234, 987]
    assert "'1.9.3'" in fetch(sqlite_lims, query=union(("'1.91'",), ("'1.9.3'",)))[1]["BASICITY"]
    assert "no time" in fetch(sqlite_lims, query="select 'BASICITY' tag, null time, 1.9 value")[1]["BASICITY"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(1.9, 1, "null"), (1.9, 2, "'Rejected'")], [(1.9, "cancelled")]),
        ([(1.9, 2, "null"), (1.9, 1, "'Rejected'")], [(1.9, "good")]),
        ([(1.9, 1, "null"), (7.7, 2, "'Rejected'")], [(1.9, "good")]),
        ([(1.9, 1, "null"), ("null", None, "null")], [(1.9, "good")]),
        ([(1.9, 1, "null"), (1.9, 2, "'X'")], [(1.9, "X")]),
    ],
)
def test_a_later_version_takes_a_result_back_but_a_failed_or_awaited_retest_does_not(sqlite_lims, rows, expected):
    selects = [
        f"select 'BASICITY' tag, '2024-03-14 00:00' time, {value} value, {quality} quality, "
        + (f"'2024-03-14 0{hour}:00' reported" if hour else "null reported")
        for value, hour, quality in rows
    ]
    found, _ = fetch(sqlite_lims, query=" union all ".join(selects))
    assert list(zip([row.value for row in found], verdicts(found), strict=True)) == expected


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", None])
def test_times_with_a_zone_on_a_server_in_another(postgres_lims, monkeypatch, zone):
    monkeypatch.setenv("PGTZ", "America/Chicago")
    monkeypatch.setenv("PGDATESTYLE", "German")
    query = """select * from (select 'BASICITY' tag, now() - interval '30 min' as time, 1.9 as value)
        as results where time >= :since"""
    (row,), _ = fetch(postgres_lims, wall_time() - HOUR, query=query, timezone=zone)
    assert abs(wall_time() - HOUR / 2 - row.time) < 60_000


@pytest.mark.parametrize(
    "cell", ["'infinity'::timestamp", "'-infinity'::timestamptz", "'infinity'::date", "'0000-00-00 00:00:00'", "0"]
)
def test_what_databases_write_for_no_date(postgres_lims, cell):
    (row,), faults = fetch(postgres_lims, query=union((1.9, cell), columns="value reported"))
    assert (row.value, row.reported, faults) == (1.9, None, {})


@pytest.mark.parametrize(
    "since",
    [":since::date", ":since::timestamp", "\xa0:since", "':since'", "timestamp ':since'", ":since -- it's :late\n"],
)
def test_each_way_to_write_since(postgres_lims, since):
    for hours in (100, 1):
        postgres_lims.add("BASICITY", ago(hours), hours)
    query = postgres_lims.keys["query"].replace(":since", since) + " and status <> ' :x'"
    assert [row.value for row in fetch(postgres_lims, wall_time() - DAY, query=query)[0]] == [1]


@pytest.mark.parametrize("zone", ["UTC", "America/Chicago", "Asia/Tokyo"])
def test_a_historians_row_at_the_start_of_the_query_is_no_sample(sqlite_lims, zone):
    query = "select 'BASICITY' tag, :since time, 1.9 value union all select 'a', :since, 9.5"
    connection, got = connect(sqlite_lims, query=query, timezone=zone)
    with running(connection):
        time.sleep(1.2)  # until :since has moved on
    assert [(each.tag, each.value) for each in got] == [("a", 9.5)]


def test_an_odbc_source_that_is_not_sql_server(postgres, postgres_lims):
    drivers = [name for name in pytest.importorskip("pyodbc").drivers() if "PostgreSQL Unicode" in name]
    driver = need(next(iter(drivers), None), "PostgreSQL's ODBC driver")
    postgres_lims.add("BASICITY", ago(1), 1.9)
    given = f"Driver={{{driver}}};Server=127.0.0.1;Port={postgres.port};Database=postgres;UID=tagcast"
    url = f"mssql+pyodbc:///?odbc_connect={quote_plus(given)}"
    assert [row.value for row in fetch(postgres_lims, wall_time() - DAY, url=url)[0]] == [1.9]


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
