"""docs/maintaining.md, with its own config, edits and commands, on one service under the wall clock.

Only the ports and the dates differ, and time runs in seconds where the page has minutes.
"""

import re
import shlex
import threading
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from tagcast.adapters.base import wall_time
from tagcast.adapters.files import write_record
from tagcast.config import load_config
from tagcast.events import Record, Series
from tagcast.replay import backtest_plant
from tagcast.store import StoreReader
from tagcast.times import DAY, SECOND, format_time, parse_time
from tests.support.commands import tagcast
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Peer, until
from tests.support.plant import Process
from tests.support.postgres import PASSWORD, Postgres

PAGE = (Path(__file__).parents[2] / "docs" / "maintaining.md").read_text("utf-8")
PAST, FUTURE, LAB_EVERY, LAB_DELAY = 900, 280, 2, 5  # seconds
LAB_NOISE = 0.02
SCORED = 15  # results after the last change


def basicity(lime, silica):
    return 2 + 0.1 * lime - 0.08 * silica


def expected_error(record, rows, forecasts):
    """Against a lab result at any of these rows. The few that were drawn would say more of their noise than of this."""
    truth = basicity(record.series["lime"].values[rows], record.series["silica"].values[rows])
    return np.sqrt(np.mean((np.array(forecasts) - truth) ** 2) + LAB_NOISE**2)


def simulated(start):
    random, times = np.random.default_rng(0), start + SECOND * np.arange(PAST + FUTURE)
    lime, silica, water = lfilter([0.3], [1, -0.9], random.normal(size=(3, len(times))))
    labs = {"basicity": basicity(lime, silica), "moisture": 7 + water}
    series = {"lime": Series(times, lime), "silica": Series(times, silica), "water": Series(times, water)}
    for name, truth in labs.items():
        series[name] = Series(
            times[::LAB_EVERY], (truth + random.normal(0, LAB_NOISE, len(times)))[::LAB_EVERY].round(4)
        )
    return Record(series, times)


def before(record, end, tags):
    series = {tag: record.series[tag] for tag in tags}
    series = {tag: Series(each.times[each.times < end], each.values[each.times < end]) for tag, each in series.items()}
    return Record(series, record.rows[record.rows < end])


def play(record, rows, peer, lims, stop):
    """Sends each row at its time, or at once if that has passed."""
    for row in rows:
        if stop.wait(max((record.rows[row] - wall_time()) / SECOND, 0)):
            return
        for tag in ("lime", "silica", "water"):
            message = {"value": record.series[tag].values[row], "time": format_time(int(record.rows[row]))}
            peer.send(f"plant/{tag}", message)
        for lab in ("basicity", "moisture") if (row - LAB_DELAY) % LAB_EVERY == 0 else ():
            sampled = datetime.fromtimestamp(record.rows[row - LAB_DELAY] / SECOND, UTC)
            value = float(record.series[lab].values[(row - LAB_DELAY) // LAB_EVERY])
            lims.execute("insert into results values (%s, %s, %s)", lab.upper(), sampled, value)


def edited(text, diff):
    old = ""
    for line in diff.splitlines():
        if line[0] == "+":
            assert text.count(old) == 1
            text = text.replace(old, f"{old}\n{line[1:]}" if old == "[tags]" else line[1:])
        old = line[1:]
    return text


def test_a_sensor_is_changed_while_it_runs_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIMS_PASSWORD", PASSWORD)
    (_, text), *steps = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)
    config, stop = Path("plant.toml"), threading.Event()
    with Postgres() as lims, Mosquitto() as broker, Peer(broker.port, "tagcast/#") as peer:
        lims.execute("create table results (component text, sampled timestamptz, result float)")
        text = text.replace(":1883", f":{broker.port}").replace(":5432", f":{lims.port}")
        text = text.replace('"50min"', f'"{LAB_DELAY}s"').replace('"1min"', '"1s"\ngrace = "3s"')
        config.write_text(text.replace("query =", 'poll = "200ms"\nquery =') + "[page]\nenabled = false\n")
        record = simulated((wall_time() // SECOND - PAST) * SECOND)
        write_record(before(record, record.rows[PAST], ["lime", "water", "basicity", "moisture"]), Path("past.csv"))
        assert tagcast("replay", "past.csv", "--config", config, "--prime").status == 0
        player = threading.Thread(target=play, args=(record, range(PAST, PAST + FUTURE), peer, lims, stop))
        with Process("run", config) as service:
            service.wait_for("broker: connected")
            player.start()
            try:
                service.wait_for("basicity: lab result")
                until(lambda: [each for each in peer.json("tagcast/moisture") if each["value"]])
                for kind, block in steps:
                    if kind == "diff":
                        config.write_text(edited(config.read_text(), block))
                    for command in block.splitlines() if kind == "sh" else ():
                        write_record(before(record, wall_time(), ["silica"]), Path("silica.csv"))
                        command = command.replace("2024-03-11", format_time(wall_time() - 7 * DAY))
                        done = tagcast(*shlex.split(command.replace("2024-03-18", format_time(wall_time())))[1:])
                        assert done.status == 0, done.err
                changed_at, store = wall_time(), StoreReader(Path("state"))
                until(lambda: len(store.lab_results("basicity", "basicity", changed_at, 2**60)) >= SCORED, 120)
                others = [parse_time(each["time"]) for each in peer.json("tagcast/moisture") if each["value"]]
                assert service.stop() == 0
            finally:
                stop.set()
                player.join()
    assert set(np.diff(others)) == {SECOND}
    assert "Traceback" not in service.log
    assert "The inputs help" in Path("week.html").read_text("utf-8")

    record.series["lime_pct"] = record.series["lime"]
    (primed,) = backtest_plant(load_config(config).only(["basicity"]), record)
    live = store.forecasts("basicity", changed_at, 2**60)
    rows = record.rows.searchsorted(live["time"])
    ours, theirs = (expected_error(record, rows, each) for each in (live["value"], primed.columns()["value"][rows]))
    assert ours <= 1.05 * theirs
