import sqlite3
from contextlib import closing

import pytest

from tagcast.adapters.store import History, Store, StoreError, backup
from tagcast.errors import UserError
from tagcast.events import Advice, LabResult


def filled(folder, count=3):
    with Store(folder) as store, store.transaction():
        store.save_results("y", "lab", [LabResult(n * 1000, n * 1000, float(n), state="learned") for n in range(count)])
    return folder / "tagcast.db"


def test_a_second_claim_is_refused_unless_the_sensors_differ(tmp_path):
    with Store(tmp_path, ["a"]), Store(tmp_path, ["b"]):
        for sensors in (None, ["c", "a"]):
            with pytest.raises(StoreError, match="another tagcast"):
                Store(tmp_path, sensors)
    with Store(tmp_path), pytest.raises(StoreError, match="another tagcast"):
        Store(tmp_path, ["c"])


def pragma(path, text):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA {text}")


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: path.write_bytes(b"not a database" * 500), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20000] + b"\xff" * 20000), "damaged"),
        (lambda path: pragma(path, "user_version = 99"), "newer tagcast"),
        (lambda path: pragma(path, "application_id = 7"), "not a tagcast store"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_and_left_as_it_is(tmp_path, harm, words):
    path = filled(tmp_path, 500)
    harm(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=words):
        Store(tmp_path)
    assert path.read_bytes() == before


def test_a_full_disk_gets_a_clear_error_and_loses_nothing_stored(tmp_path):
    filled(tmp_path)
    with Store(tmp_path) as store:
        store._db.execute("PRAGMA max_page_count = 1")  # SQLite then fails just as on a full disk
        with pytest.raises(StoreError, match="disk is full"), store.transaction():
            store.save_results("y", "lab", [LabResult(n, n, 1.0) for n in range(1, 900)])
    with Store(tmp_path) as store:
        assert [result.value for result in store.load("y", "lab", 10).results] == [0, 1, 2]


def test_only_the_newest_results_of_the_same_lab_are_loaded(tmp_path):
    filled(tmp_path, 10)
    with Store(tmp_path) as store:
        memory = store.load("y", "lab", 4)
        assert ([result.value for result in memory.results], memory.older) == ([6, 7, 8, 9], {0: 6})
        assert store.load("y", "another lab", 4).results == []


def test_advice_is_stored_with_whether_it_was_followed(tmp_path):
    steps = [(9.0, 9.3), (9.3, 9.6), (9.3, 9.3), (9.3, None), (9.3, 9.0)]
    with Store(tmp_path) as store, store.transaction():
        store.save_messages(Advice(n, "y", "lime", *step, "good", "", "", n + 2) for n, step in enumerate(steps))
    assert History(tmp_path).advice("y", 0, 9)["followed"] == [1, 0, None, None, None]


def test_a_backup_of_a_store_in_use_opens_and_overwrites_nothing(tmp_path):
    filled(tmp_path / "state")
    (tmp_path / "copy").mkdir()
    with Store(tmp_path / "state"):
        backup(tmp_path / "state", tmp_path / "copy" / "tagcast.db")
        with pytest.raises(UserError, match="exists"):
            backup(tmp_path / "state", tmp_path / "copy" / "tagcast.db")
    with Store(tmp_path / "copy") as store:
        assert len(store.load("y", "lab", 10).results) == 3
