import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tagcast.errors import UserError
from tagcast.events import LabResult
from tagcast.store import Store, StoreError, backup, database
from tagcast.store.migrations import STEPS
from tests.store.test_on_both import fill


def filled(folder, count=3):
    fill(folder, count)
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
            store.save_results("y", "lab", [LabResult(n, n, 1.0, sample=str(n)) for n in range(1, 900)])
    with Store(tmp_path) as store:
        assert [result.value for result in store.load("y", "lab", 10).results] == [0, 1, 2]


def test_a_backup_of_a_store_in_use_opens_and_overwrites_nothing(tmp_path):
    filled(tmp_path / "state")
    (tmp_path / "copy").mkdir()
    with Store(tmp_path / "state"):
        backup(tmp_path / "state", tmp_path / "copy" / "tagcast.db")
        with pytest.raises(UserError, match="exists"):
            backup(tmp_path / "state", tmp_path / "copy" / "tagcast.db")
    with Store(tmp_path / "copy") as store:
        assert len(store.load("y", "lab", 10).results) == 3


RELEASED = Path(__file__).parents[1] / "fixtures" / "store-v1.db"


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def test_a_released_store_is_copied_and_then_migrated_with_every_row(tmp_path):
    path = shutil.copy(RELEASED, tmp_path / "tagcast.db")
    with Store(tmp_path) as store:
        snapshot = store.load("y", "y", 1000)
    assert query(path, "PRAGMA user_version") == [(len(STEPS),)]
    copy = tmp_path / "tagcast-format-1.backup"
    assert query(copy, "PRAGMA user_version") == [(1,)]
    reshaped = {"state", "facts", "layout", "numbers"}
    for (table,) in query(RELEASED, "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'layouts'"):
        assert query(copy, f"SELECT * FROM {table}") == query(RELEASED, f"SELECT * FROM {table}")
        if table == "inbox":
            waiting = [(each.sampled, each.arrived, each.value) for each in snapshot.waiting]
            assert waiting == query(RELEASED, "SELECT sampled, arrived, value FROM inbox WHERE sensor = 'y'")
            continue
        columns = {column[1] for column in query(RELEASED, f"PRAGMA table_info({table})")} - reshaped
        kept = "SELECT " + ", ".join(f'"{column}"' for column in columns) + f" FROM {table}"
        assert set(query(path, kept)) == set(query(RELEASED, kept))
    (facts,) = query(RELEASED, "SELECT facts FROM results ORDER BY id DESC LIMIT 1")[0]
    value, margin, last_lab, members = dict(json.loads(facts)["issued"])[0]
    assert snapshot.results[-1].issued[0][:4] == (value, value - margin, value + margin, last_lab)
    assert snapshot.results[-1].pairing.members[0] == members
    (blob,) = query(RELEASED, "SELECT numbers FROM issued ORDER BY time DESC LIMIT 1")[0]
    value, margin, *rest = np.frombuffer(blob)
    assert snapshot.issued[0].numbers[-1].tolist() == [value, value - margin, value + margin, *rest]


def test_a_step_that_fails_is_undone_whole_and_can_be_taken_again(tmp_path, monkeypatch):
    def failing(db):
        db.execute("DELETE FROM results")
        db.execute("SELECT nothing FROM nowhere")

    path = filled(tmp_path)
    monkeypatch.setattr(database, "STEPS", [*STEPS, failing])
    with pytest.raises(StoreError, match="cannot use"):
        Store(tmp_path)
    assert (query(path, "PRAGMA user_version"), query(path, "SELECT count(*) FROM results")) == (
        [(len(STEPS),)],
        [(3,)],
    )
    monkeypatch.setattr(database, "STEPS", [*STEPS, lambda db: db.execute("CREATE TABLE more (number)")])
    with Store(tmp_path) as store:
        assert len(store.load("y", "lab", 10).results) == 3
    assert query(path, "SELECT * FROM more") == []
