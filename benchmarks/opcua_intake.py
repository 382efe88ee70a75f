"""How many values a second one OPC UA connection takes in, and whether it says so when there are more.

    python -m benchmarks.opcua_intake [RATE...]

The server is node-opcua on loopback (`npm install` in tests/peers), with 1,000 nodes. The values are only counted.
"""

import asyncio
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tagcast.adapters.opcua import OpcUaClient
from tests.support.opcua import Plc, connection, until, wiring

NODES = [f"n{number}" for number in range(1000)]
SECONDS = 15
RATES = (5_000, 10_000, 20_000, 40_000, 80_000)


async def measure(plc: Plc, folder: Path, rate: int) -> str:
    counts: Counter[str] = Counter()

    def count(sample):
        counts[sample.kind] += 1

    config = connection(plc.url, timeout="5s", sampling="0s")
    client = OpcUaClient(config, wiring(folder, NODES, deliver=count, interval=1000))
    task = asyncio.create_task(client.run())
    await until(lambda: counts["initial"] == len(NODES))
    cpu, first = time.process_time(), await asyncio.to_thread(plc.flood, None, *NODES, rate=rate)
    await asyncio.sleep(SECONDS)
    made = await asyncio.to_thread(plc.flood, None, rate=0) - first
    taken = -1
    while taken != counts["live"]:
        taken = counts["live"]
        await asyncio.sleep(3)
    each = (time.process_time() - cpu) / max(taken, 1)
    said = "behind" if client.health.swamped_at else "link lost" if client.health.counts["reconnects"] else "nothing"
    task.cancel()
    await asyncio.wait([task])
    return f"{made / SECONDS:>10,.0f} {min(taken / made, 1):>8.1%} {each * 1e6:>14.1f} {1 / each:>14,.0f}  {said}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Plc(Path(folder)) as plc:
        for name in NODES:
            plc.add(name)
        print(f"{'sent a s':>10} {'taken':>8} {'CPU µs a value':>14} {'a core takes':>14}  tagcast said")
        for rate in map(int, sys.argv[1:] or RATES):
            print(asyncio.run(measure(plc, Path(folder), rate)), flush=True)


if __name__ == "__main__":
    main()
