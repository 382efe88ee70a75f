"""`tagcast import` into state that exists, with no service running."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from tagcast.adapters.files import write_record
from tagcast.config import load_config
from tagcast.events import Action, Record, Sample, Series
from tagcast.live.changes import adopt
from tagcast.store import Store, StoreReader
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.commands import tagcast
from tests.support.engine import Rig
from tests.support.plant import at, changed, make_record, plant_text, results_by_key

PAST, END = 600, 640  # rows: the history, and then the live run
RECORD = make_record(END)


def part(tags="abcdy", rows=range(PAST), record=RECORD):
    first, last = at(rows[0]), at(rows[-1])
    inside = {tag: (each.times >= first) & (each.times <= last) for tag, each in record.series.items()}
    series = {
        tag: Series(record.series[tag].times[inside[tag]], record.series[tag].values[inside[tag]]) for tag in tags
    }
    return Record(series, np.unique(np.concatenate([each.times for each in series.values()])))


class Site:
    def __init__(self, folder, **keys):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self.reader = folder, folder / "plant.toml", StoreReader(folder / "state")
        self.configure(**keys)

    def configure(self, **keys):
        self.config.write_text(plant_text(**keys))

    def give(self, record, command="import"):
        write_record(record, file := self.folder / "export.csv")
        words = (
            ("import", self.config, file)
            if command == "import"
            else ("replay", file, "--config", self.config, "--prime")
        )
        outcome = tagcast(*words)
        assert outcome.status == 0, outcome.err
        return outcome.out

    @contextmanager
    def running(self, row=PAST):
        plant = load_config(self.config)
        with Store(plant.state_dir) as store:
            adopt(store, plant)
            yield Rig(plant, store, at(row) - SECOND)

    def forecasts(self):
        with self.running() as rig:
            rig.play(range(PAST, END), RECORD)
        assert rig.out[-1].status == "good"
        return rig.values()

    def dump(self):
        with closing(sqlite3.connect(self.folder / "state" / "tagcast.db")) as db:
            return list(db.iterdump())


def error(forecasts):
    a, b = (RECORD.series[tag].values[PAST:END] for tag in "ab")
    return np.sqrt(np.mean((forecasts - (50 + 2 * (a - 10) - (b - 10))) ** 2) + 0.05**2)


@pytest.fixture(scope="module")
def primed(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("primed"))
    site.give(part(), "prime")
    return site.forecasts()


def test_an_import_into_no_state_is_as_good_as_priming_and_a_second_changes_nothing(tmp_path, primed):
    site = Site(tmp_path)
    assert "y: 60 results added" in site.give(part())
    before = site.dump()
    assert "y: nothing new" in site.give(part())
    assert site.dump() == before
    assert site.reader.audit("y", 9)["kind"] == ["import"]
    np.testing.assert_allclose(site.forecasts(), primed, rtol=1e-6)


def test_on_two_cores_an_import_stores_what_it_does_on_one(tmp_path, monkeypatch):
    """Two of the sensors share a lab, and so take turns."""
    keys = 'lab_stamp = "sampled"\nlab_delay = "5min"\ninputs = ["a", "b"]\nevery = "1min"\nmodel = "linear"\n'
    others = f'[sensors.twin]\nlab = "y"\n{keys}[sensors.z]\nlab = "z"\n{keys}[tags.z]'
    record = part()
    record.series["z"] = replace(record.series["y"], values=record.series["y"].values + 1)
    one, two = (Site(tmp_path / name, sensor=others) for name in ("one", "two"))
    said = one.give(record)
    assert all(f"{name}: 60 results added" in said for name in ("y", "twin", "z"))
    monkeypatch.setattr("tagcast.replay.jobs.useful_workers", lambda _: 2)
    assert two.give(record) == said
    for table in ("results", "statements", "forecasts"):
        assert two.reader.query(f"SELECT * FROM {table}") == one.reader.query(f"SELECT * FROM {table}")


@pytest.mark.parametrize("tags", ["a", "abcdy"])
def test_a_new_input_with_its_history_is_useful_at_once(tmp_path, primed, tags):
    site = Site(tmp_path, inputs=list("bcd"))
    site.give(part("bcdy"), "prime")
    site.configure()
    assert "inputs filled in for 60 stored results" in site.give(part(tags))
    before = site.dump()
    assert "y: nothing new" in site.give(part(tags))
    assert site.dump() == before
    assert error(site.forecasts()) < 1.05 * error(primed)


def bands(site, rows=range(PAST, PAST + 12)):
    """The forecasts with their bands that a copy of the site goes on to give."""
    copy = Site(site.folder.with_name(f"{site.folder.name}-copy"))
    shutil.rmtree(copy.folder)
    shutil.copytree(site.folder, copy.folder)
    with copy.running(rows[0]) as rig:
        rig.play(rows, RECORD)
    return [(each.value, each.lower, each.upper) for each in rig.out[-3:]]


def test_an_imported_input_gives_the_model_that_always_had_it_and_going_back_gives_the_earlier_one(tmp_path):
    site, always = Site(tmp_path / "added", inputs=list("bcd"), model="auto"), Site(tmp_path / "always", model="auto")
    site.give(part("bcdy"), "prime")
    always.give(part(), "prime")
    before = bands(site)
    site.configure(model="auto")
    site.give(part("a"))
    np.testing.assert_allclose(bands(site), bands(always), rtol=1e-6)
    site.configure(inputs=list("bcd"), model="auto")
    np.testing.assert_allclose(bands(site), before, rtol=1e-6)


def test_after_an_input_is_dropped_the_band_is_that_of_a_sensor_that_never_had_it(tmp_path):
    site, never = Site(tmp_path / "dropped"), Site(tmp_path / "never", inputs=list("bcd"))
    site.give(part(), "prime")
    never.give(part("bcdy"), "prime")
    site.configure(inputs=list("bcd"))
    for each in (site, never):
        with each.running() as rig:
            rig.play(range(PAST, PAST + 12), RECORD)
    later = range(PAST + 12, PAST + 16)
    np.testing.assert_allclose(bands(site, later), bands(never, later), rtol=1e-6)


def test_an_input_that_was_imported_wrongly_is_mended_by_another_import(tmp_path, primed):
    site = Site(tmp_path, inputs=list("bcd"))
    site.give(part("bcdy"), "prime")
    site.configure()
    site.give(part("a", record=changed(RECORD, "a", slice(None), RECORD.series["a"].values[::-1])))
    site.give(part("a"))
    for result in site.reader.lab_results("y", "y", at(300), at(PAST), profiles=True):
        row = (result.sampled - at(0)) // MINUTE
        assert result.pairing.profiles[0][result.inputs.index("a"), 0] == pytest.approx(RECORD.series["a"].values[row])


def test_results_that_came_without_inputs_teach_as_much_as_priming_once_those_are_imported(tmp_path, primed):
    site, labs = Site(tmp_path), part("y").series["y"]
    with site.running(PAST - 2) as rig:
        rig.step(samples=[Sample("y", *each) for each in zip(labs.times.tolist(), labs.values.tolist(), strict=True)])
        rig.play([PAST - 2], RECORD)
    assert "inputs filled in for 60 stored results" in site.give(part("abcd"))
    assert error(site.forecasts()) < 1.05 * error(primed)


def test_results_alone_find_the_inputs_that_the_sensor_has_kept(tmp_path, primed):
    site = Site(tmp_path)
    site.give(part("abcd"))
    assert "y: 60 results added" in site.give(part("y"))
    assert "y: nothing new" in site.give(part("y"))
    assert error(site.forecasts()) < 1.05 * error(primed)


def test_what_operators_decided_stands_and_a_rounded_export_doubles_nothing(tmp_path):
    site = Site(tmp_path)
    site.give(part(rows=range(300, PAST)), "prime")
    with site.running() as rig:
        rig.engine.act("y", Action("reject", format_time(at(400))))
        rig.engine.act("y", Action("exclude", start=at(95), end=at(105)))
        rig.engine.act("y", Action("enter", value=RECORD.series["y"].values[50] + 0.01, start=at(500)))
        rig.play([PAST], RECORD)
    export = part()
    export.series["y"] = replace(export.series["y"], times=export.series["y"].times + 17 * SECOND)
    export.series["y"].values[55] += 1
    said = site.give(export)
    assert "30 results added" in said
    assert "1 results are stored with another value" in said
    with site.running(PAST + 1) as rig:
        results = list(results_by_key(rig.sensor).values())
    assert [each.sampled // MINUTE for each in results] == [at(row) // MINUTE for row in range(0, PAST, 10)]
    assert [(row, each.state) for row, each in enumerate(results) if each.state != "learned"] == [
        (10, "excluded"),
        (40, "rejected"),
    ]
    assert results[50].value == RECORD.series["y"].values[50] + 0.01


def test_the_heats_of_a_sensor_by_heat_are_matched_by_their_ids(tmp_path):
    text = plant_text(heat="heat", inputs=list("bcd")).replace('every = "1min"', "")
    text = text.replace("[tags]", '[tags]\nheat = { from = "broker", topic = "heat" }')
    times = part().series["y"].times
    charges = {tag: Series(times, each.values[np.isin(each.times, times)]) for tag, each in part().series.items()}
    site, record = Site(tmp_path), Record(charges, at(np.arange(PAST)))
    record.series["heat"] = Series(times, np.arange(len(times), dtype=float), [f"H{n}" for n in range(len(times))])
    site.config.write_text(text)
    site.give(Record({tag: record.series[tag] for tag in (*"bcdy", "heat")}, record.rows), "prime")
    site.config.write_text(text.replace('["b"', '["a", "b"'))
    assert "inputs filled in for 60 stored results" in site.give(Record({"a": record.series["a"]}, times))
    assert "results added" not in site.give(record)
    last = site.reader.lab_results("y", "y", 0, at(PAST), profiles=True)[-1]
    assert (last.heat, last.pairing.profiles[0][-1, 0]) == ("H59", pytest.approx(RECORD.series["a"].values[590]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time,a\n2024-03-11 00:00,1.5\n2024-03-11 00:01,1.6\n", "--timezone"),
        ("time,e\n2024-03-11T00:00Z,1.5\n2024-03-11T00:01Z,1.6\n", "there is no column"),
        ("time,a\n2099-03-11T00:00Z,1.5\n2099-03-11T00:01Z,1.6\n", "in the future"),
    ],
)
def test_a_file_that_cannot_be_right_is_refused_before_anything_is_stored(tmp_path, text, words):
    (tmp_path / "export.csv").write_text(text)
    outcome = tagcast("import", Site(tmp_path).config, tmp_path / "export.csv")
    assert (outcome.status, words in outcome.err) == (2, True)
    assert not (tmp_path / "state").exists()
