"""What the benchmarks share: the cost of a command, a broker, a cheap publisher, and the service. All on loopback."""

import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    """Seconds, and the peak of memory. A command's include those of its workers."""

    cpu: float
    wall: float
    gigabytes: float = 0.0


def measure(command: list[str]) -> Cost:
    """Runs a command, which must succeed."""

    def children_cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, began, peak = children_cpu(), time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as child:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                parent = psutil.Process(child.pid)
                peak = max(peak, sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))))
                child.wait(0.2)
        if child.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    return Cost(children_cpu() - before, time.monotonic() - began, peak / 1e9)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def process(command: list[str], log: Path) -> Iterator[psutil.Popen]:
    with log.open("a") as out:
        child = psutil.Popen(command, stdout=out, stderr=subprocess.STDOUT)
        try:
            yield child
        finally:
            if child.poll() is None:
                child.terminate()
            child.wait()


@contextmanager
def mosquitto(folder: Path) -> Iterator[int]:
    port = free_port()
    (folder / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\npersistence false\n")
    with process(
        [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", str(folder / "mosquitto.conf")],
        folder / "broker.log",
    ):
        time.sleep(1)
        yield port


def tagcast(folder: Path) -> list[str]:
    return [sys.executable, "-m", "tagcast", "run", str(folder / "plant.toml")]


def cpu(child: psutil.Process) -> float:
    """Seconds, its workers' included."""
    return sum(sum(each.cpu_times()[:2]) for each in (child, *child.children(recursive=True)))


def megabytes(child: psutil.Process) -> float:
    return child.memory_info().rss / 2**20


def metrics(port: int) -> str:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as answer:
            return answer.read().decode()
    except OSError:
        return ""


def total(text: str, pattern: str) -> float:
    return sum(float(number) for number in re.findall(rf"^tagcast_{pattern}.* (\S+)$", text, re.MULTILINE))


class Publisher:
    """Writes MQTT 3.1.1 packets itself, since a client library would take half a core from what is measured."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.sendall(b"\x10\x10\x00\x04MQTT\x04\x02\x00\x00\x00\x04load")
        self._socket.recv(4)
        self.sent = 0

    def send(self, messages: Iterable[tuple[str, float, str]]) -> None:
        """Each is a topic, a value and a stamp, and must fit in 127 bytes."""
        bodies = [
            f'\0{len(topic):c}{topic}{{"value":{value},"time":"{stamp}"}}'.encode() for topic, value, stamp in messages
        ]
        self._socket.sendall(b"".join(b"\x30%c%b" % (len(body), body) for body in bodies))
        self.sent += len(bodies)
