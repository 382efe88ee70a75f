"""Lab results that wait at a real broker while the client id changes: none is lost, and a copy takes none."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tagcast.adapters.base import wall_time
from tagcast.adapters.mqtt.login import BrokerLogin
from tagcast.adapters.mqtt.session import BrokerSession
from tagcast.config import load_config
from tagcast.store import StoreReader
from tagcast.times import DAY, MINUTE
from tests.support.commands import tagcast
from tests.support.mosquitto import Mosquitto
from tests.support.mqtt import Peer, until
from tests.support.plant import Process, plant_text
from tests.support.postgres import Postgres

SECOND_SENSOR = """
[sensors.z]
lab = "d"
lab_stamp = "sampled"
lab_delay = "5min"
inputs = ["a"]
every = "1min"
model = "last-lab"
"""
EMPTIED = "took in what the broker kept"


class Site:
    """A config with two labs on a broker, and all that they have sent."""

    def __init__(self, folder, port, peer):
        self.config, self.sent = folder / "site" / "plant.toml", []
        self._peer, self._stamps = peer, itertools.count(wall_time() - DAY, 2 * MINUTE)
        self.config.parent.mkdir()
        self.config.write_text(plant_text(port, sensor=SECOND_SENSOR, inputs=["a"], model="last-lab"))

    def edit(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new))

    def send(self, count=1):
        for stamp in itertools.islice(self._stamps, count):
            self.sent.append(50 + len(self.sent) / 64)
            for lab in "yd":
                self._peer.send(f"plant/{lab}", {"value": self.sent[-1], "time": stamp})

    def stored(self, config=None):
        plant = load_config(config or self.config)
        snapshots = [StoreReader(plant).snapshot(name, each.lab, 1000) for name, each in plant.sensors.items()]
        return [sorted(result.value for result in (*each.results, *each.waiting)) for each in snapshots]

    def client_ids(self):
        return set(StoreReader(load_config(self.config)).query("SELECT client_id FROM sessions")["client_id"])

    @contextmanager
    def running(self, *words, config=None):
        with Process("run", config or self.config, *words) as service:
            service.wait_for(": connected")
            yield service
            assert service.stop() == 0
        assert "ERROR" not in service.log

    def run_until_all_is_stored(self):
        with self.running() as service:
            self.send()
            until(lambda: self.stored() == [self.sent] * 2, 60)
        return service.log

    def has_session(self, client_id):
        (broker,) = load_config(self.config).connections.values()
        session = BrokerSession(BrokerLogin(broker), client_id, None, persistent=True, read_ahead=1000)
        session.leave()
        return session.resumed


@pytest.fixture
def site(tmp_path):
    with Mosquitto() as broker, Peer(broker.port) as peer:
        yield Site(tmp_path, broker.port, peer)


@pytest.mark.parametrize(
    ("old", "new"), [('kind = "mqtt"', 'kind = "mqtt"\nclient_id = "kiln"'), ("broker", "works")], ids=["id", "name"]
)
def test_results_wait_through_a_change_of_the_connection_and_its_undoing(site, old, new):
    site.run_until_all_is_stored()
    for before, after in ((old, new), (new, old)):
        (former,) = site.client_ids()
        site.send(45)  # more than the broker hands over at once
        site.edit(before, after)
        with site.running() as service:
            service.wait_for(EMPTIED)
            until(lambda former=former: former not in site.client_ids())
        assert site.stored() == [site.sent] * 2
        assert not site.has_session(former)


def test_results_wait_through_a_move_to_postgresql_a_rename_and_the_move_back(site):
    folder, old = site.config.parent, site.config.with_name("old.toml")

    def move(before, after):
        shutil.copy(site.config, old)
        site.edit(before, after)
        assert tagcast("copy", old, site.config).status == 0

    site.run_until_all_is_stored()
    with Postgres() as database:
        site.send(3)
        move("[page]", database.store_table(folder) + "[page]")
        site.run_until_all_is_stored()

        site.send(3)
        site.edit("[sensors.y]", "[sensors.basicity]")
        site.run_until_all_is_stored()

        site.send(3)
        move(database.store_table(folder), 'state_dir = "other"\n')
    site.run_until_all_is_stored()


def test_a_reload_that_changes_the_id_loses_no_result(site):
    with site.running() as service, ThreadPoolExecutor(1) as desk:
        until(site.client_ids)
        site.edit('kind = "mqtt"', 'kind = "mqtt"\nclient_id = "kiln"')
        reload = desk.submit(tagcast, "reload", site.config)
        while not reload.done() and len(site.sent) < 500:
            site.send()
        assert reload.result().status == 0
        service.wait_for(EMPTIED)
        until(lambda: site.stored() == [site.sent] * 2, 60)


def test_one_process_takes_in_what_waited_for_two(site):
    with ExitStack() as both:
        for sensor in "yz":
            both.enter_context(site.running("--sensors", sensor))
        until(lambda: len(site.client_ids()) == 2)
    site.send(3)
    site.run_until_all_is_stored()


def test_a_copy_of_the_folder_leaves_the_results_to_the_original_unless_it_is_given_its_id(site, tmp_path):
    site.run_until_all_is_stored()
    (original,) = site.client_ids()
    copy = shutil.copytree(site.config.parent, tmp_path / "copy") / "plant.toml"
    site.send(3)
    with site.running(config=copy) as service:
        service.wait_for(f"client id {original} are left there")
    assert site.stored(copy) == [site.sent[:1]] * 2
    assert EMPTIED not in site.run_until_all_is_stored()

    site.send()
    copy.write_text(copy.read_text().replace('kind = "mqtt"', f'kind = "mqtt"\nclient_id = "{original}"'))
    with site.running(config=copy):
        until(lambda: site.stored(copy) == [[site.sent[0], *site.sent[-2:]]] * 2, 60)
