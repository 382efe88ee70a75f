import csv
import io

import numpy as np
import polars as pl
import pytest

from tagcast.adapters.files import write_record, write_table
from tagcast.errors import UserError
from tagcast.events import Record, Series


def written(columns, **options):
    out = io.BytesIO()
    write_table(columns, out, **options)
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


def test_times_have_milliseconds_only_if_any_does():
    assert written({"time": [0, 1000], "until": np.array([0, 1500])}, times=["time", "until"], header=False) == [
        ["1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000Z"],
        ["1970-01-01T00:00:01Z", "1970-01-01T00:00:01.500Z"],
    ]


def test_missing_is_empty():
    columns = {"time": [None, 0], "a": [None, 1.5], "b": np.array([np.nan, 2]), "c": ["", "x"], "d": [1, 2.5]}
    columns["e"] = np.array([None, "y"], object)
    assert written(columns)[1:] == [
        ["", "", "", "", "1.0", ""],
        ["1970-01-01T00:00:00Z", "1.5", "2.0", "x", "2.5", "y"],
    ]


def test_no_rows():
    assert written({"time": [], "value": np.empty(0)}) == [["time", "value"]]


def test_floats_read_back_exactly():
    random = np.random.default_rng(0)
    values = random.normal(size=500) * 10.0 ** random.integers(-30, 30, 500)
    assert [float(cell) for (cell,) in written({"x": values}, header=False)] == values.tolist()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", '=A("a,b")'])
def test_formulas_stay_text(text):
    columns = {text: [text], "kind": pl.Series([text], dtype=pl.Categorical), "number": ["-1.5"]}
    assert written(columns) == [[f"'{text}", "kind", "number"], [f"'{text}", f"'{text}", "-1.5"]]


def test_cannot_write(tmp_path):
    with pytest.raises(UserError, match=r"cannot write .*out.csv"):
        write_table({"x": [1]}, tmp_path / "nowhere" / "out.csv")


def test_record_with_labels_and_a_corrected_lab_off_the_grid(tmp_path):
    rows = np.array([0, 60_000])
    series = {
        "x": Series(rows, np.array([1.5, np.nan])),
        "grade": Series(rows, np.array([304, np.nan]), ["304", "A36"]),
        "lab": Series(np.array([30_000, 30_000]), np.array([1.1, 1.2]), arrived=np.array([40_000, 50_000])),
    }
    write_record(Record(series, rows), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "time,x,grade,lab",
        "1970-01-01T00:00:00Z,1.5,304,",
        "1970-01-01T00:00:30Z,,,1.2",
        "1970-01-01T00:01:00Z,,A36,",
    ]
