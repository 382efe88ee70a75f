"""What the service's machine does to it: rude clients, a log that is held open, and two starts at once.

`.ci/windows` runs these on Windows Python too, where each of them is hardest.
"""

import logging
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from threading import Barrier

from asyncua.sync import Client

from tagcast.cli import log_file
from tagcast.store import Store
from tests.support.mosquitto import free_port
from tests.support.mqtt import until
from tests.support.plant import Process, plant_text


def abort_connection(port):
    with socket.create_connection(("127.0.0.1", port), 30) as link:
        link.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
        )


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 30):
        return True


def test_clients_that_abort_their_connections_stop_neither_the_page_nor_the_opcua_server(tmp_path):
    page, server = free_port(), free_port()
    with socket.socket() as broker:  # bound and not listening: a broker that is down
        broker.bind(("127.0.0.1", 0))
        text = plant_text(broker.getsockname()[1]).replace("enabled = false", f'listen = "127.0.0.1:{page}"')
        (tmp_path / "plant.toml").write_text(f'{text}[server]\nurl = "opc.tcp://127.0.0.1:{server}"\n')
        with Process("run", tmp_path / "plant.toml") as service:
            service.wait_for("The page is at")
            until(lambda: is_listening(server), 120)
            with ThreadPoolExecutor(10) as pool:
                list(pool.map(abort_connection, [page, server] * 50))
            browser = HTTPConnection("127.0.0.1", page, timeout=30)
            browser.request("GET", "/healthz")
            assert browser.getresponse().status == 200
            browser.close()
            with Client(f"opc.tcp://127.0.0.1:{server}", timeout=30) as client:
                assert len(client.get_namespace_array()) > 1
    assert "Traceback" not in service.log


def test_a_log_that_another_program_holds_open_loses_no_line(tmp_path):
    path, lines = tmp_path / "tagcast.log", iter(range(1000))
    handler = log_file.RotatingLog(path, size=100, old_logs=5)

    def write(count):
        for _ in range(count):
            handler.handle(logging.makeLogRecord({"msg": f"{next(lines):19}"}))

    def kept():
        return sorted(int(line) for each in tmp_path.iterdir() for line in each.read_text().splitlines())

    write(40)
    for held in (path, path.with_name("tagcast.log.2")):
        before = kept()
        with held.open():
            write(8)
        after = kept()
        assert after == list(range(after[0], before[-1] + 9))
        assert len(after) >= 20  # five full old logs
    write(40)
    handler.close()
    assert sorted(each.name for each in tmp_path.iterdir()) == [path.name, *(f"{path.name}.{n}" for n in "12345")]
    assert kept() == list(range(kept()[0], 96))


def test_processes_that_open_a_new_store_at_once_wait_for_each_other(tmp_path):
    together = Barrier(4)

    def start(name):
        for attempt in range(25):
            together.wait(60)
            try:
                with Store(tmp_path / str(attempt), [name]) as store, store.transaction():
                    store.save_event(name, 0, "config", "")
            except Exception:
                together.abort()
                raise

    with ThreadPoolExecutor(4) as pool:
        outcomes = [pool.submit(start, name) for name in "abcd"]
    assert [str(each.exception() or "") for each in outcomes] == [""] * 4
