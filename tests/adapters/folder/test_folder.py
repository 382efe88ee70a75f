import io
import os
import time
from datetime import datetime

import openpyxl
import pytest

from tagcast.adapters.base import Companion
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.folder import watcher
from tagcast.adapters.folder.driver import DRIVER
from tagcast.adapters.folder.export import read_export
from tagcast.config.kinds.folder import FolderConnection
from tagcast.times import HOUR, parse_time
from tests.support.commands import tagcast
from tests.support.mqtt import running, until, wire

START = parse_time("2024-03-14")
HEAD = "Sample ID;Date sampled;Date analyzed;Component;Result\n"


def line(hour, value, name="BASICITY"):
    return f"S{hour};14.03.2024 {hour:02}:00;14.03.2024 {hour + 1:02}:00;{name};{value}\n"


def config(folder, **keys):
    return FolderConnection.model_validate({"kind": "folder", "path": folder, "poll": "20ms", "timezone": "UTC"} | keys)


def connect(folder, tags=None, wired=None, **keys):
    wiring, got = wire(tags or {"y": {"name": "basicity"}}, **({"stamped": frozenset({"y"})} | (wired or {})))
    return DRIVER.open(config(folder, **keys), wiring), got


def brief(rows):
    return [((each.time - START) // HOUR, each.value) for each in rows]


def watch(folder, **keys):
    return watcher.FolderWatcher(config(folder, **keys), WantedNames(["BASICITY"], [], (), (), whole=False))


def test_files_that_appear_grow_overlap_and_correct(tmp_path):
    (tmp_path / "monday.csv").write_text(HEAD + line(1, "1,9") + line(1, "8,1", "FeO"))
    connection, got = connect(tmp_path)
    with running(connection):
        with (tmp_path / "monday.csv").open("a") as file:
            file.write(line(3, "1,9"))
        until(lambda: len(got) == 2)
        (tmp_path / "other.csv").write_text(HEAD + line(4, "8,2", "FeO"))
        (tmp_path / "week.csv").write_text(HEAD + line(1, "1,95") + line(3, "1,9") + line(5, "2,0"))
        until(lambda: len(got) == 4)
        (tmp_path / "week.csv").unlink()
        (tmp_path / "last.csv").write_text(HEAD + line(7, "2,1"))
        until(lambda: len(got) == 5)
        assert not connection.health.problems
    assert brief(got) == [(1, 1.9), (3, 1.9), (1, 1.95), (5, 2.0), (7, 2.1)]
    assert got[0].reported == START + 2 * HOUR


def test_equal_results_without_result_times_are_each_a_sample(tmp_path):
    (tmp_path / "a.csv").write_text("time,BASICITY\n" + "".join(f"2024-03-14 {h:02}:00,1.9\n" for h in range(0, 24, 2)))
    assert len(watch(tmp_path).fetch(0)) == 12


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_half_written_file_never_gives_half_a_number(tmp_path, encoding):
    data, folder, values = (HEAD + line(1, "1,93") + line(3, "2,07")).encode(encoding), watch(tmp_path), set()
    folder.fetch(0)
    for size in (*range(0, len(data) - 14, 11), *range(len(data) - 14, len(data) + 1)):
        (tmp_path / "a.csv").write_bytes(data[:size])
        values |= set(brief(folder.fetch(0)))
        assert not folder.faults
    assert values == {(1, 1.93), (3, 2.07)}


def test_a_last_line_without_its_end_counts_once_the_file_is_quiet(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text(HEAD + line(1, "1,93") + line(3, "2,07").rstrip())
    folder = watch(tmp_path)
    assert brief(folder.fetch(0)) == [(1, 1.93)]
    monkeypatch.setattr(watcher, "FINISHED_AFTER", 0)
    assert brief(folder.fetch(0))[-1] == (3, 2.07)
    assert folder.fetch(0) == []


def test_a_half_written_workbook_is_waited_for(tmp_path):
    book, data, folder = openpyxl.Workbook(), io.BytesIO(), watch(tmp_path)
    for row in (["Sampled", "BASICITY"], [datetime.fromisoformat("2024-03-14 01:00"), 1.9]):
        book.active.append(row)
    book.save(data)
    (tmp_path / "a.xlsx").write_bytes(data.getvalue()[:2000])
    (tmp_path / "~$a.xlsx").write_bytes(b"lock")
    assert (folder.fetch(0), folder.faults) == ([], {})
    (tmp_path / "a.xlsx").write_bytes(data.getvalue())
    assert brief(folder.fetch(0)) == [(1, 1.9)]


def test_a_file_that_cannot_be_read_is_named_and_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "FINISHED_AFTER", 0)
    (tmp_path / "local.csv").write_text("time,BASICITY\n2024-03-14 01:00,1.9\n")
    (tmp_path / "zoned.csv").write_text("time,BASICITY\n2024-03-14T03:00Z,2.0\n")
    folder = watch(tmp_path, timezone=None)
    assert brief(folder.fetch(0)) == [(3, 2.0)]
    assert folder.faults["local.csv"].startswith(f"{tmp_path / 'local.csv'}: its times name no zone")
    assert 'timezone = "Europe/Berlin"' in folder.faults["local.csv"]
    (tmp_path / "local.csv").unlink()
    assert (folder.fetch(0), folder.faults) == ([], {})


def test_a_poll_that_fails_on_its_second_file_loses_no_row_of_the_first(tmp_path, monkeypatch):
    class Crash(BaseException):
        pass

    def crash_once(file, *rest):
        if file.path.name == "b.csv":
            monkeypatch.setattr(watcher, "read_export", read_export)
            raise Crash
        return read_export(file, *rest)

    (tmp_path / "a.csv").write_text("time,a,y\n2024-03-14 01:00,9.5,1.9\n")
    (tmp_path / "b.csv").write_text("time,a,y\n2024-03-14 02:00,9.6,2.0\n")
    monkeypatch.setattr(watcher, "read_export", crash_once)
    connection, got = connect(tmp_path, {"y": {}, "a": {}})
    with running(connection):
        assert {(each.tag, each.value) for each in got} == {("a", 9.5), ("y", 1.9), ("a", 9.6), ("y", 2.0)}


def test_files_of_different_sample_points_are_not_mixed(tmp_path):
    for hour, point in enumerate(["Feed", "Cooler"]):
        text = f"Sampled,Sample point,Component,Result\n2024-03-14 0{hour}:00,{point},BASICITY,1.{hour}\n"
        (tmp_path / f"{point}.csv").write_text(text)
    folder = watch(tmp_path)
    assert not folder.fetch(0)
    assert 'name = "Cooler/BASICITY"' in folder.faults["BASICITY"]
    connection, got = connect(tmp_path, {"y": {"name": "Cooler/BASICITY"}})
    with running(connection):
        assert brief(got) == [(1, 1.1)]


def test_old_files_are_passed_over_only_at_the_start(tmp_path):
    def drop(name, hour):
        (tmp_path / name).write_text(HEAD + line(hour, "1,9"))
        os.utime(tmp_path / name, (START / 1000, START / 1000))

    drop("archived.csv", 1)
    folder, since = watch(tmp_path), round(time.time() * 1000) - HOUR
    assert folder.fetch(since) == []
    drop("copied.csv", 3)
    assert brief(folder.fetch(since)) == [(3, 1.9)]


def test_a_folder_that_goes_away_and_returns(tmp_path):
    (folder := tmp_path / "drop").mkdir()
    (folder / "a.csv").write_text(HEAD + line(1, "1,9"))
    connection, got = connect(folder)
    with running(connection):
        folder.rename(tmp_path / "away")
        until(lambda: "cannot read the folder" in connection.health.detail)
        (tmp_path / "away" / "b.csv").write_text(HEAD + line(3, "2,0"))
        (tmp_path / "away").rename(folder)
        until(lambda: len(got) == 2)
    assert brief(got) == [(1, 1.9), (3, 2.0)]


def test_inputs_and_heats(tmp_path):
    (tmp_path / "a.csv").write_text("time,heat,a,y\n2024-03-14 01:00,H7,9.5,1.9\n2024-03-14 02:00,H8,9.6,\n")
    wired = {
        "stamped": frozenset({"y", "heat"}),
        "labels": frozenset({"heat"}),
        "companions": {"y": Companion("heat", True)},
    }
    connection, got = connect(tmp_path, {"y": {}, "a": {}, "heat": {}}, wired)
    with running(connection):
        assert [(each.value, each.heat) for each in got if each.tag == "y"] == [(1.9, "H7"), (None, "H8")]
        assert [(each.value, each.kind) for each in got if each.tag == "a"] == [(9.5, "historical"), (9.6, "initial")]


PLANT = """
[connections.drop]
kind = "folder"
path = "exports"
timezone = "Europe/Berlin"
date_order = "dmy"
[tags]
y = { from = "drop", name = "BASICITY" }
[sensors.y]
lab = "y"
lab_stamp = "sampled"
lab_delay = "1h"
inputs = []
every = "1min"
"""


def test_check_and_browse(tmp_path):
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports" / "a.csv").write_text(HEAD + line(1, "1,93") + line(1, "8,1", "FeO"))
    (tmp_path / "plant.toml").write_text(PLANT)
    checked = tagcast("check", tmp_path / "plant.toml")
    assert checked.status == 0, checked.out + checked.err
    assert "1.93" in checked.out
    assert "8.1 at 2024-03-14T00:00:00Z" in tagcast("browse", tmp_path / "plant.toml").line("FeO")
