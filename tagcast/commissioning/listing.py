"""What a server or a broker offers, as entries of plant.toml."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from tagcast.adapters.offers import Listing, Offer, Search
from tagcast.adapters.registry import driver_for
from tagcast.config import Plant
from tagcast.config.connection import Capability, ConnectionConfig
from tagcast.config.kinds import KINDS, TAG_KEYS, AnyConnection
from tagcast.config.load import explain
from tagcast.config.write import comment, toml_line, toml_table
from tagcast.errors import UserError


def bare_connection(url: str) -> tuple[str, dict[str, Any], ConnectionConfig]:
    """The name, the table and the config of a connection with no login. Errors never repeat the URL."""
    kinds = {scheme: name for name, kind in KINDS.items() for scheme in kind.url_schemes}
    kind = kinds.get(url.partition("://")[0].lower())
    hints = KINDS[kind].hints if kind else None
    if not hints:
        raise UserError(f"expected a URL that begins with {' or '.join(f'{scheme}://' for scheme in kinds)}")
    table = {"kind": kind, "url": url, **hints.anonymous}
    try:
        return hints.name, table, TypeAdapter(AnyConnection).validate_python(table)
    except ValidationError as error:
        raise UserError(explain(error)[0].partition(": ")[2]) from None


async def survey(config: ConnectionConfig, search: Search) -> Listing:
    """What one connection offers."""
    if not config.can(Capability.BROWSE):
        raise UserError(f"{search.name}: a connection of the kind {config.kind} cannot be browsed")
    return await driver_for(config).browse(config, search)


def paste_lines(listing: Listing, plant: Plant | None = None) -> Iterator[str]:
    """Lines for [tags]. Whatever does not belong there, or is in `plant` already, is a comment."""
    for name, table in listing.needed.items():
        yield comment("The tags below need this connection, above [tags]:")
        yield from map(comment, toml_table(("connections", name), table))
        yield ""
    tags = plant.tags if plant else {}
    known = {_address(tag.model_dump(by_alias=True, include={"source", *TAG_KEYS})): name for name, tag in tags.items()}
    for name, offer in zip(_names(listing.offers, tags), listing.offers, strict=True):
        address = _address(offer.keys)
        if address in known:
            yield comment(toml_line(known[address], offer.keys, f"in the config already. {offer.remark}"))
        else:
            line = toml_line(name, offer.keys, offer.remark)
            yield line if offer.usable else comment(line)


def _address(keys: Mapping[str, str | None]) -> tuple[str | None, ...]:
    return tuple(keys.get(key) for key in ("from", *TAG_KEYS) if key != "time_path")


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
