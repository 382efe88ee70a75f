"""One sample gives one result, whoever says what about it, by whichever way, and however often."""

import math
import sqlite3
from itertools import permutations

import numpy as np
import pytest

from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.events import Action, Sample
from tagcast.reasons import LabNote, Refusal
from tagcast.store import Store
from tagcast.streamer import RESULTS_KEPT, Sensor
from tagcast.times import HOUR, MINUTE, SECOND
from tagcast.wording.refusals import ActionRefused
from tests.support.lab_site import SENSORS, LabSite
from tests.support.plant import at, make_config

VALUES = [round(2 + 0.1 * math.sin(number), 1) for number in range(12)]


def filled(site, count=6):
    """Takes a sample each hour. Gives the lab's rows."""
    rows = []
    site.wait(120)
    for number in range(count):
        heat = f"H{number % 5}" if site.heats else None
        site.wait(10, heat)
        rows.append([f"S{10000 + number}", heat, site.time // MINUTE * MINUTE + 5 * MINUTE, VALUES[number], "Approved"])
        site.wait(50)
    return rows


def send(site, rows):
    site.set_table(rows)
    site.poll()


def seen(site, sensor=SENSORS[0]):
    return [(each.sampled, each.value, each.state) for each in site.results(sensor)]


@pytest.fixture
def lab(tmp_path):
    """A site that has read six results from a database, and their rows."""
    with LabSite(tmp_path) as site:
        send(site, rows := filled(site))
        assert seen(site) == [(row[2], row[3], "learned") for row in rows]
        yield site, rows


@pytest.mark.parametrize("change", [{"lab_delay": 90}, {"timezone": "Etc/GMT-1"}, {"lab_stamp": "sampled"}])
def test_no_setting_doubles_a_result_or_takes_a_new_sample_for_an_old_one(tmp_path, change):
    with LabSite(tmp_path, lab_stamp="reported") as site:
        send(site, rows := filled(site))
        before = seen(site)
        site.restart(**change)
        site.poll()
        assert seen(site) == before
        site.wait(60)
        send(site, [*rows, [None, None, rows[-1][2] + HOUR, rows[-1][3], "Approved"]])
        assert len(seen(site)) == len(before) + 1


@pytest.mark.parametrize("way", ["sql", "folder"])
def test_an_import_right_after_a_change_of_zone_finds_edited_and_cancelled_rows(tmp_path, way):
    with LabSite(tmp_path, way) as site:
        rows = filled(site)
        site.save_export("drop/lims.csv", rows)
        send(site, rows)
        expected = seen(site)
        rows[0][3], rows[3][4], expected[3] = 2.3, "Cancelled", (*expected[3][:2], "rejected")
        site.restart(timezone="Etc/GMT-1")
        for _ in range(2):
            site.import_export(site.save_export("export.csv", rows))
            assert seen(site) == expected


@pytest.mark.parametrize("way", ["sql", "folder"])
@pytest.mark.parametrize("exported", [1.9, 2.0])
def test_a_row_goes_to_the_sample_with_its_stamp_before_one_that_was_entered_for_that_time(tmp_path, way, exported):
    with LabSite(tmp_path, way, timezone="Etc/GMT-1") as site:
        rows = filled(site, 3)
        for row in rows:
            site.act(Action("enter-another", None, 2.0, row[2] - HOUR, based_on=0))
            row[3] = 1.9
        site.save_export("drop/lims.csv", rows)
        send(site, rows)
        expected = [(row[2] - HOUR, 2.0, "learned") for row in rows]
        assert seen(site) == expected
        site.restart(timezone="UTC")  # now each row has the time that was entered for the next sample
        for _ in range(2):
            site.import_export(site.save_export("export.csv", [[*row[:3], exported, row[4]] for row in rows]))
            assert seen(site) == expected


@pytest.mark.parametrize("first", ["import", "database"])
def test_heats_whose_ids_wrap_keep_their_own_values(tmp_path, first):
    with LabSite(tmp_path, heats=True) as site:
        rows = filled(site, 12)
        if first == "database":
            send(site, rows)
        site.import_export(site.save_export("lims.csv", rows))
        send(site, rows)
        assert [(each.heat, each.value, each.state) for each in site.results()] == [
            (row[1], row[3], "learned") for row in rows
        ]


@pytest.mark.parametrize("count", [5, 7])
def test_the_result_of_a_heat_that_was_missed_leaves_its_namesakes_alone(tmp_path, count):
    with LabSite(tmp_path, heats=True) as site:
        send(site, rows := filled(site, count))
        before = seen(site)
        site.wait(60)  # an id comes round again, and does not reach the sensor
        send(site, [*rows, [None, f"H{count % 5}", rows[-1][2] + HOUR, 2.3, "Approved"]])
        assert seen(site) == [*before, (rows[-1][2] + HOUR, 2.3, "without-inputs")]


def test_a_message_corrects_its_heat_days_later(tmp_path):
    with LabSite(tmp_path, way="broker", heats=True) as site:
        site.send([Sample("y", row[2], row[3], heat=row[1]) for row in filled(site, 3)])
        site.time += 72 * HOUR
        site.send([Sample("y", site.time, 2.2, heat="H1")])
        assert [(each.value, each.state) for each in site.results()][1:] == [(2.2, "learned"), (VALUES[2], "learned")]


def test_a_message_corrects_the_first_of_many_heats_while_the_next_are_made(tmp_path):
    with LabSite(tmp_path, way="broker", heats=True) as site:
        site.send([Sample("y", row[2], row[3], heat=row[1]) for row in filled(site, 5)])
        site.send([Sample("y", site.time, 2.2, heat="H0")])
        assert [each.value for each in site.results()] == [2.2, *VALUES[1:5]]


@pytest.mark.parametrize("saved_between", [True, False])
def test_messages_without_stamps_are_the_same_samples_to_two_processes(tmp_path, saved_between):
    with LabSite(tmp_path, way="broker") as site:
        site.stop()
        plant = load_config(tmp_path / "plant.toml")
        with Store(plant.state_dir) as store:
            sensors = [Sensor(name, plant.sensors[name], archive=store.archive(name, "y")) for name in SENSORS]
            for minute, value in ((60, 1.9), (120, 1.9), (180, 2.0), (180.2, 2.1), (180.4, 2.0)):
                for late, sensor in enumerate(sensors):
                    sensor.add(Sample("y", None, value), at(0) + round(minute * MINUTE) + 7 * late)
                    sensor.advance(at(0) + round(minute * MINUTE) + SECOND)
                    if saved_between:
                        store.save_snapshot(sensor.name, sensor.snapshot())
                for sensor in sensors:
                    store.save_snapshot(sensor.name, sensor.snapshot())
            first, second = ({each.sample: each.value for each in sensor.view().results} for sensor in sensors)
            assert first == second
            assert sorted(first.values()) == [1.9, 1.9, 2.0, 2.0, 2.1]


def test_a_sample_number_that_is_used_again_next_year_is_another_sample():
    assert len(results_of([table_row(-365 * 1440, 1.9, sample_id="17"), table_row(0, 2.0, sample_id="17")])) == 2


def test_a_heat_that_is_tested_again_has_its_last_valid_test_in_any_order(tmp_path):
    with LabSite(tmp_path, heats=True) as site:
        rows = filled(site, 3)
        again = [None, "H1", rows[1][2] + 20 * MINUTE, 2.4, "Approved"]
        send(site, [rows[0], again])
        for status, value in (("Approved", 2.4), ("Cancelled", rows[1][3]), ("Approved", 2.4)):
            again[4] = status
            send(site, [*rows, again])
            site.restart()
            site.poll()
            assert [(each.value, each.state) for each in site.results()][1:-1] == [(value, "learned")]


def test_what_the_lab_did_during_a_stop_is_followed(lab):
    site, rows = lab
    first = rows[2][3]
    rows[2][3] = 2.3
    send(site, rows)
    rows[1][3:], rows[2][3] = (None, "Cancelled"), first
    site.set_table(rows)
    site.restart()
    site.poll()
    assert [each[1:] for each in seen(site)[1:3]] == [(VALUES[1], "rejected"), (first, "learned")]


def test_with_a_sample_id_a_changed_time_moves_the_sample_and_pairs_it_anew(tmp_path):
    with LabSite(tmp_path, ids=True) as site:
        send(site, rows := filled(site))
        rows[2][2] -= 25 * MINUTE
        send(site, [*rows, ["S2", None, rows[0][2], 2.2, "Approved"]])
        assert sorted(seen(site)) == sorted(
            [(row[2], row[3], "learned") for row in rows] + [(rows[0][2], 2.2, "learned")]
        )
        assert site.results()[3].pairing.profiles[0][0, 0] == site.input_at(rows[2][2])


def test_an_operators_word_outlasts_the_labs_edit_in_every_sensor(lab):
    site, rows = lab
    rows[3][3] = 900.0
    send(site, rows)
    results = site.results()
    site.act(Action("move", results[0].key, start=rows[0][2] - 15 * MINUTE))
    site.act(Action("reject", results[4].key), SENSORS[1])
    site.act(Action("enter", value=2.25, start=rows[2][2]))
    site.act(Action("accept", results[3].key))
    for row in rows:
        row[3] += 0.001
    send(site, rows)
    site.restart()
    site.poll()
    for sensor in SENSORS:
        assert seen(site, sensor)[:5] == [
            (rows[0][2] - 15 * MINUTE, rows[0][3], "learned"),
            (rows[1][2], rows[1][3], "learned"),
            (rows[2][2], 2.25, "learned"),
            (rows[3][2], 900.001, "learned"),
            (rows[4][2], rows[4][3], "rejected"),
        ]
    rows[3][3] = 90_000.0  # nobody has vouched for that
    send(site, rows)
    assert seen(site)[3][2] == "held"


def test_a_moved_sample_leaves_no_old_row_and_the_lab_may_follow_the_move(lab):
    site, rows = lab
    old = site.results()[2].key
    site.act(Action("move", old, start=rows[2][2] - 15 * MINUTE))
    with pytest.raises(UserError, match="no recent lab result"):
        site.act(Action("accept", old))
    rows[2][2] -= 15 * MINUTE
    send(site, rows)
    assert seen(site) == [(row[2], row[3], "learned") for row in rows]


def test_a_pause_concerns_only_the_results_that_arrive_in_it(lab):
    site, rows = lab
    period = {"start": rows[0][2], "end": rows[1][2]}
    site.act(Action("exclude", **period))
    site.act(Action("pause"))
    site.act(Action("include", **period))
    site.act(Action("enter", value=2.2, start=rows[2][2]))
    rows[3][3] = 2.2
    send(site, [*rows, [None, None, rows[-1][2] + 30 * MINUTE, 2.0, "Approved"]])
    assert [each[2] for each in seen(site)] == ["learned"] * 6 + ["paused"]
    assert [each[2] for each in seen(site, SENSORS[1])] == ["learned"] * 7


def test_a_correction_of_time_and_value_is_whole_or_nothing(lab):
    site, rows = lab
    before, sample, earlier = seen(site), site.results()[2].sample, rows[2][2] - 15 * MINUTE
    for value, start in ((math.inf, earlier), (2.2, site.time + HOUR), (2.2, rows[1][2])):
        with pytest.raises(UserError):
            site.act(Action("correct", sample, value, start))
        assert seen(site) == before
    site.act(Action("correct", sample, 2.2, earlier))
    assert seen(site) == [*before[:2], (earlier, 2.2, "learned"), *before[3:]]


def test_a_second_person_is_asked_before_overwriting_also_through_another_sensor(lab):
    site, rows = lab
    time = rows[-1][2] + 30 * MINUTE
    site.rig.engine.act(SENSORS[1], Action("enter", value=2.0, start=time, based_on=0))
    for _ in ("while it waits", "once it is learned"):
        with pytest.raises(ActionRefused) as refused:
            site.act(Action("enter", value=2.1, start=time, based_on=0))
        assert (refused.value.reason.code, refused.value.reason.numbers) == (Refusal.CHANGED_MEANWHILE, (time, 2.0, 1))
        site.send([])
    site.act(Action("enter", value=2.1, start=time, based_on=1))
    assert seen(site)[6:] == seen(site, SENSORS[1])[6:] == [(time, 2.1, "learned")]


def test_what_changes_nothing_that_a_person_sees_is_no_reason_to_ask(lab):
    site, rows = lab
    site.act(Action("enter", value=2.2, start=rows[2][2]))
    sample, revision = site.results()[2].sample, site.results()[2].revision
    rows[2][4] = "Cancelled"
    send(site, rows)
    site.act(Action("reject", sample, based_on=revision))
    assert seen(site)[2][1:] == (2.2, "rejected")


@pytest.mark.parametrize("status", ["Cancelled", "Approved"])
def test_a_file_that_holds_no_value_at_all_can_take_a_result_back(tmp_path, status):
    with LabSite(tmp_path, way="folder") as site:
        site.save_export("drop/monday.csv", rows := filled(site, 3))
        site.poll()
        site.save_export("drop/tuesday.csv", [[*rows[1][:3], None, status]])
        site.poll()
        assert [each[2] for each in seen(site)] == ["learned", "rejected", "learned"]


def test_an_export_takes_back_what_it_shows_as_cancelled_and_an_older_one_does_not_bring_it_back(lab):
    site, rows = lab
    older = site.save_export("monday.csv", rows)
    rows[2][4], rows[3][3] = "Cancelled", 2.3
    assert "1 stored results corrected, moved or cancelled" in site.import_export(site.save_export("friday.csv", rows))
    site.import_export(older)
    assert [each[1:] for each in seen(site)[2:4]] == [(VALUES[2], "rejected"), (VALUES[3], "learned")]


def test_a_renamed_lab_keeps_its_statements(lab):
    site, _ = lab
    site.act(Action("reject", site.results()[1].key))
    before, config = seen(site), site._config()
    site._config = lambda: config.replace('lab = "y"', 'lab = "new"').replace("y = { from", 'new = { name = "y", from')
    site.restart()
    site.poll()
    assert seen(site) == before


def results_of(samples, **settings):
    sensor = Sensor("y", make_config(inputs=[], model="last-lab", lab_delay="1h", every="1h", **settings))
    for number, sample in enumerate(samples):
        sensor.add(sample, at(1000 + number))
    sensor.advance(at(1100))
    return sorted(sensor.view().results, key=lambda each: each.sampled)


def table_row(row, value, seconds=0, **more):
    return Sample("y", at(row) + seconds * SECOND, value, reported=at(row + 5), **more)


@pytest.mark.parametrize("seconds", [(37, 0), (0, 37)])
@pytest.mark.parametrize("earlier", [0, 5])
def test_a_value_stamped_with_and_without_its_seconds_is_one_result(seconds, earlier):
    before = [table_row(120 * number, 2.0 + number / 100) for number in range(earlier)]
    assert len(results_of([*before, *(table_row(960, 2.0, each) for each in seconds)])) == earlier + 1
    if earlier:
        differing = results_of([*before, table_row(960, 2.0, seconds[0]), table_row(960, 2.01, seconds[1])])
        assert [each.note.code for each in differing if each.state == "held"] == [LabNote.NEAR_SAMPLE]


def test_a_fast_lab_may_give_one_value_twice_in_a_minute():
    assert len(results_of([table_row(0, 2.0 + (second // 50) / 10, second) for second in range(30, 200, 10)])) == 17


def test_a_held_column_gives_its_changes_in_whatever_order_its_files_come():
    files = [[(0, 1.9)], [(30, 1.9), (40, 2.0)], [(60, 2.0)], [(90, 2.0), (100, 2.1)]]
    for order in permutations(files):
        rows = [table_row(row, value, held=True) for file in order * 2 for row, value in file]
        assert [(each.sampled, each.value) for each in results_of(rows)] == [
            (at(0), 1.9),
            (at(40), 2.0),
            (at(100), 2.1),
        ]


def test_of_a_rows_versions_the_one_saved_last_counts_in_any_order():
    versions = [table_row(0, 1.9, revised=1), table_row(0, 2.0, revised=2), table_row(0, 1.9, revised=3)]
    for order in permutations([*versions, table_row(0, math.nan, revised=0, cancelled=True)]):
        assert [(each.value, each.state) for each in results_of(order)] == [(1.9, "learned")]


def test_a_result_of_unknown_quality_is_held_until_it_comes_as_good():
    (held,) = results_of([table_row(0, 2.0, quality="Review")])
    assert (held.state, held.note.detail) == ("held", "Review")
    assert results_of([table_row(0, 2.0, quality="Review"), table_row(0, 2.0)])[0].state == "learned"


def test_a_result_that_has_left_the_sensors_memory_is_still_one_result(tmp_path):
    with LabSite(tmp_path, way="broker") as site:
        site.wait(10)
        values = np.random.default_rng(0).normal(2, 0.01, RESULTS_KEPT + 5).tolist()
        rows = [table_row(10 * (number - len(values)), value) for number, value in enumerate(values)]
        site.send(rows)
        site.restart()
        site.send([rows[0], rows[1]._replace(value=2.001), rows[2]._replace(cancelled=True)])
        archive = site.rig.engine._store.archive(SENSORS[0], "y")
        oldest = [archive.result(name) for name in sorted(archive.samples_around(0, 5))[:3]]
        assert [(each.value, each.state) for each in oldest] == [
            (values[0], "without-inputs"),
            (2.001, "without-inputs"),
            (values[2], "rejected"),
        ]
        assert site.results()[-1].sampled == rows[-1].time


@pytest.mark.parametrize("names", [{}, {"ids": True}, {"heats": True}])
def test_rows_that_come_again_after_a_restart_are_looked_up_together(tmp_path, monkeypatch, names):
    def connect(*given, connect=sqlite3.connect, **settings):
        db = connect(*given, **settings)
        db.set_trace_callback(queries.append)
        return db

    queries, counts = [], []
    monkeypatch.setattr(sqlite3, "connect", connect)
    with LabSite(tmp_path, **names) as site:
        send(site, rows := filled(site, 12))
        before = seen(site)
        for resent in (rows[:3], rows):
            site.restart()
            queries.clear()
            send(site, resent)
            counts.append(sum("FROM statements" in query for query in queries))
        assert (seen(site), len(before)) == (before, 12)
    assert counts[0] == counts[1] > 0
