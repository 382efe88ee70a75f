"""What a server or a broker offers, as entries of plant.toml."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from tagcast.config import Plant
from tagcast.config.load import explain
from tagcast.config.mqtt import Broker
from tagcast.config.opcua import OpcUaConnection
from tagcast.config.plant import AnyConnection
from tagcast.config.write import comment, toml_line, toml_table
from tagcast.errors import UserError
from tagcast.times import SECOND

_KINDS = {"opc.tcp": "opcua", "mqtt": "mqtt", "mqtts": "mqtt"}
_LONGEST_VALUE = 60


@dataclass(frozen=True)
class Offer:
    """One value that a tag could read."""

    keys: dict[str, str]  # its entry in [tags]
    places: tuple[str, ...]  # the ways in which the source names it, the most readable first
    remark: str
    usable: bool = True


@dataclass
class Listing:
    offers: list[Offer] = field(default_factory=list)
    needed: dict[str, dict[str, Any]] = field(default_factory=dict)  # further connections that the offers name


def bare_connection(url: str) -> tuple[str, dict[str, Any], AnyConnection]:
    """The name, the table and the config of a connection with no login. Errors never repeat the URL."""
    kind = _KINDS.get(url.partition("://")[0].lower())
    if not kind:
        raise UserError("expected a URL that begins with opc.tcp://, mqtt:// or mqtts://")
    table = {"kind": kind, "url": url} | ({"security": "none"} if kind == "opcua" else {})
    try:
        return "plc" if kind == "opcua" else "broker", table, TypeAdapter(AnyConnection).validate_python(table)
    except ValidationError as error:
        raise UserError(explain(error)[0].partition(": ")[2]) from None


async def survey(name: str, config: AnyConnection, state_dir: Path, wait: int, limit: int) -> Listing:
    """At most `limit` offers of one connection. A broker is listened to for `wait` milliseconds."""
    if isinstance(config, OpcUaConnection):
        return await _nodes(name, config, state_dir, limit)
    return await _topics(name, config, wait, limit)


async def _nodes(name: str, config: OpcUaConnection, state_dir: Path, limit: int) -> Listing:
    from tagcast.adapters.opcua import browse

    listing = Listing()
    for found in await browse(config.url, config, state_dir, limit):
        places = (found.path, found.node.partition(";")[2].partition("=")[2])
        remark = f"{found.type}{', writable' * found.writable}: {shown(found.value)}"
        listing.offers.append(Offer({"from": name, "node": found.node}, places, remark, not found.type.endswith("[]")))
    return listing


async def _topics(name: str, config: Broker, wait: int, limit: int) -> Listing:
    from tagcast.adapters.mqtt import browse

    listing, own = Listing(), getattr(config, "payload", "sparkplug")
    for found in await browse(config.url, config, wait / SECOND, limit):
        shape, keys, source = found.payload_shape, found.keys, name
        # A connection reads one shape of message, though a path reaches into any JSON.
        if shape != own and not ("path" in keys and own != "sparkplug"):
            source = f"{name}_{shape}"
            payload = {} if shape == "sparkplug" else {"payload": shape}
            listing.needed[source] = {"kind": "mqtt" if payload else shape, "url": config.url} | payload
        place = "/".join(keys[key] for key in ("device", "topic", "metric", "field", "path") if key in keys)
        listing.offers.append(Offer({"from": source} | keys, (place,), shown(found.value)))
    return listing


def shown(value: float | str) -> str:
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_VALUE else value[:_LONGEST_VALUE] + "..."
    return f"{value:.10g}" if value == value else "(no value)"


def paste_lines(listing: Listing, plant: Plant | None = None) -> Iterator[str]:
    """Lines for [tags]. Whatever does not belong there, or is in `plant` already, is a comment."""
    for name, table in listing.needed.items():
        yield comment("The tags below need this connection, above [tags]:")
        yield from map(comment, toml_table(("connections", name), table))
        yield ""
    tags = plant.tags if plant else {}
    known = {
        (tag.source, tag.node, tag.topic, tag.field, tag.path, tag.device, tag.metric): n for n, tag in tags.items()
    }
    for name, offer in zip(_names(listing.offers, tags), listing.offers, strict=True):
        address = tuple(offer.keys.get(key) for key in ("from", "node", "topic", "field", "path", "device", "metric"))
        if address in known:
            yield comment(toml_line(known[address], offer.keys, f"in the config already. {offer.remark}"))
        else:
            line = toml_line(name, offer.keys, offer.remark)
            yield line if offer.usable else comment(line)


def _names(offers: Collection[Offer], taken: Iterable[str]) -> Iterator[str]:
    """The last level of each place, with the levels before it where that tells two apart."""
    endings = by_ending(offers)
    used = set(taken)
    for number, offer in enumerate(offers):
        levels = _levels(offer.places[0])
        depths = range(1, len(levels) + 1)
        depth = next((d for d in depths if len(endings[_folded(levels[-d:])]) == 1), len(levels))
        name = re.sub(r"[\s\x00-/:-@\[-`{-\x9f]+", "_", "_".join(levels[-depth:])).strip("_")[-100:] or "tag"
        while name in used:
            name = f"{name}_{number + 1}"
        used.add(name)
        yield name


def by_ending(offers: Iterable[Offer]) -> dict[tuple[str, ...], list[Offer]]:
    """The offers under every run of levels that one of their places ends in."""
    index: dict[tuple[str, ...], list[Offer]] = {}
    for offer in offers:
        paths = [_folded(_levels(place)) for place in offer.places]
        for ending in {path[start:] for path in paths for start in range(len(path))}:
            index.setdefault(ending, []).append(offer)
    return index


def matches(columns: Iterable[str], offers: Iterable[Offer]) -> dict[str, list[Offer]]:
    """For each column, the offers whose place ends in its whole name. A near miss could be another instrument.

    >>> offers = [Offer({}, (place,), "") for place in ("Kiln/TI101/PV", "Kiln/TI101/SP", "Kiln/inlet_temp")]
    >>> [len(found) for found in matches(["ti101.pv", "TI101", "temp"], offers).values()]
    [1, 0, 0]
    """
    index = by_ending(offer for offer in offers if offer.usable)
    return {column: index.get(_folded(_levels(column)), []) for column in columns}


def _levels(place: str) -> list[str]:
    return [level.strip() for level in re.split(r"[./\\:]", unquote(place)) if level.strip()][-16:]


def _folded(levels: Iterable[str]) -> tuple[str, ...]:
    return tuple(level.casefold() for level in levels)
