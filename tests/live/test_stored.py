"""Reading a sensor from the store, without writing to it."""

import json
import shutil
from pathlib import Path

from tagcast.config import load_config
from tagcast.live.stored import load_sensor
from tagcast.store import Store, StoreReader
from tagcast.times import NEVER
from tests.support.engine import Rig
from tests.support.plant import at, plant_text, results_by_key

FIXTURES = Path(__file__).parent.parent / "fixtures"


def plant_in(folder):
    (folder / "plant.toml").write_text(plant_text())
    return load_config(folder / "plant.toml")


def test_a_sensor_that_has_never_run_comes_empty_and_leaves_no_state(tmp_path):
    assert load_sensor(plant_in(tmp_path), "y").now == NEVER
    assert not (tmp_path / "state").exists()


def test_a_running_sensor_is_read_as_of_its_last_tick(tmp_path):
    plant = plant_in(tmp_path)
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, at(0))
        rig.play(range(30))
        assert list(results_by_key(load_sensor(plant, "y"))) == list(results_by_key(rig.sensor))
        assert store.last_messages("y") == rig.out[-1:]
        first = rig.sensor.view().results[-1]
        assert store.archive("y", "y").result(first.sample).value == first.value


def test_a_released_store_is_read_whole_and_left_unmigrated(tmp_path):
    (tmp_path / "state").mkdir()
    path = shutil.copy(FIXTURES / "store-v1.db", tmp_path / "state" / "tagcast.db")
    expected = json.loads((FIXTURES / "store-v1.json").read_text())["results"]
    reader = StoreReader(path.parent)
    sensor = load_sensor(plant_in(tmp_path), "y", reader)
    for results in (results_by_key(sensor).values(), reader.lab_results("y", "y", 0, 2**60)):
        assert [[each.sampled, each.value, each.state] for each in results] == expected
    assert set(reader.forecasts("y", 0, 2**60)["codes"]) == {"[]"}
    assert path.read_bytes() == (FIXTURES / "store-v1.db").read_bytes()
