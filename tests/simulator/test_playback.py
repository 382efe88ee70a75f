import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.config import load_config
from tagcast.config.write import write_config
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.simulator import Converter, Playback, Sinter
from tagcast.simulator.addresses import MQTT_URL, OPCUA_URL, Endpoints
from tagcast.simulator.plant_toml import plant_config, plant_toml
from tagcast.times import DAY


def record_of(columns):
    series = {name: Series(np.array(list(cells)), np.array(list(cells.values()))) for name, cells in columns.items()}
    return Record(series, np.unique(np.concatenate([each.times for each in series.values()])))


def test_rows_come_in_order_and_each_lab_after_the_row_that_it_arrives_by():
    columns = {"a": {0: 1.0, 10: 1.0, 20: 3.0}, "b": {10: 5.0}, "note": {0: np.nan}, "lab": {0: 7.0, 5: 8.0, 20: 9.0}}
    plant = Playback(record_of(columns), ["lab"], 10)
    assert [[sample[:3] for sample in plant.step()] for _ in range(5)] == [
        [("a", 0, 1)],
        [("a", 10, 1), ("b", 10, 5), ("lab", 0, 7)],
        [("a", 20, 3), ("lab", 5, 8)],
        [("lab", 20, 9)],
        [],
    ]
    assert plant.truth() == {"lab": 9}
    with pytest.raises(UserError, match="not a setpoint"):
        plant.write("a", 1)


def test_playing_a_plants_record_repeats_the_plant():
    live = Sinter(faults=["all"])
    end = live.now + 2 * DAY
    played = Playback(Sinter(faults=["all"]).record(2), ["basicity", "tumbler"])
    assert list(map(repr, played.run(end))) == list(map(repr, live.run(end)))
    assert played.sensors["tumbler"]["lab_delay"] == "12h"


@pytest.mark.parametrize("endpoints", [Endpoints(OPCUA_URL), Endpoints(mqtt=MQTT_URL), Endpoints(OPCUA_URL, MQTT_URL)])
@pytest.mark.parametrize("kind", ["sinter", "converter", "file"])
def test_the_config_loads(kind, endpoints, tmp_path):
    awkward = {name: {0: 1.0, 61_001: 2.0} for name in ('炉温 "A".1', "a;b=c+#\\", "CaO/SiO₂ %")}
    plant = {"sinter": Sinter(), "converter": Converter(), "file": Playback(record_of(awkward), ["CaO/SiO₂ %"])}[kind]
    write_config(plant_toml(plant, endpoints), tmp_path / "plant.toml")
    config = load_config(tmp_path / "plant.toml")
    assert config.clock == "data"
    assert set(config.sensors) == {name for name, tag in plant.tags.items() if tag.role == "lab"}
    assert {tag.source for tag in config.tags.values()} == set(config.connections)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(min_size=1), min_size=2, max_size=4, unique=True))
def test_any_names_survive_as_toml_with_an_address_each(names):
    plant, endpoints = Playback(record_of({name: {0: 1.0} for name in names}), names[:1]), Endpoints(mqtt=MQTT_URL)
    read = tomllib.loads(plant_toml(plant, endpoints))
    assert read == plant_config(plant, endpoints)
    assert len({read["tags"][name]["topic"] for name in names}) == len(names)


def test_a_config_is_never_overwritten(tmp_path):
    path = tmp_path / "plant.toml"
    write_config("a = 1\n", path)
    write_config("a = 1\n", path)
    with pytest.raises(UserError, match="differs"):
        write_config("a = 2\n", path)
    assert path.read_text() == "a = 1\n"
