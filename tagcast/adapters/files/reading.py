"""What the user may say about a file, where the file itself does not."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reading:
    """The command-line options of the same names."""

    timezone: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    sheet: str | None = None
    time_column: str | None = None
