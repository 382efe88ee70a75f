import json
import subprocess
from pathlib import Path

import pytest

from tests.support.mosquitto import find_program, need

PEERS = Path(__file__).parents[2] / "peers"


class Reference:
    """Encodes and decodes with the sparkplug-payload package, so that our schema is not its own judge."""

    def __init__(self, process):
        self._process = process

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def encode(self, *metrics, seq=None, timestamp=1_700_000_000_000, **more):
        payload = {"timestamp": timestamp, "metrics": metrics} | more | ({} if seq is None else {"seq": seq})
        return bytes.fromhex(self._ask(encode=payload))

    def decode(self, data):
        """The payload, with its metrics by name."""
        payload = self._ask(decode=data.hex())
        return payload | {"metrics": {metric["name"]: metric for metric in payload["metrics"]}}


@pytest.fixture(scope="session")
def reference():
    need((PEERS / "node_modules" / "sparkplug-payload").is_dir(), "sparkplug-payload (npm install, in tests/peers)")
    command = [find_program("node"), PEERS / "sparkplug.js"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield Reference(process)
