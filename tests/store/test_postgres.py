"""The store in PostgreSQL, through the commands, and as other programs read it."""

import re
import shutil
import socket
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tagcast.adapters.files import write_record
from tagcast.config import load_config
from tagcast.events import Action
from tagcast.live.changes import adopt
from tagcast.store import Store, StoreReader
from tagcast.store.backend import KEYS
from tagcast.store.migrations import STEPS
from tagcast.store.postgres.schema import FORMAT
from tagcast.times import SECOND, format_time
from tests.live.test_import import END, PAST, RECORD, part
from tests.support.commands import tagcast
from tests.support.engine import Rig
from tests.support.plant import at, plant_text
from tests.support.postgres import PASSWORD

ROOT = Path(__file__).parents[2]
ADVICE = 'advice = { tag = "a", target = 50, limits = [5, 15], max_step = 0.5, gain = [1, 3], dead_time = "1min" }\n'


def write_config(folder, table="", **keys):
    folder.mkdir(exist_ok=True)
    (folder / "plant.toml").write_text(plant_text(sensor=ADVICE + table, **keys))
    return folder / "plant.toml"


def succeeds(*words):
    outcome = tagcast(*words)
    assert outcome.status == 0, outcome.err
    return outcome.out


def import_and_run(config):
    write_record(part(), config.parent / "past.csv")
    assert "60 results added" in succeeds("import", config, config.parent / "past.csv")
    plant = load_config(config)
    with Store(plant) as store:
        adopt(store, plant)
        rig = Rig(plant, store, at(PAST) - SECOND)
        rig.play(range(PAST, END), RECORD)
        rig.engine.act("y", Action("reject", format_time(at(300)), who="shift B"))
        rig.engine.flush()
    return rig.out


def contents(location):
    reader = StoreReader(location)
    tables = {table: reader.query(f"SELECT * FROM {table}") for table in KEYS}
    return {name: (list(table), set(zip(*table.values(), strict=True))) for name, table in tables.items()}


def test_both_databases_have_the_same_format_and_tables(tmp_path):
    with Store(tmp_path) as store:
        assert set(store.reader.query("SELECT name FROM sqlite_master WHERE type = 'table'")["name"]) == set(KEYS)
    assert len(STEPS) == FORMAT


def test_a_sensor_and_the_commands_give_the_same_on_both(postgres, tmp_path):
    local, shared = write_config(tmp_path / "local"), write_config(tmp_path, postgres.store_table(tmp_path))
    assert import_and_run(shared) == import_and_run(local)
    assert "nothing new" in succeeds("import", shared, tmp_path / "past.csv")
    assert succeeds("what-if", shared, "b=11") == succeeds("what-if", local, "b=11")
    succeeds("report", shared, "--out", tmp_path / "report.html")
    assert "The inputs help" in (tmp_path / "report.html").read_text("utf-8")
    assert not (tmp_path / "state" / "tagcast.db").exists()

    renamed = shared.read_text().replace("[sensors.y]", "[sensors.z]").replace('"y"', '"assay"')
    shared.write_text(renamed.replace("\ny =", "\nassay ="))
    plant = load_config(shared)
    with Store(plant) as store:
        adopt(store, plant)
        assert len(store.reader.results("z", "assay", 0, at(END))["value"]) == 64


def test_a_store_is_copied_there_and_back_with_every_row(postgres, tmp_path):
    local, shared = write_config(tmp_path / "local"), write_config(tmp_path, postgres.store_table(tmp_path))
    (tmp_path / "local" / "state").mkdir()
    shutil.copy(ROOT / "tests" / "fixtures" / "store-v1.db", tmp_path / "local" / "state" / "tagcast.db")
    before = contents(load_config(local))
    succeeds("copy", local, shared)
    assert contents(load_config(shared)) == before
    assert "already holds a store" in tagcast("copy", local, shared).err
    succeeds("copy", shared, write_config(tmp_path / "back"))
    (tmp_path / "backup").mkdir()
    succeeds("backup", shared, tmp_path / "backup" / "tagcast.db")
    assert contents(tmp_path / "back" / "state") == contents(tmp_path / "backup") == before
    with Store(load_config(shared)) as store, store.transaction():
        store.save_event("y", 1, "newest", "")
    assert StoreReader(load_config(shared)).audit("y", 1)["kind"] == ["newest"]


def test_the_views_are_as_documented_and_open_to_a_user_who_may_read_nothing_else(postgres, tmp_path):
    messages = import_and_run(write_config(tmp_path, postgres.store_table(tmp_path)))
    page = (ROOT / "docs" / "standby.md").read_text("utf-8")
    grants, *queries = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    with postgres.connect() as db:
        db.execute(f"CREATE ROLE grafana; {grants}; SET ROLE grafana")
        for view, columns in re.findall(r"^\| `(tagcast\.\w+)` \|.*?\| (.*) \|$", page, re.MULTILINE):
            found = db.execute(f"SELECT * FROM {view}")
            assert [each.name for each in found.description] == re.findall(r"`(\w+)`", columns)
        newest = db.execute("SELECT time, value FROM tagcast.forecasts ORDER BY time DESC").fetchone()
        assert newest == (datetime.fromtimestamp(messages[-2].time / SECOND, UTC), messages[-2].value)
        for query in queries:
            query = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 > '2024-03-11'", query.replace("$sensor", "y"))
            assert db.execute(query).fetchall()
        with pytest.raises(Exception, match="permission denied"):
            db.execute("SELECT * FROM tagcast_store.configs")


def test_mistakes_are_named_without_the_password(postgres, tmp_path):
    table = postgres.store_table(tmp_path)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        mistakes = {
            "no store in postgresql://": table,
            "is not available": postgres.store_table(tmp_path, nobody.getsockname()[1]),
            "refuses us": table.replace("tagcast@", "stranger@"),
            "does not belong in the URL": table.replace("tagcast@", f"tagcast:{PASSWORD}@"),
            "expected a URL such as": table.replace("postgresql", "mysql"),
        }
        for words, wrong in mistakes.items():
            outcome = tagcast("configs", write_config(tmp_path, wrong))
            assert (outcome.status, words in outcome.err, PASSWORD in outcome.err) == (2, True, False), outcome.err
    with Store(load_config(write_config(tmp_path, table))):
        postgres.execute("UPDATE tagcast_store.store SET format = 99")
    assert "newer tagcast" in tagcast("configs", tmp_path / "plant.toml").err
