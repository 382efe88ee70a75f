"""What makes a sensor or a tag the same one after its config has changed."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tagcast.config import Plant, Tag
from tagcast.config.base import Table
from tagcast.config.expression import Expression
from tagcast.config.kinds import TAG_KEYS

_ONLY_SHOWN = {"unit", "description", "formerly"}  # keys that change nothing in how a sensor runs
_CALC = "calc"


@dataclass
class Identity:
    """A sensor as it last ran. For one from a store of the first format, only the names are known."""

    lab: str
    inputs: list[str]
    addresses: dict[str, list[str]]  # of every tag that its facts name, also of those that it no longer uses
    in_use: list[str]
    settings: dict[str, Any] = field(default_factory=dict)  # all that bears on how it runs, by key
    formerly: str | None = None
    former_tags: dict[str, str] = field(default_factory=dict)
    active: bool = True  # it was in the last config


class Identities:
    """The identities of a config's sensors."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant

    def of(self, name: str) -> Identity:
        plant = self._plant
        config, measured = plant.sensors[name], plant.process_tags(name)
        tags = list(dict.fromkeys([*config.model_inputs, *measured, *config.lab_tags, *plant.watched_tags(name)]))
        peers = [plant.tags[tag].source for tag in tags] + [output.to for output, _ in plant.outputs(name)]
        settings = _settings("", config) | {"other sensors' labs": sorted(self._labs.intersection(measured))}
        for tag in tags:
            settings |= _settings(f"tags.{tag}.", plant.tags[tag])
        for peer in filter(None, dict.fromkeys(peers)):
            settings |= _settings(f"connections.{peer}.", plant.connections[peer])
        return Identity(
            lab=config.lab,
            inputs=list(config.model_inputs),
            addresses={tag: self.addresses(tag) for tag in tags},
            in_use=tags,
            settings={key: value for key, value in settings.items() if value != []},
            formerly=config.formerly,
            former_tags={tag: former for tag in tags if (former := plant.tags[tag].formerly)},
        )

    def addresses(self, name: str) -> list[str]:
        """Each way to say where a tag's values come from. Two tags that share one are the same."""
        tag = self._plant.tags[name]
        if tag.calc:
            sources = [self.addresses(source)[:1] or source for source in tag.calc.tags]
            return [json.dumps([_CALC, tag.calc.text]), json.dumps([_CALC, _shape(tag.calc), sources])]
        if tag.source is None:
            return []
        # Among others at one place, such as a table or a message, a tag goes by its name unless told otherwise.
        place = _place(tag)
        within = [tag.field or tag.name or name]
        if place and self._sharing[tag.source, place] == 1 and not (tag.field or tag.name):
            within.insert(0, "")
        peers = (self._plant.connections[tag.source].location, f"connections.{tag.source}")
        return [json.dumps([peer, place, each]) for each in within for peer in peers]

    @cached_property
    def _labs(self) -> set[str]:
        return {each.lab for each in self._plant.sensors.values()}

    @cached_property
    def _sharing(self) -> Counter[tuple[str | None, tuple[str, ...]]]:
        """How many tags there are at each place that holds several. One node is one value, whatever it is called."""
        places = Counter((tag.source, _place(tag)) for tag in self._plant.tags.values() if tag.topic and not tag.path)
        return Counter({(tag.source, _place(tag)): 1 for tag in self._plant.tags.values()}) | places


def follow_tags(old: Identity, new: Identity) -> dict[str, str]:
    """The new names of a sensor's tags, by the old. One whose name is now another tag's is set aside."""
    before, now = ({tag: set(addresses) for tag, addresses in each.addresses.items()} for each in (old, new))
    same = {tag for tag in now if tag in before and (now[tag] & before[tag] or not (now[tag] and before[tag]))}
    free, renames = [tag for tag in before if tag not in same], {}
    for tag in sorted(now, key=lambda tag: tag in before):  # new names first, as they may set an old one free
        stated = [each for each in free if new.former_tags.get(tag) == each]
        undone = [each for each in free if old.former_tags.get(each) == tag and tag not in before]
        # A tag that moves to where one was read long ago keeps its own history.
        unattached = tag not in before or tag in renames
        found = [each for each in free if now[tag] & before[each] and (unattached or each in old.in_use)]
        candidates = stated or ([] if tag in same else undone or found)
        if candidates:
            renames[candidates[0]] = tag
            free.remove(candidates[0])
    for tag in free:
        if tag in renames.values():
            renames[tag] = _unused(f"{tag} (earlier)", {*before, *now})
    return renames


def former_sensor(name: str, new: Identity, gone: Mapping[str, Identity]) -> str | None:
    """Which of the sensors that have left the config a new one is, going by its lab's address."""
    undone = [each for each, old in gone.items() if old.formerly == name]
    lab = set(new.addresses[new.lab])
    found = undone or [each for each, old in gone.items() if old.active and lab & set(old.addresses.get(old.lab, ()))]
    return found[0] if len(found) == 1 else None


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}'", taken) if name in taken else name


def _place(tag: Tag) -> tuple[str, ...]:
    keys = [key for key in TAG_KEYS if key not in ("field", "name", "time_path")]
    return tuple(f"{key}={value}" for key in sorted(keys) if (value := getattr(tag, key)))


def _shape(formula: Expression) -> str:
    """A formula with numbers in place of its tags' names."""
    text = formula.text
    for tag in sorted(formula.tags, key=len, reverse=True):
        text = text.replace(f"{{{tag}}}", tag).replace(tag, f"#{formula.tags.index(tag)}")
    return "".join(text.split())


def _settings(prefix: str, table: Table) -> dict[str, Any]:
    """The keys that the file states, under their names there, with values that JSON can hold."""
    known = type(table).model_fields
    keys = sorted(table.model_fields_set - _ONLY_SHOWN)
    return {f"{prefix}{known[key].alias or key}": _plain(getattr(table, key)) for key in keys}


def _plain(value: Any) -> Any:
    if isinstance(value, Table):
        return _settings("", value)
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, Expression):
        return value.text
    return value if value is None or isinstance(value, int | float) else str(value)
