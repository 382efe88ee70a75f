"""`tagcast replay` as a user runs it."""

import subprocess
import sys

import polars as pl
import pytest

from tagcast.adapters.files import write_record
from tagcast.store import Store
from tests.support.plant import make_record, plant_text, tagcast

RECORD = make_record(400)
SECOND_SENSOR = """
[sensors.z]
lab = "y"
lab_stamp = "sampled"
lab_delay = "5min"
inputs = ["a", "b"]
every = "2min"
"""
ADVICE = """
[sensors.y.advice]
tag = "a"
target = 50
limits = [5, 15]
max_step = 0.5
gain = [1, 3]
dead_time = "1min"
"""
ONE = ["record.csv", "--target", "y", "--lab-delay", "5min"]
PLANT = ["record.csv", "--config", "plant.toml"]


@pytest.fixture
def replay(tmp_path):
    write_record(RECORD, tmp_path / "record.csv")
    (tmp_path / "plant.toml").write_text(plant_text(sensor=SECOND_SENSOR))
    return lambda *words: tagcast("replay", *words, cwd=tmp_path)


def test_a_file_alone_gives_forecasts_for_each_row_and_horizon_and_a_table(replay, tmp_path):
    done = replay(*ONE, "--horizon", "10min", "--out", "out.csv")
    out = pl.read_csv(tmp_path / "out.csv")
    assert out.columns == ["time", "sensor", "horizon", "value", "lower", "upper", "status", "reason", "sample_due"]
    assert out.row(1) == ("2024-03-11T00:00:00Z", "y", 600, None, None, None, "bad", "no lab result yet", True)
    assert out["horizon"].to_list() == [0, 600] * 400
    assert "Read 400 rows" in done.stderr
    assert "last lab's error" in done.stdout
    assert done.returncode == 0


def test_both_forms_agree_and_leave_the_state_alone(replay, tmp_path):
    replay(*ONE, "--model", "linear", "--out", "one.csv")
    replay(*PLANT, "--sensors", "y", "--out", "plant.csv")
    one, plant = (pl.read_csv(tmp_path / name) for name in ("one.csv", "plant.csv"))
    assert one["time"].equals(plant["time"])
    assert (one["value"] - plant["value"])[200:].abs().max() < 0.05
    assert not (tmp_path / "state").exists()


def test_asking_for_the_advice_changes_no_forecast(replay, tmp_path):
    (tmp_path / "plant.toml").write_text(plant_text(sensor=ADVICE))
    without, advised = replay(*PLANT, "--out", "a.csv"), replay(*PLANT, "--out", "b.csv", "--advice", "advice.csv")
    assert without.stdout == advised.stdout
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    assert pl.read_csv(tmp_path / "advice.csv", infer_schema_length=None)["advised"].count() > 100


def test_cores_and_a_dask_cluster_give_identical_results(replay, tmp_path):
    from distributed import LocalCluster

    how = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **how) as cluster:
        ways = {"here": [], "jobs": ["--jobs", 2], "dask": ["--dask", cluster.scheduler_address]}
        for name, words in ways.items():
            done = replay(*PLANT, "--out", name, *words)
            assert done.returncode == 0, done.stderr
    assert len({(tmp_path / name).read_bytes() for name in ways}) == 1


def test_priming_fills_the_state_once(replay, tmp_path):
    assert replay(*PLANT, "--prime").returncode == 0
    with Store(tmp_path / "state") as store:
        snapshot = store.load("z", "y", 100)
    assert [result.value for result in (*snapshot.results, *snapshot.waiting)] == RECORD.series["y"].values.tolist()
    again = replay(*PLANT, "--prime")
    assert (again.returncode, "already holds lab results" in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record.csv"], "--target COLUMN, or --config"),
        (["record.csv", "--target", "y"], "--lab-delay is needed"),
        (["record.csv", "--target", "yy", "--lab-delay", "1h"], "the nearest are 'y'"),
        (["missing.csv", *ONE[1:]], "missing.csv"),
        ([*ONE[:-1], "5 parsecs"], "--lab-delay: expected a duration"),
        ([*ONE, "--horizon", "soon"], "--horizon: expected a duration"),
        ([*ONE, "--model", "magic"], "--model: expected 'auto'"),
        ([*ONE, "--out", "record.csv"], "would be overwritten"),
        ([*ONE, "--out", "nowhere/out.csv"], "cannot write"),
        ([*ONE, "--prime"], "--prime applies to a replay with --config"),
        ([*PLANT, "--model", "linear"], "--model applies to a replay without --config"),
        ([*PLANT, "--sensors", "x"], "no sensor 'x'"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(replay, words, message):
    done = replay(*words)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr


def test_a_column_that_the_config_needs_is_named(replay, tmp_path):
    pl.read_csv(tmp_path / "record.csv").drop("c").write_csv(tmp_path / "record.csv")
    done = replay(*PLANT)
    assert (done.returncode, "no column or tag 'c'" in done.stderr) == (2, True)


def test_help_loads_nothing_heavy():
    code = "import sys, tagcast.cli; print({'numpy', 'pydantic', 'polars', 'asyncua'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
