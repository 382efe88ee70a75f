"""What a changed config keeps and loses, and bringing the store in line with it."""

import json
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tagcast.adapters.base import wall_time
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.live.identity import Identities, Identity, follow_tags, former_sensor
from tagcast.reasons import Reason
from tagcast.reasons.changes import Change
from tagcast.store import Store, StoreReader
from tagcast.wording import describe

Renames = dict[str, str]  # new names of tags, by the old
ResultCounts = dict[tuple[str, tuple[str, ...]], int]  # by lab and list of inputs


@dataclass
class SensorChange:
    """How one sensor differs from what the store knows of it."""

    identity: Identity  # from now on
    stored_as: dict[str, Renames] = field(default_factory=dict)  # the names that its facts are filed under so far
    reasons: list[Reason] = field(default_factory=list)
    is_news: bool = True  # the store has another identity for it, or none

    @property
    def alters_advice(self) -> bool:
        return any(each.code == Change.SETTINGS_CHANGED and "advice" in each.tags for each in self.reasons)


def preview(plant: Plant, whole: bool = True) -> dict[str, list[Reason]]:
    """By sensor: what running this config would keep and lose. It writes nothing.

    `whole` is false when the config has other sensors besides those of `plant`.
    """
    changes = find_changes(plant, StoreReader(plant), whole)
    return {name: change.reasons for name, change in changes.items() if change.reasons}


def find_changes(plant: Plant, reader: StoreReader, whole: bool) -> dict[str, SensorChange]:
    """For each of the config's sensors, and for each that has just left it."""
    known = _known(reader) if reader.exists() else {}
    identities = Identities(plant)
    wanted = {name: identities.of(name) for name in plant.sensors}
    former = _former_names(wanted, known, guess=whole)
    changes = {}
    for name, new in wanted.items():
        sources = {each: known[each] for each in (former.get(name), name) if each and each in known}
        changes[name] = change = _compare(name, new, sources, reader)
        change.is_news = change.identity != known.get(name) or name in former
        if not sources and known:
            change.reasons.append(Reason(Change.SENSOR_ADDED))
    for name, old in known.items():
        if whole and old.active and name not in wanted and name not in former.values():
            changes[name] = SensorChange(replace(old, active=False), reasons=[Reason(Change.SENSOR_REMOVED)])
    return changes


def adopt(store: Store, plant: Plant, table: object = None, who: str = "tagcast") -> dict[str, SensorChange]:
    """Files the facts under the config's names, and notes each change in the audit trail.

    `table` is the config as it was read, to be kept as one that has run.
    """
    changes = find_changes(plant, store.reader, store.holds_all)
    with store.transaction():
        number = None if table is None else store.save_config(wall_time(), json.dumps(table, default=str))
        store.rename_labs(_renamed_labs(changes))
        for name, change in changes.items():
            for stored_as, renames in change.stored_as.items():
                store.rename(stored_as, stored_as, renames)
            for stored_as in change.stored_as.keys() - {name}:
                store.rename(stored_as, name, {})
            if change.is_news:
                store.save_identity(name, vars(change.identity))
            if change.reasons:
                time = (store.time_of(name) if plant.clock == "data" else None) or wall_time()
                comment = (f"config {number}: " if number else "") + describe(tuple(change.reasons))
                store.save_event(name, time, "config", comment, who)
    return changes


def _renamed_labs(changes: Mapping[str, SensorChange]) -> Renames:
    return {
        old: new
        for change in changes.values()
        for renames in change.stored_as.values()
        for old, new in renames.items()
        if new == change.identity.lab
    }


def describe_changes(changes: Mapping[str, SensorChange]) -> list[str]:
    return [f"{name}: {describe(reason)}" for name, change in changes.items() for reason in change.reasons]


def read_tables(path: Path) -> dict[str, Any]:
    """A config that has been loaded already, as it is kept in the store: without comments, which may hold a secret."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError):
        raise UserError(f"{path} changed while it was being read; try again") from None


def _known(reader: StoreReader) -> dict[str, Identity]:
    known = {name: Identity(**identity) for name, identity in reader.identities().items()}
    for name, state in reader.states_without_identity().items():
        tags = list(dict.fromkeys([*state.inputs.statistics, *state.inputs.buffers, state.lab]))
        known[name] = Identity(state.lab, [], {tag: [] for tag in tags}, tags)
    return known


def _former_names(wanted: dict[str, Identity], known: dict[str, Identity], guess: bool) -> dict[str, str]:
    """The stored names of the renamed sensors: as the config states them or, with `guess`, by their labs' addresses."""
    gone = {name: old for name, old in known.items() if name not in wanted}
    former = {}
    for name, new in wanted.items():
        if new.formerly in gone:
            former[name] = new.formerly
            del gone[new.formerly]
    if guess:
        unknown = wanted.keys() - known.keys() - former.keys()
        guesses = {name: former_sensor(name, wanted[name], gone) for name in unknown}
        claims = Counter(guesses.values())
        former |= {name: old for name, old in guesses.items() if old and claims[old] == 1}
    return former


