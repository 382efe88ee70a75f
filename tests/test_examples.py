import asyncio
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from asyncua import Client

from tagcast.config import load_config
from tagcast.history.priming import prime
from tagcast.live.loop.closed_loop import close_loops
from tagcast.live.service.service import Service
from tagcast.replay import backtest_plant
from tagcast.replay.output import write_advice
from tagcast.simulator import PLANTS, Sinter
from tagcast.simulator.addresses import OPCUA_URL, Endpoints
from tagcast.simulator.opcua import open_opcua
from tagcast.simulator.plant_toml import plant_config
from tagcast.store import Store
from tests.support.commands import tagcast
from tests.support.opcua import in_loop, until_seen_off

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", PLANTS)
def test_an_example_fits_its_simulated_plant(name):
    example = load_config(EXAMPLES / name / "plant.toml")
    served = type(example).model_validate(plant_config(PLANTS[name](), Endpoints(opcua=OPCUA_URL)))
    assert example.connections["plc"].url == OPCUA_URL
    assert {key: tag.node for key, tag in example.tags.items()} == {key: tag.node for key, tag in served.tags.items()}
    for key, sensor in served.sensors.items():
        assert example.sensors[key].all_horizons == sensor.all_horizons
        left_out = {"horizons", "running"}
        assert example.sensors[key].model_dump(exclude=left_out) == sensor.model_dump(exclude=left_out)


def test_the_commands_and_programs_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tagcast("simulate", "sinter", "--days", "5", "--out", "plant.csv").status == 0
    shutil.copy(EXAMPLES / "sinter" / "plant.toml", tmp_path)
    assert tagcast("replay", "plant.csv", "--config", "plant.toml", "--prime").status == 0
    for page in ("explain", "report", "heats", "python"):
        text = (EXAMPLES.parent / "docs" / f"{page}.md").read_text("utf-8")
        for command in re.findall(r"(?m)^tagcast (.*)", text):
            done = tagcast(*shlex.split(command.replace("--days 45", "--days 5")))
            assert done.status == 0, done.err
        for program in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(program, {})


@in_loop
async def test_the_sinter_example_replays_and_closes_its_loop_once_uncommented(tmp_path):
    strand = Sinter()
    async with open_opcua(strand, "opc.tcp://127.0.0.1:0") as server:
        text = (EXAMPLES / "sinter" / "plant.toml").read_text("utf-8").replace(OPCUA_URL, server.url)
        text = re.sub(r"(?m)^# (\w+ = |\[sensors)", r"\1", text).replace("horizons =", 'model = "last-lab" #')
        (tmp_path / "plant.toml").write_text(text, "utf-8")
        plant = load_config(tmp_path / "plant.toml").only(["basicity"])
        backtests = backtest_plant(plant, strand.record(3), keep=True)

        write_advice(backtests, tmp_path / "advice.csv")
        table = pl.read_csv(tmp_path / "advice.csv", infer_schema_length=None)
        assert table.columns[:6] == ["time", "sensor", "tag", "current", "advised", "status"]
        assert len(table) == 3 * 1440
        assert (table["advised"].is_null() == (table["status"] == "bad")).all()
        assert 0.2 < (table["advised"] - table["current"]).abs().max() <= 0.3

        with Store(plant.state_dir) as store:
            prime(store, backtests, plant.retention)
        strand.write("lime_pct", 7.5)
        with Service(plant) as service:
            task = asyncio.create_task(service.run([close_loops]))
            async with Client(server.url, timeout=60) as operator:
                await until_seen_off(service, "basicity")
                await operator.get_node("ns=2;s=Tagcast.Enable").write_value(True)
                limes = [7.5]
                while limes[-1] < 7.7 and len(limes) < 500:
                    samples = strand.step()
                    limes.append(samples[0].value)
                    await server.send(samples)
                    await asyncio.sleep(0.03)
                assert 7.7 <= limes[-1] <= 7.5 + 0.6 * len(limes) / 60
                assert await operator.get_node("ns=2;s=Tagcast.basicity.LoopStatus").read_value() == 1
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
