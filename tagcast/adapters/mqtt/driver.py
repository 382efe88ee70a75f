"""Plain MQTT as a kind of connection."""

from tagcast.adapters.base import Connection, Driver, Wiring
from tagcast.adapters.mqtt.client import MqttClient
from tagcast.adapters.mqtt.former_session import FormerSession
from tagcast.adapters.mqtt.login import client_id
from tagcast.adapters.mqtt.sessions import MqttSessions, by_session
from tagcast.adapters.mqtt.survey import browse
from tagcast.adapters.offers import Listing, Offer, Search, shown
from tagcast.config.kinds.mqtt import Broker, MqttConnection
from tagcast.times import SECOND


class MqttDriver(Driver[MqttConnection]):
    """Opens and browses MQTT brokers."""

    def open(self, config: MqttConnection, wiring: Wiring) -> Connection:
        if wiring.tenancy.store_id and not wiring.data_clock:
            return MqttSessions(config, wiring)
        return MqttClient(config, wiring)

    def sessions(self, config: MqttConnection, wiring: Wiring) -> dict[str, str]:
        if wiring.data_clock:
            return {}
        parts = by_session(wiring).values() if wiring.tenancy.store_id else [wiring]
        return {tag: client_id(config, part) for part in parts for tag in part.tags.keys() & part.stamped}

    async def empty_session(self, config: MqttConnection, wiring: Wiring, former_id: str) -> None:
        await FormerSession(config, wiring, former_id).empty()

    async def browse(self, config: MqttConnection, search: Search) -> Listing:
        return await list_broker(config, config.payload, search)


async def list_broker(config: Broker, own_shape: str, search: Search) -> Listing:
    """All that a broker carries. What a connection of `own_shape` cannot read comes with a connection that can."""
    listing = Listing(listened=True)
    for found in await browse(config.url, config, search.wait / SECOND, search.limit):
        shape, keys, source = found.payload_shape, found.keys, search.name
        # A connection reads one shape of message, though a path reaches into any JSON.
        if shape != own_shape and not ("path" in keys and own_shape != "sparkplug"):
            source = f"{search.name}_{shape}"
            payload = {} if shape == "sparkplug" else {"payload": shape}
            listing.needed[source] = {"kind": "mqtt" if payload else shape, "url": config.url} | payload
        place = "/".join(keys[key] for key in ("device", "topic", "metric", "field", "path") if key in keys)
        listing.offers.append(Offer({"from": source} | keys, (place,), shown(found.value)))
    return listing


DRIVER = MqttDriver()
