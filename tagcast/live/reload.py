"""Reads the config of a running service again, and works out what the change touches."""

import hashlib
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tagcast.config import Plant, load_config
from tagcast.config.setpoints import advice_groups
from tagcast.errors import UserError
from tagcast.live.changes import SensorChange, read_tables
from tagcast.live.identity import Identities

_OF_ONE_MACHINE = ("state_dir", "store", "page", "server")


class ConfigChange:
    """The step from the config that runs to the next one. `tables` is the new one as it was read."""

    def __init__(self, old: Plant, new: Plant, tables: object) -> None:
        self.old, self.new, self.tables = old, new, tables
        self._before, self._after = Identities(old), Identities(new)
        unchanged = {
            name
            for name in old.sensors.keys() & new.sensors.keys()
            if self._before.of(name).settings == self._after.of(name).settings
        }
        # Sensors that share setpoints, before or after, start again together: their closed loop is one.
        groups = [*advice_groups(old.sensors), *advice_groups(new.sensors)]
        for _ in groups:
            unchanged -= {name for group in groups if not unchanged.issuperset(group) for name in group}
        # A sensor that changes is in both lists.
        self.leaving = [name for name in old.sensors if name not in unchanged]
        self.coming = [name for name in new.sensors if name not in unchanged]

    def renamed_tags(self, changes: Mapping[str, SensorChange]) -> dict[str, str]:
        """The new names by the old, given how the store has followed the change."""
        renames = [each for change in changes.values() for each in change.stored_as.values()]
        return {was: tag for each in renames for was, tag in each.items() if tag in self.new.tags}

    def outdated_tags(self, renamed: Mapping[str, str]) -> set[str]:
        """The tags, by their old names, that are no longer read from where their newest values came."""
        return {name for name in self.old.tags if not self._has_same_source(name, renamed.get(name, name))}

    def _has_same_source(self, old_name: str, new_name: str) -> bool:
        old, new = self.old.tags[old_name], self.new.tags.get(new_name)
        if new is None or (old.source and self.old.connections[old.source] != self.new.connections.get(old.source)):
            return False
        return old == new or not set(self._before.addresses(old_name)).isdisjoint(self._after.addresses(new_name))


def read_config(old: Plant, source: Path | None, subset: bool, file_fingerprint: str | None) -> tuple[Plant, object]:
    """The config as it is now, and its tables as they were read. Raises UserError if the service cannot take it.

    `subset` says that other processes run the config's other sensors. `file_fingerprint` is that of the file
    which the user named, if any.
    """
    if source is None:
        raise UserError("this service was not started from a config file, so it cannot read one again")
    if file_fingerprint not in (None, fingerprint(source)):
        raise UserError(f"the service runs {source}, and you named another file; put your changes into that one")
    new = load_config(source)
    before, after = _fixed_settings(old), _fixed_settings(new)
    fixed = [key for key in before if before[key] != after[key]]
    if fixed:
        raise UserError(f"{source}: a change of {' and '.join(fixed)} needs a restart of the service")
    if subset:
        missing = [name for name in old.sensors if name not in new.sensors]
        if missing:
            raise UserError(f"{source} has no {', '.join(missing)}, which --sensors names; that needs a restart")
        new.require_whole_groups(old.sensors)
        new = new.only(list(old.sensors))
    return new, read_tables(source)


def fingerprint(path: Path) -> str:
    """Tells whether a command and a service mean the same config, whatever each calls the file.

    Where machines share a store, each has a copy of the file, which may differ in what concerns that machine alone.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    with suppress(ValueError):  # loading it will say what is wrong
        tables = tomllib.loads(content.decode("utf-8-sig"))
        if "store" in tables:
            content = ascii({key: value for key, value in tables.items() if key not in _OF_ONE_MACHINE}).encode()
    return hashlib.sha256(content).hexdigest()


def _fixed_settings(plant: Plant) -> dict[str, object]:
    """Those that only a restart can change."""
    settings = {key: getattr(plant, key) for key in ("clock", *_OF_ONE_MACHINE)}
    return settings | {"state_dir": plant.state_dir.resolve()}
