"""What a user may state about an export, where the file itself does not say.

Each field becomes an option of every command that reads files. It stands apart from the reader, which is slow to
import, so that `tagcast --help` stays quick.
"""

from dataclasses import dataclass, field
from typing import Any, Literal


def _option(text: str, metavar: str | None = None) -> Any:
    return field(default=None, metadata={"help": text, "metavar": metavar})


@dataclass(frozen=True)
class ReadOptions:
    """How to read an export. What is None is worked out from the file."""

    timezone: str | None = _option("The zone of local times, such as Europe/Berlin. Default: UTC.", "ZONE")
    date_order: Literal["dmy", "mdy", "ymd"] | None = _option("The order within dates, if ambiguous.")
    decimal: Literal["point", "comma"] | None = _option("The decimal sign, if ambiguous.")
    encoding: str | None = _option("The text encoding, such as cp1252, if names come out garbled.", "NAME")
    sheet: str | None = _option("The sheet of a workbook.", "NAME")
    header_row: int | None = _option("The number of the row that names the columns.", "N")
    time_column: str | None = _option("The column that holds the time.", "COLUMN")
    tag_column: str | None = _option("In a table with a row for each value, the column of tag names.", "COLUMN")
    value_column: str | None = _option("In such a table, the column of values.", "COLUMN")
    good: list[str] | None = _option("A quality that means good. Repeat it for several.", "VALUE")  # noqa: RUF009
