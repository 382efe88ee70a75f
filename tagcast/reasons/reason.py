"""One reason: a code, with the particulars that its sentence needs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


@dataclass(frozen=True, slots=True)
class Reason:
    """Code decides by `code`, whose text is unique among all the enums of this package."""

    code: StrEnum
    tags: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()  # each code says what they are
    detail: str = ""  # text from outside, such as a connection's name or a library's error. It is only ever shown

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        particulars = {"numbers": list(self.numbers), "detail": self.detail}
        return {"code": self.code.value, "tags": list(self.tags)} | {k: v for k, v in particulars.items() if v}


Reasons = tuple[Reason, ...]