def _compare(name: str, new: Identity, sources: dict[str, Identity], reader: StoreReader) -> SensorChange:
    change, addresses = SensorChange(new), dict[str, list[str]]()
    for stored_as, old in sources.items():
        change.stored_as[stored_as] = renames = follow_tags(old, new)
        addresses |= {renames.get(tag, tag): each for tag, each in old.addresses.items()}
        if stored_as != name:
            change.reasons.append(Reason(Change.SENSOR_RENAMED, detail=stored_as))
        elif not old.active:
            change.reasons.append(Reason(Change.SENSOR_RETURNED))
        change.reasons += _tag_changes(old, new, renames)
        if (old.lab, old.inputs, old.settings) != (new.lab, new.inputs, new.settings):
            change.reasons += _losses(old, new, renames, partial(reader.result_counts, stored_as))
            change.reasons += _other_changes(old, new, renames)
    change.identity = replace(new, addresses=addresses | new.addresses)
    return change


def _tag_changes(old: Identity, new: Identity, renames: Renames) -> Iterator[Reason]:
    kept = {renames.get(tag, tag): tag for tag in old.addresses if renames.get(tag, tag) in new.addresses}
    yield from (Reason(Change.TAG_RENAMED, (was, tag)) for tag, was in kept.items() if was != tag)
    moved = [
        tag for tag, was in kept.items() if old.addresses[was] and not {*old.addresses[was]} & {*new.addresses[tag]}
    ]
    if moved:
        yield Reason(Change.TAG_MOVED, tuple(moved))
    dropped = tuple(tag for tag in old.inputs if renames.get(tag, tag) not in new.inputs)
    if dropped:
        yield Reason(Change.INPUT_DROPPED, dropped)


def _losses(old: Identity, new: Identity, renames: Renames, count: Callable[[], ResultCounts]) -> Iterator[Reason]:
    """Counting reads all of a sensor's results, so it is done only for a change that can lose some."""
    had = {renames.get(tag, tag) for tag in old.inputs or old.in_use}
    added = [tag for tag in new.inputs if tag not in had]
    is_replaced = renames.get(old.lab, old.lab) != new.lab
    grades_begin = bool(old.settings) and "grade" in new.settings.keys() - old.settings.keys()
    if not (added or is_replaced or grades_begin):
        return
    counts = count()
    unused = sum(number for (lab, _), number in counts.items() if lab == old.lab)
    if unused and is_replaced:
        yield Reason(Change.LAB_REPLACED, (old.lab,), (unused,))
    ours = [
        ({renames.get(tag, tag) for tag in inputs}, number)
        for (lab, inputs), number in counts.items()
        if renames.get(lab, lab) == new.lab
    ]
    total = sum(number for _, number in ours)
    for tag in added:
        lacking = sum(number for inputs, number in ours if tag not in inputs)
        if lacking:
            yield Reason(Change.INPUT_ADDED, (tag,), (lacking, total))
    if total and grades_begin:
        yield Reason(Change.GRADES_BEGUN, numbers=(total,))


def _other_changes(old: Identity, new: Identity, renames: Renames) -> Iterator[Reason]:
    """The keys that differ. Those of a tag that has come or gone are left out, as that is said already."""
    before = {}
    for key, value in old.settings.items():
        tag, _, rest = key.removeprefix("tags.").rpartition(".")
        if key.startswith("tags."):
            key = f"tags.{renames.get(tag, tag)}.{rest}"
        elif key in ("lab", "inputs"):
            value = renames.get(value, value) if key == "lab" else [renames.get(each, each) for each in value]
        before[key] = value
    tables = [{key.rpartition(".")[0] for key in settings} for settings in (before, new.settings)]
    keys = [key for key in before | new.settings if all(key.rpartition(".")[0] in each for each in tables)]
    changed = tuple(key for key in keys if before.get(key) != new.settings.get(key))
    if changed:
        yield Reason(Change.SETTINGS_CHANGED, changed)
