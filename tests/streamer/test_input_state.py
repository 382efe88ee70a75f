"""What the inputs' checks save, and what building them looks at."""

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.streamer.inputs import InputReader
from tests.support.plant import make_record

CONFIG = SensorConfig(lab="y", lab_stamp="sampled", lab_delay="5min", inputs=["a", "b"], every="1min")


def test_what_is_saved_does_not_depend_on_how_often_it_was_asked_for():
    record, (often, once) = make_record(), (InputReader(CONFIG, {}, ()) for _ in range(2))
    for reader in (often, once):
        for tag in CONFIG.inputs:
            reader.add_series(tag, record.series[tag])
    for rows in np.array_split(record.rows, 100):
        often.read(rows), once.read(rows), often.snapshot()
    np.testing.assert_equal(often.snapshot().statistics, once.snapshot().statistics)


def test_a_sensor_looks_only_at_its_own_tags_so_that_many_start_in_linear_time():
    class Tags(dict):
        def __iter__(self):
            raise AssertionError("it went through all of the plant's tags")

        items = keys = values = __iter__

    reader = InputReader(CONFIG, Tags(a=Tag(on_change=True), b=Tag(), other=Tag()), ())
    assert list(reader.tags) == ["a", "b"]
