"""A real service with its page, on a free port, fed by hand. It starts warm, from a replay of the made-up plant."""

import asyncio
import http.client
import json
import logging
import queue
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from tagcast.config import Plant
from tagcast.events import Record, Series
from tagcast.history.priming import prime
from tagcast.live.service.service import Service
from tagcast.page import serve_page
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState
from tagcast.replay import backtest_plant
from tagcast.store import Store
from tests.support.mqtt import until
from tests.support.plant import at, make_record, row_samples

RECORD = make_record(600)
PRIMED = 500  # rows
MARKUP = "<b><img src=x onerror=alert(1)>"
TOKEN = "a-token-for-the-tests"
SENSOR = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "5min", "inputs": list("abcd"), "every": "1min",
          "model": "linear", "horizons": ["10min"]}  # fmt: skip
ADVICE = {"tag": "a", "target": 50, "limits": [5, 15], "max_step": 0.5, "gain": [1, 3], "dead_time": "1min"}


def make_plant(folder, page=None, sensors=None, tags=None):
    tags = {tag: {"from": "broker", "topic": tag} for tag in [*"abcd", "heat"]} | {"y": {"unit": "%"}} | (tags or {})
    page = {"listen": "127.0.0.1:0"} | (page or {})
    table = {"clock": "data", "state_dir": folder, "tags": tags, "sensors": sensors or {"y": SENSOR}, "page": page}
    return Plant.model_validate(table | {"connections": {"broker": {"kind": "mqtt", "url": "mqtt://127.0.0.1:1"}}})


def warm_up(plant):
    cut = {tag: each.times < at(PRIMED) for tag, each in RECORD.series.items()}
    series = {tag: Series(each.times[cut[tag]], each.values[cut[tag]]) for tag, each in RECORD.series.items()}
    with Store(plant.state_dir) as store:
        prime(store, backtest_plant(plant, Record(series, RECORD.rows[:PRIMED]), keep=True), plant.retention)
    return plant


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site:
    def __init__(self, service, url, stop):
        self.service, self.url, self.stop, self.row = service, url, stop, PRIMED
        self.port = urlsplit(url).port

    def request(self, path, headers=None, body=None, **query):
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            link.request("GET" if body is None else "POST", f"{path}?{urlencode(query)}", body, headers or {})
            answer = link.getresponse()
            return Answer(answer.status, answer.headers, answer.read().decode())
        finally:
            link.close()

    def act(self, kind, headers=None, **fields):
        body = json.dumps({"sensor": "y", "kind": kind, "who": "night shift"} | fields)
        return self.request("/api/actions", {"Content-Type": "application/json"} | (headers or {}), body)

    def sensor(self, name="y"):
        return self.request("/api/sensor", sensor=name).json

    def feed(self, rows=2, record=RECORD):
        """Returns once all but the last of the rows have been forecast."""
        engine = self.service.engine
        for row in range(self.row, self.row + rows):
            for sample in row_samples(record, row):
                engine.router.deliver(sample)
        self.row += rows
        self.settle(at(self.row - 1))

    def settle(self, now):
        engine = self.service.engine
        until(lambda: engine.call(lambda: engine.now == now).result(60), 60)

    @contextmanager
    def stuck(self):
        """The engine's thread does nothing meanwhile."""
        entered, release = threading.Event(), threading.Event()
        self.service.engine.call(lambda: (entered.set(), release.wait(120)))
        entered.wait(60)
        try:
            yield
        finally:
            release.set()


@contextmanager
def running(plant):
    """Raises what the service raises at its start."""
    news, log = queue.Queue(), logging.getLogger("tagcast")
    listener = logging.Handler()
    listener.emit = lambda record: record.msg.startswith("The page is at") and news.put(record.args[0])
    level, loop = log.level, asyncio.new_event_loop()
    log.setLevel(logging.INFO)
    log.addHandler(listener)
    with Service(plant) as service:
        service.connections.clear()  # the broker is never dialled
        service.engine.health["broker"].state = Reason(LinkState.CONNECTED)
        task = loop.create_task(service.run([serve_page]))

        def run():
            try:
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)
            except Exception as error:
                news.put(error)

        def stop():
            loop.call_soon_threadsafe(lambda: task.cancelling() or task.cancel())
            thread.join(60)
            assert not thread.is_alive()

        thread = threading.Thread(target=run)
        thread.start()
        try:
            if isinstance(url := news.get(timeout=60), Exception):
                raise url
            yield Site(service, url, stop)
        finally:
            stop()
            loop.close()
            log.removeHandler(listener)
            log.setLevel(level)
