"""The stores that the releases wrote open whole, and go on as if they had always held statements."""

import json
import shutil
from pathlib import Path

import pytest

from tagcast.commissioning.state_checkup import state_findings
from tagcast.config import load_config
from tagcast.errors import UserError
from tagcast.events import Action, LabResult, Sample
from tagcast.history.doubles import _held, _read_again, find_doubles
from tagcast.live.changes import adopt
from tagcast.store import Store, StoreReader
from tagcast.streamer.labs.account import resolve
from tagcast.times import HOUR, SECOND, format_time
from tests.support.engine import RECORD, Rig
from tests.support.plant import at, plant_text, results_by_key

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = json.loads((FIXTURES / "store-v4.json").read_text())
LABS = RECORD.series["y"].values.tolist()


def released(folder, number):
    (folder / "state").mkdir()
    shutil.copy(FIXTURES / f"store-v{number}.db", folder / "state" / "tagcast.db")
    (folder / "plant.toml").write_text(RELEASED["config"] if number == 4 else plant_text())
    return load_config(folder / "plant.toml")


def stored(plant, name):
    results = StoreReader(plant.state_dir).lab_results(name, plant.sensors[name].lab, 0, 2**60)
    return [[each.key, each.sampled, each.value, each.state] for each in results]


def row(number, value, **more):
    return Sample("y", at(10 * number), value, reported=at(10 * number), **more)


@pytest.fixture
def rig(tmp_path):
    plant = released(tmp_path, 4)
    with Store(plant.state_dir) as store:
        adopt(store, plant)
        rig = Rig(plant, store, at(181))
        rig.step(at(181) + 5 * SECOND)
        yield rig


def hear(rig, samples):
    rig.step(samples=samples)
    rig.step(rig.time + 5 * SECOND)
    return {key: (each.value, each.state) for key, each in results_by_key(rig.sensor).items()}


@pytest.mark.parametrize("number", [1, 4])
def test_each_migrated_result_follows_from_its_statements(tmp_path, number):
    plant = released(tmp_path, number)
    with Store(plant.state_dir) as store:
        results = store.load("y", "y", 1000).results
        assert len(results) == {1: 30, 4: 25}[number]
        for result in results:
            account = resolve(store.archive("y", "y").statements_about([result.sample]))
            assert (account.value, account.earlier, account.moves) == (result.value, result.earlier, 0)
            assert (account.timing.sampled, account.verdict) == (result.sampled, result.verdict)
            assert (result.state == "rejected") == (account.verdict in ("rejected", "cancelled"))


def test_no_result_changes_or_goes_and_the_one_that_waited_is_learned(rig):
    plant, waiting = rig.engine.plant, [format_time(at(180)), at(180), LABS[18]]
    assert stored(plant, "by_heat") == RELEASED["results"]["by_heat"]
    for name in ("y", "twin"):
        *old, new = stored(plant, name)
        assert (old, new[:3]) == (RELEASED["results"][name], waiting)
        assert new[3] == "learned"


def test_reading_the_lab_again_changes_nothing_and_what_operators_said_still_holds(rig):
    before = hear(rig, [])
    table = {number: row(number, LABS[number]) for number in range(19)}
    table |= {5: row(5, LABS[5] + 0.001), 8: row(8, LABS[8] + 0.1), 9: row(9, 5000.0)}
    table |= {number: row(number, float("nan"), cancelled=True) for number in (1, 7)}
    assert hear(rig, list(table.values())) == before
    after = hear(rig, [row(number, LABS[number] + 0.002) for number in (2, 3, 4)])
    assert [after[format_time(at(10 * number))][1] for number in (2, 4)] == ["rejected", "rejected"]
    assert after[format_time(at(30))] == before[format_time(at(30))]
    assert after.keys() == before.keys()
    with pytest.raises(UserError, match="old entry"):
        rig.engine.act("y", Action("accept", format_time(at(40))))


def test_the_results_of_heats_whose_ids_have_wrapped_are_known_again(rig):
    hear(
        rig, [Sample("o", at(10 * n + 2), 2000 + LABS[n], heat=f"H{n % 6}", reported=at(10 * n + 9)) for n in range(18)]
    )
    assert stored(rig.engine.plant, "by_heat") == RELEASED["results"]["by_heat"]


def test_check_lists_the_doubles_until_they_are_rejected_and_writes_nothing(tmp_path):
    plant = released(tmp_path, 4)
    said = [each.advice for each in state_findings(plant, True) if each.name == "y"]
    assert said[0].startswith("6 stored results seem to be doubles")
    assert said[2] == f"{LABS[11]:g} at 2024-03-11T01:45:00Z repeats 2024-03-11T01:50:00Z"
    assert (plant.state_dir / "tagcast.db").read_bytes() == (FIXTURES / "store-v4.db").read_bytes()
    with Store(plant.state_dir) as store:
        reader, rig = StoreReader(plant.state_dir), Rig(plant, store, at(181))
        assert find_doubles(reader, "twin", "y") == find_doubles(reader, "by_heat", "o") == []
        doubles = find_doubles(reader, "y", "y")
        assert [each.result.sampled for each in doubles] == [at(row) for row in (50, 105, 115, 125, 135, 145)]
        for double in doubles:
            rig.engine.act("y", Action("reject", double.result.sample))
        assert find_doubles(reader, "y", "y") == []


def test_heats_that_started_again_and_held_values_are_doubles_and_a_rounding_lab_has_none():
    rounded = [LabResult(n * HOUR, n * HOUR, round(value / 3)) for n, value in enumerate(LABS)]
    assert [*_read_again(rounded), *_held(rounded)] == []
    heats = [LabResult(at(10 * n), 0, LABS[n], f"H{n}") for n in range(9)]
    again = [LabResult(at(100) + n, 0, LABS[n], f"H{n}") for n in range(2, 9)]
    assert [each.result for each in _read_again(heats + again)] == again
    held = [LabResult(at(n), 0, LABS[n // 10]) for n in range(70)]
    assert len(list(_held(held))) == 63
