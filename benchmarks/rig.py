"""What the live benchmarks share: a broker, a cheap publisher, and the service as a process. All on loopback."""

import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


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
