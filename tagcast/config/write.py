"""Writes TOML. Whatever a name or a value holds, it stays text, in the file and on a terminal."""

import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from tagcast.errors import UserError
from tagcast.times import SECOND, format_duration

_JOINERS = "\u200c\u200d"  # part of ordinary spelling in Persian and Indic scripts


def printable(text: str) -> str:
    r"""On one line, with control and direction characters spelled out as TOML does.

    >>> print(printable("炉温\n\x1b[2J"))
    炉温\u000a\u001b[2J
    """
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(sign: str) -> str:
    category = unicodedata.category(sign)
    if sign.isprintable() or category == "Zs" or sign in _JOINERS:
        return sign
    if category == "Cs":  # half a character, which TOML cannot hold
        return "\ufffd"
    return f"\\u{ord(sign):04x}" if ord(sign) <= 0xFFFF else f"\\U{ord(sign):08x}"


def toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_value(key)


def toml_value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(toml_line(key, each) for key, each in value.items()) + " }" if value else "{}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"    {toml_value(each)},\n" for each in value) + "]"
    return printable(json.dumps(value, ensure_ascii=False))  # JSON's strings, numbers and lists are TOML's too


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


def toml_duration(millis: int) -> str:
    """Exact, where `format_duration` would round.

    >>> toml_duration(5_400_000), toml_duration(4_000_000)
    ('90min', '4000s')
    """
    text = format_duration(millis)
    return text if "." not in text else f"{millis}ms" if millis % SECOND else f"{millis // SECOND}s"


def comment(text: str) -> str:
    return f"# {printable(text)}"


def write_config(text: str, path: Path) -> None:
    """Creates the file. One that is there already must say the same, since it may hold the user's edits."""
    try:
        if not path.exists():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        elif path.read_text("utf-8-sig", errors="replace") != text:
            raise UserError(f"{path} exists and differs from the new config; delete it, or choose another name")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from error
