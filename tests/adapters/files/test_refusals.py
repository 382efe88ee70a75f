import zipfile

import numpy as np
import openpyxl
import pytest

from tagcast.adapters.files.tables import grids
from tagcast.errors import UserError

ROWS = "".join(f"2024-03-14 {i:02}:00,{i}.5,1.{i}\n" for i in range(20))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (" \n\n", "is empty"),
        ("time,x,lab\n", "no rows of values"),
        (np.random.default_rng(0).bytes(4000), "not CSV text"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\xd0\xcf\x11\xe0 and no more", "damaged"),
        ("x,lab\n1.5,2\n2.5,3\n", "no time column"),
        ("time,lab\n10:00,2\n11:00,3\n", "no time column"),
        ("some\nplain\nwords\n", "only one column"),
        (ROWS, "no row of names"),
        ("time,x,lab\n" + ROWS.replace(".", ","), "line 2: 5 fields stand under 3 names"),
        ("time,x,lab\n" + ROWS.replace(",3.5", ',"3.5'), "line 5: a quotation mark is never closed"),
        ("time,x,lab\n" + ROWS.replace(",1.", ",n/a "), "lab holds no good numbers"),
        ("time" + ",x" * 6000 + "\n" + ROWS, "over the limit of 5,000 columns"),
    ],
    ids=range(15),
)
def test_the_message_names_file_and_cause(read, content, message):
    with pytest.raises(UserError, match=f"file0.csv.*{message}"):
        read(content)


def test_missing_file_and_folder(read, tmp_path):
    with pytest.raises(UserError, match=r"cannot read .*nothing.csv"):
        read(tmp_path / "nothing.csv")
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path)


def test_size_limit_holds_for_a_workbook_unpacked(read, workbook, monkeypatch):
    monkeypatch.setattr(grids, "MAX_BYTES", 1_000_000)
    with pytest.raises(UserError, match="holds over 1 MB"):
        read(b"0" * 1_000_001)
    book = workbook(Data=[["time"]])
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("xl/padding.xml", " " * 2_000_000)
    with pytest.raises(UserError, match="once unpacked, holds over 1 MB"):
        read(book)


def test_a_stray_cell_far_away_is_refused_before_it_takes_the_memory(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "time", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(UserError, match="1,000,000 rows by 702 columns"):
        read(tmp_path / "far.xlsx")
