"""Two processes hear one lab result at the same moment."""

import pytest

from tagcast.config import SensorConfig
from tagcast.events import Action, Sample
from tagcast.store import Store
from tagcast.streamer import Sensor
from tagcast.times import HOUR, MINUTE

CONFIG = SensorConfig(lab="y", lab_stamp="sampled", lab_delay="5min", inputs=[], every="1min", model="last-lab")
NOW = 500_000 * HOUR


@pytest.mark.parametrize("read", ["samples_called", "samples_around", "statements_about"])
def test_they_file_one_sample_whichever_read_the_others_save_follows(tmp_path, monkeypatch, read):
    with Store(tmp_path) as store:
        archives = {name: store.archive(name, "y") for name in ("first", "second")}
        first, second = (Sensor(name, CONFIG, archive=archive) for name, archive in archives.items())
        unpatched = getattr(archives["second"], read)

        def save(sensor):
            with store.transaction():
                store.save_snapshot(sensor.name, sensor.snapshot())

        def read_and_be_overtaken(*asked):
            found = unpatched(*asked)
            save(first)
            return found

        for sensor in (first, second):
            sensor.add(Sample("y", NOW - 10 * MINUTE, 5.2), NOW)
        (ours,) = first.advance(NOW).results
        monkeypatch.setattr(archives["second"], read, read_and_be_overtaken)
        (theirs,) = second.advance(NOW).results
        save(second)
        assert theirs.sample == ours.sample

        first.act(Action("reject", ours.sample), NOW + 1)
        save(first)
        assert [each.state for each in second.catch_up()] == ["rejected"]
