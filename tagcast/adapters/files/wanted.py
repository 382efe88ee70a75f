"""The names that a caller asks the reader for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tagcast.adapters.files.cells import words


def plain_name(name: str) -> str:
    """What a user might type for a heading: any case, and no unit."""
    return words.folded(words.split_unit(name)[0])


def spellings(heading: str) -> set[str]:
    """The same, but with or without each thing that follows the name."""
    return {words.folded(heading), words.folded(re.sub(r" ?[\[(][^\[(]*[\])]$", "", heading)), plain_name(heading)}


@dataclass(frozen=True)
class WantedNames:
    """The names that the caller gave."""

    labs: Sequence[str]
    inputs: Sequence[str] | None
    exclude: Sequence[str]
    labels: Sequence[str]
    by_heat: bool = False  # a table may then do without times
    whole: bool = True  # the files are a whole record, and not a few rows that more will follow
    heats: Mapping[str, str] = field(default_factory=dict)  # by lab: the label that names the heat of each result

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(self.inputs or ()), *self.labs, *self.labels]))

    @cached_property
    def _plain(self) -> set[str]:
        return set(map(plain_name, self.names))

    def wants(self, heading: str) -> bool:
        return plain_name(heading) in self._plain

    def is_lab(self, heading: str) -> bool:
        return plain_name(heading) in map(plain_name, self.labs)

    def is_label(self, heading: str) -> bool:
        return plain_name(heading) in map(plain_name, self.labels)

    def may_need(self, heading: str) -> bool:
        return self.wants(heading) or (self.inputs is None and heading not in self.exclude)
