import asyncio
import signal
import socket
import ssl
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError
from starlette.responses import Response

from tagcast.config.page import PageConfig
from tagcast.errors import UserError
from tagcast.page import server
from tagcast.page.guard import AccessGuard
from tests.page.site import TOKEN, make_plant, running
from tests.support.mqtt import until
from tests.support.plant import Process

DATA = ["/api/overview", "/api/sensor", "/api/trend", "/api/history/results.csv", "/metrics"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"listen": "0.0.0.0:8080"}, "needs a token"),
        ({"listen": "[::]:8080"}, "needs a token"),
        ({"listen": "127.0.0.1.plant.example:8080"}, "needs a token"),
        ({"hosts": ["proxy.example"]}, "needs a token"),
        ({"listen": "0.0.0.0:8080", "token": "written-in-the-file"}, "does not belong in this file"),
        ({"listen": "8080"}, "an address and a port"),
        ({"listen": "localhost:70000"}, "an address and a port"),
        ({"certificate": "page.pem"}, "together with"),
    ],
)
def test_an_unsafe_or_mistyped_table_is_refused_on_loading(table, words):
    with pytest.raises(ValidationError, match=words):
        PageConfig.model_validate(table)


def test_a_foreign_page_can_neither_read_nor_post(site):
    for headers in (
        {"Host": f"rebound.example:{site.port}"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "http://foreign.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{site.port + 1}"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        answers = [site.act("pause", headers), *(site.request(path, headers, sensor="y") for path in DATA)]
        assert {answer.status for answer in answers} == {421 if "Host" in headers else 403}
    assert site.act("pause", {"Content-Type": "text/plain"}).status == 415
    assert site.sensor()["audit"] == []
    linked = site.request("/", {"Sec-Fetch-Site": "cross-site"})
    assert (linked.status, "frame-ancestors 'none'" in linked.headers["content-security-policy"]) == (200, True)
    assert (
        site.act("pause", {"Host": f"localhost:{site.port}", "Origin": f"http://localhost:{site.port}"}).status == 200
    )


def test_large_or_deep_bodies_and_other_files_are_refused(site):
    as_json = {"Content-Type": "application/json"}
    assert site.request("/api/actions", as_json, b" " * 9000).status == 413
    assert site.request("/api/actions", as_json, iter([b" " * 3000] * 3)).status == 413  # sent with no length
    assert site.request("/api/actions", as_json, b"[" * 8000).status == 400
    assert {site.request(f"/static/{name}").status for name in ("../guard.py", "..%2fguard.py", "report.js")} == {404}


def test_the_token_guards_all_data_and_shows_nowhere(tmp_path, token, caplog):
    with running(make_plant(tmp_path, token)) as site:
        site.feed()
        for wrong in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {TOKEN[:-1]}é"}):
            answers = [site.act("pause", wrong), *(site.request(path, wrong, sensor="y") for path in DATA)]
            assert {answer.status for answer in answers} == {401}
        right = {"Authorization": f"Bearer {TOKEN}"}
        answers = [site.act("pause", right), *(site.request(path, right, sensor="y") for path in DATA)]
        answers += [site.request(path) for path in ("/", "/healthz", "/static/main.js")]
    assert {answer.status for answer in answers} == {200}
    assert TOKEN not in caplog.text + "".join(f"{answer.headers}{answer.text}" for answer in answers)


@pytest.mark.parametrize(
    ("host", "status"),
    [("192.0.2.7:8080", 200), (socket.gethostname(), 200), ("Alias.example", 200), ("other.example", 421), ("", 421)],
)
def test_on_the_network_the_page_goes_by_its_addresses_and_names(token, host, status):
    guard = AccessGuard(
        Response(), PageConfig.model_validate(token | {"listen": "0.0.0.0:8080", "hosts": ["alias.example"]})
    )
    sent = []

    async def send(message):
        sent.append(message)

    with ThreadPoolExecutor() as pool:
        scope = {"type": "http", "path": "/", "headers": [(b"host", host.encode())]}
        pool.submit(asyncio.run, guard(scope, None, send)).result()
    assert sent[0]["status"] == status


def test_a_short_token_is_refused(tmp_path, token, monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", "1234")
    with pytest.raises(UserError, match="16 or more"), running(make_plant(tmp_path, token)):
        pass


def test_a_taken_port_is_an_error_only_if_it_was_asked_for(tmp_path, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match="taken"), running(make_plant(tmp_path, {"listen": f"127.0.0.1:{port}"})):
            pass
        monkeypatch.setattr(server, "DEFAULT_PORT", port)
        with running(make_plant(tmp_path, {"listen": None})) as site:
            assert site.url.startswith("http://127.0.0.1:")
            assert site.request("/healthz").status == 200
    assert f"Port {port} is taken" in caplog.text


def test_https(tmp_path):
    page = {"certificate": tmp_path / "page.pem", "key": tmp_path / "page.key"}
    with pytest.raises(UserError, match="in PEM"), running(make_plant(tmp_path, page)):
        pass
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=page -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", page["certificate"], "-keyout", page["key"]], check=True)
    with running(make_plant(tmp_path, page)) as site:
        secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=page["certificate"]))
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), secure).open(f"{site.url}healthz") as answer:
            assert (site.url[:6], answer.status) == ("https:", 200)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_run_serves_the_page_and_a_signal_still_stops_it_cleanly(tmp_path, stop):
    (tmp_path / "plant.toml").write_text(
        'page = { listen = "127.0.0.1:0" }\ntags = { y = {} }\n'
        'sensors.y = { lab = "y", lab_stamp = "sampled", lab_delay = "1h", inputs = [], every = "1s" }'
    )
    with Process("run", tmp_path / "plant.toml") as run:
        run.wait_for("The page is at")
        port = int(run.log.partition("http://127.0.0.1:")[2].partition("/")[0])
        with socket.create_connection(("127.0.0.1", port), 60) as viewer:  # stays open, as a browser's does
            viewer.sendall(b"GET /api/overview HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert viewer.recv(12) == b"HTTP/1.1 200"
            run.process.send_signal(stop)
            assert run.process.wait(60) == 0
        until(lambda: "Stopped." in run.log)
    assert "Traceback" not in run.log
