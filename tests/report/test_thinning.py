import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tagcast.report.trends.thinning import GAP, find_gaps, mark_gaps, pin, thin


@given(st.integers(0, 1000), st.integers(1, 400), st.integers(1, 300))
def test_each_stretch_keeps_the_ends_and_extremes_of_each_status(seed, rows, width):
    random = np.random.default_rng(seed)
    time, status = random.integers(1, 9, rows).cumsum() - 500, random.choice(3, rows, p=[0.9, 0.05, 0.05])
    value = np.where(status == 2, np.nan, random.integers(0, 20, rows))
    kept = thin({"time": time, "value": value, "status": status}, width)
    assert (np.diff(kept["time"]) > 0).all()
    np.testing.assert_array_equal(kept["value"], value[time.searchsorted(kept["time"])])
    for stretch, code in set(zip(time // width, status, strict=True)):
        before = (time // width == stretch) & (status == code)
        after = (kept["time"] // width == stretch) & (kept["status"] == code)
        assert after.sum() <= 4
        for extreme in (np.min, np.max):
            assert extreme(kept["time"][after]) == extreme(time[before])
            np.testing.assert_equal(extreme(kept["value"][after]), extreme(value[before]))


@given(st.integers(0, 1000), st.integers(1, 2000))
def test_each_lab_keeps_the_forecast_that_stood_at_its_sample_time(seed, width):
    random = np.random.default_rng(seed)
    ticks = {"time": 10 * np.arange(300), "value": random.normal(size=300), "status": np.zeros(300, int)}
    labs = random.integers(0, 2990, 20)
    kept = thin(pin(ticks, labs), width)
    np.testing.assert_array_equal(np.interp(labs, kept["time"], kept["value"]), ticks["value"][labs // 10])


def test_slower_ticks_of_an_earlier_config_are_no_outage():
    slow, fast = np.arange(0, 6000, 600), np.arange(6000, 6100, 10)
    assert not len(find_gaps(np.concatenate([slow, fast]), 10))
    assert find_gaps(np.concatenate([slow, fast, fast + 900]), 10).tolist() == [19]


def test_an_outage_breaks_the_line():
    marked = mark_gaps({"time": np.array([0, 1, 50, 51]), "value": np.ones(4), "status": np.zeros(4, int)}, 3)
    assert (marked["time"].tolist(), marked["status"].tolist()) == ([0, 1, 4, 50, 51], [0, 0, GAP, 0, 0])
    assert np.isnan(marked["value"]).tolist() == [False, False, True, False, False]
