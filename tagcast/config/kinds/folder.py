"""Connections to a folder into which exports are dropped."""

from dataclasses import fields
from typing import Any, Literal

from pydantic import create_model

from tagcast.config.base import FilePath, Period, default, required
from tagcast.config.connection import AddressKeys, Capability, ConnectionConfig, DraftHints
from tagcast.read_options import ReadOptions

# Each reading option of the commands is a key here.
_KEYS: dict[str, Any] = {each.name: (each.type, default(None, each.metadata["help"])) for each in fields(ReadOptions)}
_ReadingKeys: Any = create_model("_ReadingKeys", __base__=ConnectionConfig, **_KEYS)


class FolderConnection(_ReadingKeys):
    """A `[connections.NAME]` table with `kind = "folder"`."""

    capabilities = Capability.HISTORY | Capability.BROWSE
    tag_keys = AddressKeys((), ("name",))
    hints = DraftHints("drop", "lims-exports")

    kind: Literal["folder"] = required("The kind of source.")
    path: FilePath = required("The folder. Exports that appear or change in it are read.")
    poll: Period = default("10s", "The time between looks at the folder.")
    look_back: Period = default("30d", "At the start, files that have not changed for this long are passed over.")
    timezone: str | None = default(None, "The zone of times that name none. Without it they are refused.")
    good: list[str | int | bool] | None = default(
        None, "The values of a quality column that mean good. Default: the usual ones."
    )

    @property
    def location(self) -> str:
        return str(self.path)

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(**{key: getattr(self, key) for key in _KEYS})


TABLE = FolderConnection
