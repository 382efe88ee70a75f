"""`tagcast.evaluate` on pandas and polars tables."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river.linear_model import LinearRegression

import tagcast
from tagcast.errors import UserError
from tests.support.plant import make_record, plant_text

RECORD = make_record(500)
TIMES = pd.to_datetime(RECORD.rows, unit="ms")
COLUMNS = {tag: RECORD.series[tag].values for tag in "abcd"} | {"y": np.full(500, np.nan)}
COLUMNS["y"][::10] = RECORD.series["y"].values
PANDAS = pd.DataFrame(COLUMNS, index=TIMES)
POLARS = pl.DataFrame({"time": TIMES.to_numpy().astype("datetime64[ms]")} | COLUMNS)


def evaluate(table, **options):
    return tagcast.evaluate(table, **{"target": "y", "lab_delay": "5min", "model": "linear"} | options)


@pytest.fixture(scope="module")
def result():
    return evaluate(POLARS)


def test_polars_gives_polars_with_names_and_real_times(result):
    assert result.forecasts.columns[:8] == ["time", "sensor", "horizon", "value", "lower", "upper", "status", "reason"]
    assert result.forecasts["time"].to_list() == POLARS["time"].to_list()
    assert result.summary["verdict"] == "inputs-help"
    assert result.gains.row(0)[:2] == ("a", pytest.approx(2, rel=0.05))
    assert result.parts["value"].equals(result.forecasts["value"])
    assert result.what_if(a=10.5, b=10).value == pytest.approx(51, abs=0.15)


@pytest.mark.parametrize(
    "table",
    [PANDAS, PANDAS.tz_localize("Asia/Shanghai"), PANDAS.rename_axis("when").reset_index().convert_dtypes()],
    ids=["index", "zone", "nullable"],
)
def test_pandas_gives_pandas_with_the_same_numbers_and_its_own_times(table, result):
    forecasts = evaluate(table, lab_delay=timedelta(minutes=5)).forecasts
    assert forecasts["time"].tolist() == list(table.get("when", table.index))
    np.testing.assert_allclose(forecasts["value"], result.forecasts["value"].to_numpy(), rtol=1e-9)


def test_process_data_and_labs_may_be_two_tables(result):
    both = evaluate([PANDAS.drop(columns="y"), PANDAS[["y"]].dropna()])
    assert both.summary["error"] == pytest.approx(result.summary["error"])


def test_a_config_and_a_model_of_ones_own(tmp_path):
    (tmp_path / "plant.toml").write_text(plant_text())
    own = tagcast.evaluate(PANDAS, config=tmp_path / "plant.toml", model=LinearRegression())
    assert [each.name for each in own.backtest.summary.members] == ["last-lab", "LinearRegression"]


def test_it_shows_in_a_notebook_with_names_as_text_and_writes_a_report(tmp_path):
    named = evaluate(POLARS.rename({"a": "<b>flow"}))
    html = named._repr_html_()
    assert ("The inputs help" in html, "&lt;b&gt;flow" in html, "<b>flow" in html) == (True, True, False)
    named.report(tmp_path / "report.html")
    assert "The inputs help" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"y": [1]}, {}, "expected a pandas or polars table, got a dict"),
        (PANDAS, {"target": "yy"}, "the table: there is no column or tag 'yy'"),
        (PANDAS, {"lab_delay": None}, "^lab_delay is needed"),
        (PANDAS, {"target": None}, "say what to forecast"),
        (PANDAS, {"config": "plant.toml"}, "come from that file"),
        (PANDAS.rename(columns={"b": "a"}), {}, "the table: "),
    ],
)
def test_a_mistake_is_named(table, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(table, **options)


def test_importing_tagcast_loads_nothing_heavy():
    code = "import sys, tagcast; print({'numpy', 'polars', 'narwhals'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
