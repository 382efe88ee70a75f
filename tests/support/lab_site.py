"""Two sensors of one lab on the real engine, store and polled sources, with a clock that the test moves."""

import math
import os
import sqlite3
from contextlib import ExitStack, closing

from tagcast.adapters.folder.watcher import FolderWatcher
from tagcast.adapters.polling import wanted_names
from tagcast.adapters.polling.news import NewsFilter
from tagcast.adapters.sql.database import Database
from tagcast.adapters.wiring import wire
from tagcast.config import load_config
from tagcast.events import Sample
from tagcast.live.changes import adopt
from tagcast.store import Store
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.commands import tagcast
from tests.support.engine import Rig
from tests.support.plant import START

SENSORS = ("first", "second")


class LabSite:
    """`way` is how results come: "sql", "folder" or "broker". A row is (id, heat, stamp, value, status)."""

    def __init__(self, folder, way="sql", ids=False, heats=False, **settings):
        self.folder, self.way, self.ids, self.heats = folder, way, ids, heats
        self.settings = {"lab_stamp": "sampled", "lab_delay": 30, "timezone": "UTC"} | settings
        self.time, self._saves, self._held = START, 0, ExitStack()
        (folder / "drop").mkdir(parents=True)
        self.set_table([])
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        (self.folder / "plant.toml").write_text(self._config())
        plant = load_config(self.folder / "plant.toml")
        store = self._held.enter_context(Store(plant.state_dir))
        adopt(store, plant)
        self.rig = Rig(plant, store, self.time)
        if self.way != "broker":
            wiring = next(each for each in wire(plant, print) if each.name == "lims")
            lims, wanted = plant.connections["lims"], wanted_names(wiring)
            self._source = Database(lims, wanted) if self.way == "sql" else FolderWatcher(lims, wanted, patient=False)
            self._news = NewsFilter(wiring)

    def stop(self):
        self._held.close()

    def restart(self, **settings):
        self.stop()
        self.settings |= settings
        self.start()

    def wait(self, minutes, heat=None):
        """Lets time pass, with a value of the input every ten minutes. A `heat` starts with the first."""
        for _ in range(minutes // 10):
            self.time += 10 * MINUTE - self.time % (10 * MINUTE)
            samples = [Sample("a", self.time, self.input_at(self.time))]
            self.rig.step(self.time, samples + [Sample("heat", self.time, heat)] * bool(heat))
            self.send([])
            heat = None

    @staticmethod
    def input_at(time):
        return 10 + math.sin((time - START) / (10 * MINUTE))

    def send(self, samples):
        self.rig.step(self.time, samples)
        self.time += 2 * SECOND + 1
        self.rig.step(self.time)

    def poll(self):
        self.send(self._news.take(self._source.fetch(0), 0, self.time))
        assert not self._source.faults

    def act(self, action, sensor=SENSORS[0]):
        self.rig.engine.act(sensor, action)
        self.send([])

    def results(self, sensor=SENSORS[0]):
        """By sample time."""
        return sorted(self.rig.engine.runners[sensor].sensor.view(1000).results, key=lambda each: each.sampled)

    def set_table(self, rows):
        with closing(sqlite3.connect(self.folder / "lims.db")) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("CREATE TABLE IF NOT EXISTS results (sample, heat, time, value, quality)")
            db.execute("DELETE FROM results")
            db.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?)", [self._cells(row) for row in rows])

    def save_export(self, name, rows):
        """Each file is saved later than the one before."""
        path = self.folder / name
        header, kept = ("Sample ID", "Heat", "Sampled", "Result", "Status"), (self.ids, self.heats, 1, 1, 1)
        table = [("Test", *header), *(("y", *self._cells(row)) for row in rows)]
        lines = [[str(cell or "") for cell, keep in zip(row, (1, *kept), strict=True) if keep] for row in table]
        path.write_text("".join(",".join(line) + "\n" for line in lines))
        self._saves += 1
        os.utime(path, (START / SECOND + self._saves,) * 2)
        return path

    def import_export(self, path):
        self.stop()
        outcome = tagcast("import", self.folder / "plant.toml", path, "--timezone", self.settings["timezone"])
        assert outcome.status == 0, outcome.err
        self.start()
        self.send([])
        return outcome.out

    def _cells(self, row):
        sample, heat, stamp, value, status = row
        written = format_time(stamp) if self.way == "broker" else format_time(stamp)[:-1].replace("T", " ")
        return sample, heat, written, value, status

    def _config(self):
        columns = ["'y' as tag", "time", "value", "quality", *["sample"] * self.ids, *["heat"] * self.heats]
        zone = f'timezone = "{self.settings["timezone"]}"'
        lims = {
            "sql": f'kind = "sql"\nurl = "sqlite:///lims.db"\n{zone}\n'
            f'query = "select {", ".join(columns)} from results where time >= :since"',
            "folder": f'kind = "folder"\npath = "drop"\n{zone}',
            "broker": 'kind = "mqtt"\nurl = "mqtt://127.0.0.1:1883"',
        }[self.way]
        sensor = f"""
lab = "y"
lab_stamp = "{self.settings["lab_stamp"]}"
lab_delay = "{self.settings["lab_delay"]}min"
{'heat = "heat"' if self.heats else 'every = "10min"'}
inputs = ["a"]
model = "last-lab"
"""
        return f"""
[page]
enabled = false
[connections.plc]
kind = "mqtt"
url = "mqtt://127.0.0.1:1883"
[connections.lims]
{lims}
[tags]
a = {{ from = "plc", topic = "a", max_age = "2h" }}
heat = {{ from = "plc", topic = "heat" }}
y = {{ from = "lims"{', topic = "y"' * (self.way == "broker")} }}
{"".join(f"[sensors.{name}]{sensor}" for name in SENSORS)}"""
