"""A plant that is read from a database or a folder: the real connection, engine and store, on a test's clock."""

import asyncio
import os
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from unittest.mock import patch

import tomlkit

from tagcast.adapters.polling import client
from tagcast.adapters.wiring import open_connection, wire
from tagcast.config import load_config
from tagcast.store import Store
from tagcast.times import MINUTE, SECOND
from tests.support.engine import Rig
from tests.support.plant import START, at

QUERY = "select * from rows where time >= :since"


def clock(minute):
    return f"{datetime.fromtimestamp(at(minute) / SECOND, UTC):%Y-%m-%d %H:%M:%S}"


class PolledPlant:
    """Its sensor `y` reads the tags `a` and `y`. Times are minutes from the start."""

    def __init__(self, folder, kind, tags=("a", "y"), **sensor):
        self._folder, self._rig, self._stopped_at = folder, None, None
        self.keys = {"kind": kind, "timezone": "UTC"}
        self.keys |= {"url": "sqlite:///lims.db", "query": QUERY} if kind == "sql" else {"path": "drop"}
        self._open = ExitStack()
        self.tags, self.forecasts = tags, []
        self.sensor = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "30min", "inputs": ["a"], "model": "last-lab"}
        self.sensor |= sensor if "heat" in sensor else {"every": "10min"} | sensor
        (folder / "drop").mkdir()
        self.execute("create table rows (tag, time, value, sample, heat, quality)")

    def execute(self, statement, *values):
        with closing(sqlite3.connect(self._folder / "lims.db")) as session, session:
            session.execute(statement, values)

    def insert(self, tag, minute, value, sample=None, heat=None, quality=None):
        self.execute("insert into rows values (?, ?, ?, ?, ?, ?)", tag, clock(minute), value, sample, heat, quality)

    def save(self, name, minute, *lines):
        path = self._folder / "drop" / name
        path.write_text("\n".join(lines) + "\n")
        os.utime(path, (at(minute) / SECOND,) * 2)

    def archive(self):
        for path in (self._folder / "drop").iterdir():
            path.unlink()

    def start(self, minute):
        """Also starts again, with the keys as they are now."""
        self.stop()
        config = {"page": {"enabled": False}, "connections": {"source": self.keys}, "sensors": {"y": self.sensor}}
        config["tags"] = {tag: {"from": "source"} for tag in self.tags}
        (self._folder / "plant.toml").write_text(tomlkit.dumps(config))
        plant = load_config(self._folder / "plant.toml")
        self._rig = Rig(plant, self._open.enter_context(Store(plant.state_dir)), at(minute))
        (wiring,) = wire(plant, self._rig.engine.router.deliver, stopped_at=self._stopped_at)
        self.connection = open_connection(plant, wiring)
        self.poll(minute)

    def stop(self):
        if self._rig:
            self._rig.engine.flush()
            self._open.close()
            self._stopped_at, self._rig = self._rig.time, None

    def poll(self, minute):
        self._rig.step(max(at(minute), self._rig.time))
        with patch.object(client, "wall_time", lambda: self._rig.time):
            asyncio.run(self.connection._poll_once())
        self._rig.step()
        self._rig.step(self._rig.time + 5 * SECOND)
        self.forecasts += self._rig.out
        self._rig.out.clear()

    def act(self, action):
        self._rig.engine.act("y", action)
        self._rig.step(self._rig.time + SECOND)

    @property
    def stored(self):
        """The results by sample time."""
        return sorted(self._rig.sensor.view(10_000).results, key=lambda result: result.sampled)

    def results(self):
        return [(round((each.sampled - START) / MINUTE), each.value, each.state) for each in self.stored]
