"""docs/walkthrough.md, with its own commands and edits. Only the ports differ."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.request import urlopen

from asyncua.sync import Client

from tests.support.commands import tagcast
from tests.support.mosquitto import free_port
from tests.support.mqtt import until

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"
BOTH = (["basicity", "tumbler"], ["tumbler", "basicity"])


@contextmanager
def in_a_terminal(arguments):
    log = Path(f"{arguments[0]}.log")
    with log.open("w") as output:
        process = subprocess.Popen([sys.executable, "-m", "tagcast", *arguments], stdout=output, stderr=output)
    try:
        yield log
        assert process.poll() is None
    finally:
        process.terminate()
        process.wait()
        print(log.read_text("utf-8"))


def edit(old, new):
    text, count = re.subn(old, new, Path("plant.toml").read_text("utf-8"), flags=re.MULTILINE)
    assert count == 1
    Path("plant.toml").write_text(text, "utf-8")


def live_sensors(port):
    with urlopen(f"http://127.0.0.1:{port}/api/overview", timeout=30) as answer:
        return [each["name"] for each in json.load(answer)["sensors"] if each["forecasts"][0]["value"] is not None]


def test_the_walkthrough_ends_in_good_forecasts_and_a_page():
    port, page_port = free_port(), free_port()
    text = PAGE.read_text("utf-8").replace(":4840", f":{port}")
    commands = [shlex.split(line)[1:] for line in re.findall(r"```sh\n(.*)\n```", text)]
    export, replay, plant, init, browse, first_check, second_check, prime, run = commands
    pasted, publish, clock = re.findall(r"```toml\n(.*)\n```", text)

    assert [tagcast(*export).status, tagcast(*replay).status] == [0, 0]
    assert re.findall(r">(\w+)</a>: worth running", Path("report.html").read_text("utf-8")) in BOTH
    with ExitStack() as terminals:
        log = terminals.enter_context(in_a_terminal(plant))
        until(lambda: "Running" in log.read_text("utf-8"), 120)
        assert "say where" not in tagcast(*init).err.lower()
        assert pasted.rpartition(":")[0] in tagcast(*browse).out
        edit(r"^\[sensors.basicity\]$", f"[sensors.basicity]\n{publish}")
        outcome = tagcast(*first_check)
        assert "1 fault to" in outcome.err
        assert clock in outcome.line("FAULT")
        edit("^clock = .*", clock)
        assert [tagcast(*second_check).status, tagcast(*prime).status] == [0, 0]

        edit(r"\Z", f'[page]\nlisten = "127.0.0.1:{page_port}"\n')
        terminals.enter_context(in_a_terminal(run))
        with Client(f"opc.tcp://127.0.0.1:{port}", timeout=30) as client:
            space = client.get_namespace_index("urn:tagcast:simulator")
            status, value = (client.get_node(f"ns={space};s=Tagcast.basicity.{part}") for part in ("Status", "Value"))
            until(lambda: status.read_data_value(raise_on_bad_status=False).Value.Value == 0, 120)
            assert 1.5 < value.read_value() < 2.5
        page = HTTPConnection("127.0.0.1", page_port, timeout=30)
        page.request("GET", "/")
        assert page.getresponse().status == 200
        page.close()
        until(lambda: live_sensors(page_port) in BOTH, 120)
        assert tagcast(*second_check).status == 0
