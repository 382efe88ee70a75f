"""Two processes are told of one lab result at the same moment."""

import pytest

from tagcast.config import SensorConfig
from tagcast.events import Action, Sample
from tagcast.store import Store
from tagcast.streamer import Sensor
from tagcast.times import HOUR, MINUTE

CONFIG = SensorConfig(lab="y", lab_stamp="sampled", lab_delay="5min", inputs=[], every="1min", model="last-lab")
NOW = 500_000 * HOUR
READS = ["samples_called", "samples_around", "statements_about"]


def sensors_of(store):
    """Two of one lab, and the archive of the second."""
    archives = {name: store.archive(name, "y") for name in ("first", "second")}
    return *(Sensor(name, CONFIG, archive=archive) for name, archive in archives.items()), archives["second"]


def save(store, sensor):
    with store.transaction():
        store.save_snapshot(sensor.name, sensor.snapshot())


def overtake(archive, read, other_process, monkeypatch):
    """Has the other process do its work just after that read."""
    unpatched = getattr(archive, read)

    def read_and_be_overtaken(*asked):
        found = unpatched(*asked)
        other_process()
        return found

    monkeypatch.setattr(archive, read, read_and_be_overtaken)


@pytest.mark.parametrize("read", READS)
def test_they_file_one_sample_whichever_read_the_others_save_follows(tmp_path, monkeypatch, read):
    with Store(tmp_path) as store:
        first, second, archive = sensors_of(store)
        for sensor in (first, second):
            sensor.add(Sample("y", NOW - 10 * MINUTE, 5.2), NOW)
        (ours,) = first.advance(NOW).results
        overtake(archive, read, lambda: save(store, first), monkeypatch)
        (theirs,) = second.advance(NOW).results
        save(store, second)
        assert theirs.sample == ours.sample

        first.act(Action("reject", ours.sample), NOW + 1)
        save(store, first)
        assert [each.state for each in second.catch_up()] == ["rejected"]


@pytest.mark.parametrize("read", READS)
def test_two_operators_who_enter_one_result_at_once_give_one_sample(tmp_path, monkeypatch, read):
    entry = Action("enter", value=5.2, start=NOW - 10 * MINUTE)
    with Store(tmp_path) as store:
        first, second, archive = sensors_of(store)
        for sensor in (first, second):
            sensor.advance(NOW - HOUR)
        first.act(entry, NOW)
        overtake(archive, read, lambda: save(store, first), monkeypatch)
        second.act(entry, NOW)
        save(store, second)

        for sensor in (first, second):
            sensor.catch_up()
            sensor.advance(NOW + MINUTE)
        ours, theirs = ([(each.sample, each.value) for each in sensor.view(9).results] for sensor in (first, second))
        assert len(ours) == 1
        assert theirs == ours


def test_a_statement_that_both_have_filed_counts_once(tmp_path):
    with Store(tmp_path) as store:
        first, second, _ = sensors_of(store)
        for sensor in (first, second):
            sensor.add(Sample("y", NOW - 10 * MINUTE, 5.2), NOW)
            (result,) = sensor.advance(NOW).results
        save(store, first)
        (rejected,) = second.act(Action("reject", result.sample, based_on=1), NOW + 1)
        save(store, second)
        assert rejected.revision == 2
        assert [each.number for each in store.archive("first", "y").statements_about([result.sample])] == [0, 1]
