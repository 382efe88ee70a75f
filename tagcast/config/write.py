"""Writes TOML, through tomlkit. Whatever a name or a value holds, it stays text, in the file and on a terminal."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Item

from tagcast.errors import UserError
from tagcast.times import SECOND, format_duration
from tagcast.wording.printable import printable


def _inline(value: Any) -> Item:
    """A value as it stands after `key =`. A list of tables gets a line for each."""
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        if value:  # spaced as in the manual
            next(iter(table.value.body))[1].trivia.indent = " "
            table.append(None, tomlkit.ws(" "))
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(any(isinstance(each, Mapping) for each in value))
    item: Item = tomlkit.item(value)
    return item


def _shown(toml: str) -> str:
    """TOML lets a text hold some characters that a terminal would act on."""
    return "\n".join(map(printable, toml.split("\n")))


def toml_key(key: str) -> str:
    return printable(tomlkit.key(key).as_string())


def toml_value(value: object) -> str:
    return _shown(_inline(value).as_string())


def toml_line(key: str, value: object, remark: str = "") -> str:
    """
    >>> print(toml_line("CaO %", {"unit": "%"}, "from the lab"))
    "CaO %" = { unit = "%" }  # from the lab
    """
    return f"{toml_key(key)} = {toml_value(value)}" + (f"  {comment(remark)}" if remark else "")


def toml_table(path: tuple[str, ...], table: Mapping[str, object]) -> list[str]:
    """The lines of one table, under its title."""
    title = [f"[{'.'.join(map(toml_key, path))}]"] if path else []
    return title + [toml_line(key, value) for key, value in table.items()]


def toml_document(tables: Mapping[str, Any], inline: Collection[str] = ()) -> str:
    """A whole file. The entries of the top-level tables named in `inline` take one line each."""

    def nested(table: Mapping[str, Any]) -> dict[str, Any]:
        return {key: nested(each) if isinstance(each, Mapping) else _inline(each) for key, each in table.items()}

    flat = {name: {key: _inline(each) for key, each in tables[name].items()} for name in inline}
    return _shown(tomlkit.dumps(nested(tables) | flat))


def toml_duration(millis: int) -> str:
    """Exact, where `format_duration` would round.

    >>> toml_duration(5_400_000), toml_duration(4_000_000)
    ('90min', '4000s')
    """
    text = format_duration(millis)
    return text if "." not in text else f"{millis}ms" if millis % SECOND else f"{millis // SECOND}s"


def comment(text: str) -> str:
    return f"# {printable(text)}"


def _says_the_same(old: str, new: str) -> bool:
    try:
        return tomllib.loads(old) == tomllib.loads(new)
    except tomllib.TOMLDecodeError:
        return False


def write_config(text: str, path: Path) -> None:
    """Creates the file. One that is there already must say the same, since it may hold the user's edits."""
    try:
        if not path.exists():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        elif not _says_the_same(path.read_text("utf-8-sig", errors="replace"), text):
            raise UserError(f"{path} exists and differs from the new config; delete it, or choose another name")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
